# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Private folders on a node, in which files wait until they are renamed into place.

These files hold secrets and private keys, and a module that is killed cannot remove them. So a module locks its
staging folder while it runs, and the next module removes every such folder that nobody has locked.
"""

import contextlib
import fcntl
import os
import re
import tempfile

PREFIX = ".gatehouse-staging-"
STAGED_FILE = re.compile(r"staged-\d+")


class StagingFolder:
    """Makes and locks a folder inside `parent`, which only the current user can enter."""

    def __init__(self, parent: str) -> None:
        self._count = 0
        # Until the folder is locked, another module may take it for abandoned and remove it.
        while True:
            self._path = tempfile.mkdtemp(dir=parent, prefix=PREFIX)
            with contextlib.suppress(FileNotFoundError):
                self._descriptor = _open_folder(self._path)
                # Where a folder cannot be locked, as on some network file systems, no other module removes it.
                with contextlib.suppress(OSError):
                    fcntl.flock(self._descriptor, fcntl.LOCK_EX)
                if os.path.isdir(self._path):
                    return
                os.close(self._descriptor)

    def new_path(self) -> str:
        """Return a path in the folder that has not been used."""
        self._count += 1
        return os.path.join(self._path, f"staged-{self._count}")

    def remove(self) -> None:
        """Remove the folder and its files. If that fails, a later run tries again."""
        with contextlib.suppress(OSError):
            _remove(self._path, self._descriptor)
        os.close(self._descriptor)


def remove_abandoned(parent: str) -> None:
    """Remove the staging folders that killed modules have left in a folder."""
    try:
        paths = [os.path.join(parent, name) for name in os.listdir(parent) if name.startswith(PREFIX)]
    except OSError:
        return
    for path in paths:
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            descriptor = _open_folder(path)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            _remove(path, descriptor)


def _open_folder(path: str) -> int:
    return os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)


def _remove(path: str, descriptor: int) -> None:
    """Remove only what we name, and follow no link: the parent may belong to a user with fewer rights than ours."""
    for name in os.listdir(descriptor):
        if STAGED_FILE.fullmatch(name):
            os.unlink(name, dir_fd=descriptor)
    os.rmdir(path)
