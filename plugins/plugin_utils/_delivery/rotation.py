# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Remembers which keys this run has rotated, so that `rotate` replaces each only once.

A key is known by its public fingerprint. So it does not matter which host, task or spelling of a path leads to it.
The notes are files in the run's temporary folder, which works without the broker too.
"""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
from collections.abc import Iterator
from pathlib import Path

from .._ansible.broker import run_directory
from .._util.files import write_atomically


def remember(new_key: str, old_key: str | None) -> None:
    """Note that a rotation made `new_key`. `old_key` is None if the host had no key."""
    write_atomically(_note(new_key), (old_key or "").encode())


def is_new(key: str) -> bool:
    """Tell whether a rotation in this run made the key."""
    return _note(key).exists()


def predecessor(key: str) -> str | None:
    """Return the key that this one has replaced in this run, if any."""
    return (_note(key).read_text() or None) if is_new(key) else None


@contextlib.contextmanager
def one_at_a_time(host: str, key_dest: str) -> Iterator[None]:
    """Make the hosts that are delegated to one key file take turns, so that only the first has a certificate signed."""
    name = hashlib.sha256(f"{host} {key_dest}".encode()).hexdigest()
    with Path(run_directory(), f"rotating-{name}").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _note(key: str) -> Path:
    return Path(run_directory(), f"rotated-{key}")
