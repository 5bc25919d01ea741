# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Updates this process's import path, so that it imports what a newly started interpreter would.

Python reads its site directories once, at start, and caches directory listings after that. Running `site` again does
not help: it puts the user site after the system's, and runs every line of every .pth file a second time.
"""

from __future__ import annotations

import glob
import importlib
import itertools
import logging
import os
import re
import site
import sys
import threading
import time
from typing import Optional

# Some file systems keep times to two seconds, so a younger time stamp can hide a further change.
_TIME_STAMP_STEP = 2.0
# A line of a .pth file that begins like this is code. Any other names a directory.
_CODE = ("import ", "import\t")

_Stamp = Optional[tuple[float, int]]


class _Refresher:
    """Repeats the work of `site` whenever a directory or a .pth file has changed, and runs each .pth line once."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._stamps: dict[str, _Stamp] = {}
        self._stamps_are_reliable = False
        self._site_entries: list[str] = []
        self._has_run: set[tuple[str, str]] | None = None
        self._failed: set[tuple[str, str]] = set()

    def refresh(self) -> None:
        """Bring `sys.path` and Python's caches up to date. If nothing has changed, this only reads time stamps."""
        with self._lock:
            if self._stamps_are_reliable and all(_stamp(path) == stamp for path, stamp in self._stamps.items()):
                return
            self._stamps_are_reliable, self._stamps, now = False, {}, time.time()
            for entry in sys.path:
                self._note(entry)
            _forget_listings()
            if not sys.flags.no_site:
                self._apply_sites()
                _forget_listings()
            ages = [abs(now - stamp[0]) for stamp in self._stamps.values() if stamp]
            self._stamps_are_reliable = all(age > _TIME_STAMP_STEP for age in ages)

    def _note(self, path: str) -> bool:
        """Record a path's time stamp before the path is read, and return whether it exists."""
        return self._stamps.setdefault(path, _stamp(path)) is not None

    def _apply_sites(self) -> None:
        """Add and remove site directories on `sys.path`, and run the .pth lines that have not run yet."""
        steps = self._read_sites()
        if self._has_run is None:
            self._has_run = {(file, line) for file, line in steps if file and _ran_at_start(file, line)}

        # PYTHONPATH and the standard library come before all sites, and keep their places.
        library = os.path.dirname(os.__file__)
        start = sys.path.index(library) + 1 if library in sys.path else 0
        entries = [entry for file, entry in steps if not file and entry not in sys.path[:start]]
        for entry in set(self._site_entries).difference(entries).intersection(sys.path[start:]):
            sys.path.remove(entry)
        self._site_entries = entries

        # Each directory must come before those that `site` would add later.
        later = set(entries)
        for file, text in steps:
            if not file and text in later:
                later.remove(text)
                _place(text, start, later)
            elif file and (file, text) not in self._has_run:
                self._has_run.add((file, text))
                before = set(sys.path)
                if not _run(os.path.dirname(file), text):
                    self._failed.add((file, text))
                    self._apply_sites()  # Python ignores the rest of that file, so the steps have changed.
                    return
                for added in [entry for entry in sys.path[start:] if entry not in before]:
                    _place(added, start, later)

    def _read_sites(self) -> list[tuple[str, str]]:
        """Return what `site` would do, in order: `("", directory)` to add, or `(.pth file, line)` to run."""
        steps = []
        for directory in filter(self._note, _site_directories()):
            steps.append(("", directory))
            for file in filter(self._note, sorted(glob.glob(os.path.join(glob.escape(directory), "*.pth")))):
                for line in _lines(file):
                    if (file, line) in self._failed:
                        break
                    if line.startswith(_CODE):
                        steps.append((file, line))
                    elif self._note(entry := os.path.abspath(os.path.join(directory, line))):
                        steps.append(("", entry))
        return steps


def _site_directories() -> list[str]:
    """Return the sites that this interpreter may use, in its order, whether or not they exist."""
    venv = site.getsitepackages([sys.prefix]) if sys.prefix != sys.base_prefix else []
    user = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
    return list(dict.fromkeys(map(os.path.abspath, [*venv, *user, *site.getsitepackages()])))


def _stamp(path: str) -> _Stamp:
    """Return a path's change time and inode, or None. Installers can set the modification time, but not these."""
    try:
        status = os.stat(path or ".")
    except (OSError, ValueError):
        return None
    return status.st_ctime, status.st_ino


def _lines(file: str) -> list[str]:
    """Return the lines of a .pth file, without comments and blank lines."""
    try:
        with open(file, encoding="utf-8-sig", errors="surrogateescape") as lines:
            return [line.rstrip() for line in lines if line.strip() and not line.startswith("#")]
    except OSError:
        return []


def _ran_at_start(file: str, line: str) -> bool:
    """Tell whether Python ran a .pth line as it started. It keeps no record of that, so this is inferred."""
    directory, stamp = os.path.dirname(file), _stamp(file)
    if directory not in sys.path:
        return False
    # A file that is older than this process has run. `logging` knows when that started: Ansible and the broker load
    # it at once, and a fork inherits its clock.
    now = logging.makeLogRecord({})
    if stamp and stamp[0] < now.created - now.relativeCreated / 1000:
        return True
    # A reinstall may have written the same line anew. If it ran, what it imported precedes `site` in sys.modules.
    before_site = itertools.takewhile(lambda name: name != "site", list(sys.modules))
    early = set(before_site).intersection(re.findall(r"\w+", line))
    return any(str(getattr(sys.modules[name], "__file__", "")).startswith(directory + os.sep) for name in early)


def _run(sitedir: str, line: str) -> bool:
    """Run a line as `site` does, and return whether it succeeded. Setuptools' lines read `sitedir` from this frame."""
    try:
        exec(line, dict(vars(site)))
    except (Exception, SystemExit):
        return False
    return True


def _place(entry: str, start: int, later: set[str]) -> None:
    """Put `entry` on sys.path before all of `later`, but not before the position `start`."""
    position = next((index for index in range(start, len(sys.path)) if sys.path[index] in later), len(sys.path))
    if entry not in sys.path[:position]:
        sys.path[position:] = [entry, *(other for other in sys.path[position:] if other != entry)]


def _forget_listings() -> None:
    """Clear Python's cached listings of modules and of installed distributions."""
    importlib.invalidate_caches()
    # Before Python 3.11.9 and 3.12.3, that leaves out the listings of installed distributions.
    if finder := getattr(sys.modules.get("importlib.metadata"), "MetadataPathFinder", None):
        finder().invalidate_caches()


refresh = _Refresher().refresh
