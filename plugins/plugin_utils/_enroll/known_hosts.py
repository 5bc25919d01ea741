# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Reads and writes the file of pins, a known_hosts file that only this collection uses.

A line is `ID TYPE KEY INVENTORY-NAME`. ssh looks the ID up as a HostKeyAlias, and takes the name for a comment.
"""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import os
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

from .._ansible.broker import run_directory
from .._util.errors import GatehouseError
from .._util.files import write_atomically

DEFAULT_PATH = "~/.ansible/gatehouse_known_hosts"
TEMPORARY_PREFIX = "pins-"


class Entry(NamedTuple):
    """Holds one line of the file. A comment or a blank line has empty fields."""

    node_id: str
    key: str
    host: str

    @classmethod
    def parse(cls, line: str) -> Entry:
        node_id, key_type, key, host = [*line.split(), "", "", "", ""][:4]
        return cls("", "", "") if node_id.startswith("#") else cls(node_id, f"{key_type} {key}", unquote(host))

    def __str__(self) -> str:
        return f"{self.node_id} {self.key} {quote(self.host)}"


class KnownHosts:
    """Reads and changes a file of pins. It need not exist yet, and many workers may change it at once."""

    def __init__(self, path: str | None) -> None:
        self.path = Path(os.path.realpath(os.path.expanduser((path or DEFAULT_PATH).strip())))

    @classmethod
    def temporary(cls, node_id: str, keys: Collection[str]) -> KnownHosts:
        """Return a file that pins just these keys, and is removed when the run ends. Its name is a hash of its text."""
        content = "".join(f"{node_id} {key}\n" for key in sorted(keys)).encode()
        file = cls(os.path.join(run_directory(), TEMPORARY_PREFIX + hashlib.sha256(content).hexdigest()))
        if not file.path.exists():
            write_atomically(file.path, content)
        return file

    @property
    def is_temporary(self) -> bool:
        return str(self.path).startswith(os.path.join(os.path.realpath(run_directory()), TEMPORARY_PREFIX))

    def keys(self, node_id: str) -> set[str]:
        return {entry.key for entry in self._entries(containing=node_id) if entry.node_id == node_id}

    def instance_of(self, host: str) -> str | None:
        """Return the ID under which an inventory host was last enrolled."""
        entries = reversed(self._entries(containing=quote(host)))
        return next((entry.node_id for entry in entries if entry.host == host), None)

    def hosts_of(self, node_id: str) -> set[str]:
        """Return the inventory hosts that were last enrolled under an ID."""
        named = {entry.host for entry in self._entries(containing=node_id) if entry.host}
        return {host for host in named if self.instance_of(host) == node_id}

    def holds(self, node_id: str, keys: Collection[str], host: str) -> bool:
        """Tell whether `pin` would have nothing to do."""
        return self.keys(node_id) == set(keys) and self.instance_of(host) == node_id

    def pin(self, node_id: str, keys: Collection[str], host: str, check: Callable[[], None] | None = None) -> None:
        """Make `keys` the only ones of an ID, and leave the lines of every other ID as they are.

        `check` may refuse by raising an error. No other worker changes the file between the check and the write.
        """

        def stays(entry: Entry) -> bool:
            return entry.node_id != node_id or (entry.key in keys and entry.host != host)

        with self._locked():
            if check:
                check()
            kept = [line for line in self._lines() if stays(Entry.parse(line))]
            self._write([*kept, *(str(Entry(node_id, key, host)) for key in keys)])

    def unpin(self, node_id: str) -> bool:
        """Remove the lines of an ID, and tell whether there were any."""
        if not self.keys(node_id):
            return False
        with self._locked():
            self._write([line for line in self._lines() if Entry.parse(line).node_id != node_id])
        return True

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        """Take turns with other writers. The lock is on a second file, because each write replaces this one."""
        try:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with open(f"{self.path}.lock", "a") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                yield
        except OSError as error:
            raise self._unusable(error) from None

    def _write(self, lines: list[str]) -> None:
        mode = self.path.stat().st_mode if self.path.exists() else 0o600
        write_atomically(self.path, os.fsencode("".join(f"{line}\n" for line in lines)), mode)

    def _entries(self, containing: str) -> list[Entry]:
        """Parse only the lines that contain a text. Each task on each host reads the file, which may be long."""
        return [Entry.parse(line) for line in self._lines() if containing in line]

    def _lines(self) -> list[str]:
        try:
            text = os.fsdecode(self.path.read_bytes())
        except FileNotFoundError:
            return []
        except OSError as error:
            raise self._unusable(error) from None
        return text.removesuffix("\n").split("\n") if text else []

    def _unusable(self, error: OSError) -> GatehouseError:
        return GatehouseError(
            f"Cannot keep pinned host keys in {self.path}: {error.strerror}. "
            "Set node_enroll_known_hosts to a file that the controller may write."
        )
