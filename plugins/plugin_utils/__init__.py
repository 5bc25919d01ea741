# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Imports the code below this package through a bytecode cache in `~/.cache/gatehouse.core`.

Ansible's loader compiles a collection from source again in every worker, which would be most of a lookup's cost.
Python's own loader would write `__pycache__` into the collection, and `ansible-galaxy collection verify` would fail.
Every worker still compiles this one file, so it stays small.
"""

from __future__ import annotations

import marshal
import os
import sys
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import source_hash, spec_from_file_location
from types import CodeType


def _cache_folder() -> str | None:
    """Return the cache's folder, or None if it cannot be made. Its files are executed, so it must be ours alone."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    if not os.path.isabs(home):
        return None
    folder = f"{home}/gatehouse.core"
    try:
        if not os.path.isdir(folder):
            os.makedirs(folder, 0o700, exist_ok=True)
        return folder if _is_private(os.lstat(folder)) else None
    except OSError:
        return None


def _is_private(status: os.stat_result) -> bool:
    return status.st_uid == os.geteuid() and not status.st_mode & 0o077


_FOLDER = _cache_folder()


class Loader(SourceFileLoader):
    """Keeps a file's bytecode behind a hash of its source. A file's time would not do: images often fix it."""

    def get_code(self, name: str) -> CodeType | None:
        if not _FOLDER:
            return super().get_code(name)
        # The hash also differs between versions of Python.
        cached = f"{_FOLDER}/{source_hash(os.fsencode(self.path)).hex()}.{sys.flags.optimize}"
        header = source_hash(self.get_data(self.path))
        try:
            with open(cached, "rb", buffering=0) as file:
                content = file.read()
                if content.startswith(header) and _is_private(os.fstat(file.fileno())):
                    return marshal.loads(content[len(header) :])  # type: ignore[no-any-return]
        except (OSError, EOFError, TypeError, ValueError):
            pass
        code = super().get_code(name)
        if not sys.dont_write_bytecode:
            _store(cached, header + marshal.dumps(code))
        return code

    def set_data(self, *args: object, **kwargs: object) -> None:
        """Write no `__pycache__`. One that pip has installed is still read."""


def _store(path: str, content: bytes) -> None:
    """Replace a file in one step, if possible. `_util/files.py` cannot serve, since importing it leads here."""
    temporary = f"{path}.{os.urandom(6).hex()}"
    try:
        with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(content)
        os.replace(temporary, path)
    except OSError:
        if os.path.exists(temporary):
            os.unlink(temporary)


class Finder:
    """Hands every module below a package to `Loader`."""

    def __init__(self, package: str) -> None:
        self._prefix = f"{package}."

    def find_spec(self, name: str, path: list[str] | None, target: object = None) -> ModuleSpec | None:
        if path and name.startswith(self._prefix):
            stem = f"{path[0]}/{name.rpartition('.')[2]}"
            for file in (f"{stem}.py", f"{stem}/__init__.py"):
                if os.path.isfile(file):
                    return spec_from_file_location(name, file, loader=Loader(name, file))
        return None


sys.meta_path.insert(0, Finder(__name__))  # type: ignore[arg-type]
