# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Our own known_hosts file. A line is `INSTANCE-ID TYPE KEY INVENTORY-NAME`; ssh takes the name for a comment."""

from __future__ import annotations

import fcntl
import os
from collections.abc import Collection
from pathlib import Path
from urllib.parse import quote

from .._util.errors import GatehouseError

DEFAULT_PATH = "~/.ansible/gatehouse_known_hosts"


class KnownHosts:
    def __init__(self, path: str | None) -> None:
        self.path = Path(os.path.realpath(os.path.expanduser((path or DEFAULT_PATH).strip())))

    def keys(self, instance_id: str) -> set[str]:
        return {key for alias, key, _name in map(_fields, self._lines()) if alias == instance_id}

    def instance_of(self, host: str) -> str | None:
        """Return the instance as which an inventory host was last enrolled."""
        name = quote(host)
        return next((alias for alias, _key, other in map(_fields, reversed(self._lines())) if other == name), None)

    def holds(self, instance_id: str, keys: Collection[str], host: str) -> bool:
        return self.keys(instance_id) == set(keys) and self.instance_of(host) == instance_id

    def pin(self, instance_id: str, keys: Collection[str], host: str) -> None:
        """Make `keys` the only ones of that instance, and leave every other instance's lines as they are."""

        def stays(line: str) -> bool:
            alias, key, name = _fields(line)
            return alias != instance_id or (key in keys and name != quote(host))

        try:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            # The file itself is replaced, so that ssh never reads half of it, and so cannot carry the lock.
            with open(f"{self.path}.lock", "a") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                lines = [*filter(stays, self._lines()), *(f"{instance_id} {key} {quote(host)}" for key in keys)]
                draft = Path(f"{self.path}.new")
                draft.write_bytes(os.fsencode("".join(f"{line}\n" for line in lines)))
                draft.chmod(self.path.stat().st_mode if self.path.exists() else 0o600)
                draft.replace(self.path)
        except OSError as error:
            raise self._unusable(error) from None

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


def _fields(line: str) -> tuple[str, str, str]:
    alias, kind, key, name = [*line.split(), "", "", "", ""][:4]
    return ("", "", "") if alias.startswith("#") else (alias, f"{kind} {key}", name)
