# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Imports the collection's library through a bytecode cache in `~/.cache/gatehouse.core`.

Ansible's loader compiles a collection from source again in every worker, which would be most of a lookup's cost.
Python's own loader would write `__pycache__` into the collection, and `ansible-galaxy collection verify` would fail.

The broker loads this file too, and before any other, so it imports nothing but the standard library.
"""

from __future__ import annotations

import contextlib
import marshal
import os
import sys
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import source_hash
from types import CodeType


def install(package: str) -> None:
    """From now on, import every module below a package through the cache."""
    sys.meta_path.insert(0, Finder(package, _cache_folder()))  # type: ignore[arg-type]


class Finder:
    """Finds the modules below one package, and hands them to `Loader`."""

    def __init__(self, package: str, cache_folder: str | None) -> None:
        self._prefix, self._cache_folder = f"{package}.", cache_folder

    def find_spec(self, name: str, path: list[str] | None, target: object = None) -> ModuleSpec | None:
        if not (path and name.startswith(self._prefix)):
            return None
        stem = f"{path[0]}/{name.rpartition('.')[2]}"
        is_package = not os.access(f"{stem}.py", os.F_OK)
        file = f"{stem}/__init__.py" if is_package else f"{stem}.py"
        try:
            loader = Loader(name, file, self._cache_folder)
        except OSError:
            return None
        spec = ModuleSpec(name, loader, origin=file)
        spec.has_location, spec.cached = True, loader.cached
        spec.submodule_search_locations = [stem] if is_package else None
        return spec


class Loader(SourceFileLoader):
    """Loads one source file from the cache, or compiles it and stores it there."""

    def __init__(self, name: str, path: str, cache_folder: str | None) -> None:
        super().__init__(name, path)
        status = os.stat(path)
        self._is_empty = status.st_size == 0
        # Images and installers set a file's modification time, but cannot set its change time.
        self._stamp = b"%d %d %d\n" % (status.st_ctime_ns, status.st_mtime_ns, status.st_size)
        # The hash also differs between versions of Python.
        self.cached = cache_folder and f"{cache_folder}/{source_hash(os.fsencode(path)).hex()}.{sys.flags.optimize}"

    def get_code(self, fullname: str) -> CodeType | None:
        if self._is_empty:
            return _NOTHING
        code = _read(self.cached, self._stamp) if self.cached else None
        if code is None:
            code = super().get_code(fullname)
            if self.cached and not sys.dont_write_bytecode:
                _write(self.cached, self._stamp + marshal.dumps(code))
        return code

    def set_data(self, *args: object, **kwargs: object) -> None:
        """Write no `__pycache__`. One that pip has installed is still read."""


# The code of an empty `__init__.py`.
_NOTHING = (lambda: None).__code__


def _cache_folder() -> str | None:
    """Return the cache's folder, or None if there can be none. Its files are executed, so it must be private."""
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


def _read(path: str, stamp: bytes) -> CodeType | None:
    """Return the code in a file of the cache, or None if it is missing, outdated, damaged or not private."""
    try:
        with open(path, "rb", buffering=0) as file:
            status = os.fstat(file.fileno())
            content = file.read(status.st_size)
        if content.startswith(stamp) and _is_private(status):
            code: CodeType = marshal.loads(content[len(stamp) :])
            return code
    except (OSError, EOFError, TypeError, ValueError):
        pass
    return None


def _write(path: str, content: bytes) -> None:
    """Replace a file of the cache in one step, if that is possible.

    `_util/files.py` does the same, but cannot serve here: this function runs while that file is being imported.
    """
    temporary = f"{path}.{os.urandom(6).hex()}"
    try:
        with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(content)
        os.replace(temporary, path)
    except OSError:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
