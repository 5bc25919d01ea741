# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Writes files on a node, so that a failure changes none of them.

A `Place` says where a file goes: it is a mapping of `dest`, `owner`, `group` and `mode`.
"""

import contextlib
import errno
import os
import shutil
import stat
from typing import Any, Callable, Dict, List, Optional, Sequence, Tuple

from ansible.module_utils.basic import AnsibleModule

from ._staging import StagingFolder, remove_abandoned

Place = Dict[str, Any]
File = Tuple[Place, bytes]

ADVICE = {
    errno.ENOSPC: "Make room on that file system.",
    errno.EDQUOT: "Make room on that file system.",
    errno.EROFS: "Mount that file system for writing, or choose another place.",
    errno.EBUSY: "A mount point cannot be replaced, so mount its folder instead.",
}
USUAL_ADVICE = "Check the path, and use become for a place that the login user cannot write."


class NodeError(Exception):
    """Reports a failure on the node. Its message names the cause and the fix."""


class Transaction:
    """Writes files, and undoes every write if its `with` block fails.

    A symbolic link at a file's place is replaced by the file, as the module `copy` does it.
    """

    def __init__(self, module: AnsibleModule) -> None:
        self._module = module
        self._staging: Dict[str, StagingFolder] = {}
        self._new_folders: List[str] = []
        self._undo: List[Callable[[], None]] = []

    def __enter__(self) -> "Transaction":
        return self

    def __exit__(self, error_type: Optional[type], *_details: object) -> None:
        if error_type:
            for undo in reversed(self._undo):
                with contextlib.suppress(OSError):
                    undo()
        for staging in self._staging.values():
            staging.remove()
        if error_type:
            for folder in reversed(self._new_folders):
                with contextlib.suppress(OSError):
                    os.rmdir(folder)

    def write(self, files: Sequence[File]) -> List[str]:
        """Put the files in place, in the given order, and return the `dest` of each that changed.

        No file is replaced until all are ready, with their owners and modes. Check mode only predicts.
        """
        if self._module.check_mode:
            return [place["dest"] for place, content in files if not is_in_place(self._module, place, content)]

        for folder in {os.path.dirname(path_of(place)) for place, _content in files}:
            remove_abandoned(folder)
        drafts = [None if _holds(path_of(place), content) else self._draft(place, content) for place, content in files]
        changed = []
        for (place, _content), draft in zip(files, drafts):
            if draft:
                self._replace(path_of(place), draft)
            if draft or self._update_attributes(place):
                changed.append(place["dest"])
        return changed

    def _draft(self, place: Place, content: bytes) -> str:
        """Write a file's next version on the same file system, and return its path."""
        path = path_of(place)
        try:
            draft = self._staging_for(path).new_path()
            with open(draft, "xb") as file:
                os.chmod(draft, 0o600)
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            _copy_group(path, draft)
            _set_attributes(self._module, draft, place)
            _copy_selinux_label(self._module, path, draft)
        except OSError as error:
            raise OSError(error.errno, error.strerror, path) from None
        return draft

    def _replace(self, path: str, draft: str) -> None:
        """Rename a draft into place. Whatever was there keeps a second name until the transaction ends."""
        try:
            if os.path.lexists(path):
                backup = self._staging_for(path).new_path()
                _back_up(path, backup)
                os.replace(draft, path)
                self._undo.append(lambda: os.replace(backup, path))
            else:
                os.replace(draft, path)
                self._undo.append(lambda: os.unlink(path))
        except OSError as error:
            raise OSError(error.errno, error.strerror, path) from None

    def _update_attributes(self, place: Place) -> bool:
        """Set the owner, group and mode of a file whose content stays, and tell whether any of them changed."""
        path = path_of(place)
        before = os.stat(path)
        self._undo.append(lambda: os.chmod(path, stat.S_IMODE(before.st_mode)))
        self._undo.append(lambda: os.chown(path, before.st_uid, before.st_gid))
        return _set_attributes(self._module, path, place)

    def _staging_for(self, path: str) -> StagingFolder:
        folder = os.path.dirname(path)
        if folder not in self._staging:
            self._new_folders += make_folder(folder)
            self._staging[folder] = StagingFolder(folder)
        return self._staging[folder]


def write(module: AnsibleModule, files: Sequence[File]) -> List[str]:
    """Write all of the files or none, and return the `dest` of each that changed."""
    with Transaction(module) as transaction:
        return transaction.write(files)


def is_in_place(module: AnsibleModule, place: Place, content: bytes) -> bool:
    """Tell whether a file has that content, owner, group and mode already. This changes nothing."""
    check_mode, module.check_mode = module.check_mode, True
    try:
        return _holds(path_of(place), content) and not _set_attributes(module, path_of(place), place)
    finally:
        module.check_mode = check_mode


def path_of(place: Place) -> str:
    return os.path.abspath(os.path.expanduser(str(place["dest"])))


def read(path: str) -> Optional[bytes]:
    """Return a file's content, or None if there is no such file. A dangling symbolic link counts as none."""
    try:
        with open(path, "rb") as file:
            return file.read()
    except (FileNotFoundError, NotADirectoryError):
        return None


def place_like(model: str, dest: str) -> Place:
    """Return a place with the owner, group and mode of another file."""
    status = os.stat(model)
    return {
        "dest": dest,
        "owner": str(status.st_uid),
        "group": str(status.st_gid),
        "mode": stat.S_IMODE(status.st_mode),
    }


def make_folder(path: str) -> List[str]:
    """Make a folder and its missing parents, and return those that were missing, outermost first.

    They get the mode 0755 whatever the umask is, since a file's owner must be able to reach it.
    """
    missing: List[str] = []
    folder = path
    while not os.path.lexists(folder):
        missing.insert(0, folder)
        folder = os.path.dirname(folder)
    umask = os.umask(0o022)
    try:
        os.makedirs(path, mode=0o755, exist_ok=True)
    finally:
        os.umask(umask)
    return missing


def explain(error: OSError) -> str:
    """Return the system's own words for an error, and what to do about it."""
    return f"{error}. {ADVICE.get(error.errno or 0, USUAL_ADVICE)}"


def _holds(path: str, content: bytes) -> bool:
    return not os.path.islink(path) and read(path) == content


def _set_attributes(module: AnsibleModule, path: str, place: Place) -> bool:
    """Apply a place's owner, group and mode, and tell whether any differed. The default owner is the current user."""
    changed = module.set_owner_if_different(path, place["owner"] or str(os.geteuid()), False, expand=False)
    changed = module.set_group_if_different(path, place["group"], changed, expand=False)
    return bool(module.set_mode_if_different(path, place["mode"], changed, expand=False))


def _copy_group(path: str, draft: str) -> None:
    """Give a draft the group of the file that it replaces, if there is one and we may, as `atomic_move` does."""
    with contextlib.suppress(OSError):
        os.chown(draft, -1, os.stat(path).st_gid)


def _copy_selinux_label(module: AnsibleModule, path: str, draft: str) -> None:
    """Give a draft the label of the file that it replaces, or else the policy's default, as `atomic_move` does."""
    if module.selinux_enabled():
        is_file = os.path.exists(path) and not os.path.islink(path)
        label = module.selinux_context(path) if is_file else module.selinux_default_context(path)
        module.set_context_if_different(draft, label, False)


def _back_up(path: str, backup: str) -> None:
    """Keep a file, or a symbolic link itself. A hard link needs no room, but is not always allowed."""
    try:
        os.link(path, backup, follow_symlinks=False)
    except (OSError, NotImplementedError):
        shutil.copy2(path, backup, follow_symlinks=False)
