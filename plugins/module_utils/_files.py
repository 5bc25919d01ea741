# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Puts files in place on a node. A place is a mapping of `dest`, `owner`, `group` and `mode`."""

from __future__ import annotations

import contextlib
import os
import stat
import tempfile
from typing import Any, Dict, Iterator, Sequence

from ansible.module_utils.basic import AnsibleModule

Place = Dict[str, Any]


class NodeError(Exception):
    """Its message names the cause and the fix."""


def path_of(place: Place) -> str:
    return os.path.abspath(os.path.expanduser(str(place["dest"])))


def read(path: str) -> bytes | None:
    if not os.path.lexists(path):
        return None
    with open(path, "rb") as file:
        return file.read()


def like(model: str, dest: str) -> Place:
    """Return a place with the owner, group and mode of another file."""
    status = os.stat(model)
    return {
        "dest": dest,
        "owner": str(status.st_uid),
        "group": str(status.st_gid),
        "mode": stat.S_IMODE(status.st_mode),
    }


def write(module: AnsibleModule, files: Sequence[tuple[Place, bytes]]) -> list[str]:
    """Return the `dest` of each file that changed. None is replaced until all are ready, with owner and mode."""
    same = [_holds(path_of(place), content) for place, content in files]
    with contextlib.ExitStack() as stack:
        due = [] if module.check_mode else [file for file, kept in zip(files, same) if not kept]
        drafts = [(stack.enter_context(_draft(module, place, content)), place) for place, content in due]
        changed = [
            place["dest"]
            for (place, _content), kept in zip(files, same)
            if not kept or _set_attributes(module, path_of(place), place)
        ]
        for draft, place in drafts:
            os.replace(draft, path_of(place))
    return changed


def is_in_place(module: AnsibleModule, place: Place, content: bytes) -> bool:
    before, module.check_mode = module.check_mode, True
    try:
        return not write(module, [(place, content)])
    finally:
        module.check_mode = before


@contextlib.contextmanager
def restored_on_failure(module: AnsibleModule, places: Sequence[Place]) -> Iterator[None]:
    paths = [path_of(place) for place in places]
    before = [(like(path, path), read(path) or b"") for path in paths if os.path.exists(path)]
    new = [path for path in paths if not os.path.lexists(path)]
    try:
        yield
    except BaseException:
        write(module, before)
        for path in filter(os.path.exists, new):
            os.unlink(path)
        raise


def _holds(path: str, content: bytes) -> bool:
    return not os.path.islink(path) and read(path) == content


def _set_attributes(module: AnsibleModule, path: str, place: Place) -> bool:
    changed = module.set_owner_if_different(path, place["owner"] or str(os.geteuid()), False, expand=False)
    changed = module.set_group_if_different(path, place["group"], changed, expand=False)
    return bool(module.set_mode_if_different(path, place["mode"], changed, expand=False))


@contextlib.contextmanager
def _draft(module: AnsibleModule, place: Place, content: bytes) -> Iterator[str]:
    folder = os.path.dirname(path_of(place))
    os.makedirs(folder, mode=0o755, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(dir=folder, prefix=".gatehouse")
    try:
        with os.fdopen(descriptor, "wb") as file:
            _set_attributes(module, draft, place)
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        yield draft
    finally:
        if os.path.exists(draft):
            os.unlink(draft)
