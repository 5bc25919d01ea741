# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Remembers which keys this run has rotated, so that `rotate` replaces each only once.

A key is known by its public fingerprint. So it does not matter which host, task or spelling of a path leads to it.
The notes are files in the run's temporary folder, which works without the broker too.
"""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from .._ansible.broker import run_directory
from .._util.files import write_atomically
from .recorder import Entry


def remember(new_key: str, old_key: str | None) -> None:
    """Note that a rotation made `new_key`. `old_key` is None if the host had no key."""
    write_atomically(_note(new_key), (old_key or "").encode())


def is_new(key: str) -> bool:
    """Tell whether a rotation in this run made the key."""
    return _note(key).exists()


def predecessor(key: str) -> str | None:
    """Return the key that this one has replaced in this run, if any."""
    return (_note(key).read_text() or None) if is_new(key) else None


def remember_unrevoked(new_key: str, entries: Iterable[Entry]) -> None:
    """Note the certificates that the rotation to `new_key` must revoke, so that a second try in this run can."""
    for entry in entries:
        note = Path(run_directory(), f"unrevoked-{new_key}-{_digest(entry['serial_number'])}")
        write_atomically(note, json.dumps(entry).encode())


def unrevoked(new_key: str) -> list[Entry]:
    """Return the certificates that the rotation to `new_key` has yet to revoke."""
    return [json.loads(note.read_bytes()) for note in sorted(Path(run_directory()).glob(f"unrevoked-{new_key}-*"))]


def forget_unrevoked(entry: Entry) -> None:
    """Note that a certificate is now revoked."""
    for note in Path(run_directory()).glob(f"unrevoked-*-{_digest(entry['serial_number'])}"):
        note.unlink(missing_ok=True)


@contextlib.contextmanager
def one_at_a_time(host: str, key_dest: str) -> Iterator[None]:
    """Make the hosts that are delegated to one key file take turns, so that only the first has a certificate signed."""
    with Path(run_directory(), "rotating-" + _digest(f"{host} {key_dest}")).open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _note(key: str) -> Path:
    return Path(run_directory(), f"rotated-{key}")


def _digest(text: str) -> str:
    """Return a text that can stand in a file's name."""
    return hashlib.sha256(text.encode()).hexdigest()
