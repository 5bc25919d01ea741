# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Names the sockets of ssh's master connections, so that only equal connections share one.

Ansible names a master's socket after the address, port and user. Private addresses repeat behind different bastions,
so one host's tasks would run on another host. Our names also depend on the route, or on the pinned keys.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import shlex
import sys
from collections.abc import Iterable

from . import spec
from .resolve.scope import RUN_DIRECTORY
from .resolve.settings import HostSettings
from .ssh import SshTarget, quote_path

# macOS allows 103 bytes, and ssh appends 17 while it creates the socket.
LONGEST_SOCKET = 86
# Room for a user whom only ssh's own configuration knows.
USUAL_USER = 16
_SHARED_LOGIN = os.path.join(os.path.dirname(__file__), "shared_login.py")
_UNSHARED = re.compile(r"(-o)?control(master[=\s]+(no|false)|path[=\s]+none)", re.IGNORECASE)


def names_a_socket(arguments: Iterable[str]) -> bool:
    """Tell whether ssh arguments set a ControlPath of their own."""
    return any(word.lower().removeprefix("-o").startswith("controlpath") for word in arguments)


def socket_arguments(host: HostSettings, route: str) -> str:
    """Return the ssh argument that gives this route a master of its own, unless the user has chosen the socket."""
    folder = host.option("control_path_dir").value
    if not folder or host.option("control_path").value:
        return ""
    if names_a_socket(spec.arguments(host, *spec.SSH_ARGUMENTS).value):
        return ""
    path = control_path(folder, socket_name(route, spec.address(host).value), spec.login_user(host).value)
    return " -o " + shlex.quote(f"ControlPath={path}")


def shared_login(hop: SshTarget, command: str, folder: str | None) -> list[str]:
    """Return the words to put before a hop's ssh command, so that equal commands in this run share one login.

    Runs do not share a login, since another run may have another agent, ssh configuration or keys.
    """
    if not folder or any(map(_UNSHARED.fullmatch, (*hop.leading, *hop.trailing))):
        return []
    path = _socket(folder, socket_name(RUN_DIRECTORY, command) + "-hop")
    return [sys.executable, "-IS", _SHARED_LOGIN, path] if path else []


def socket_name(*identity: object) -> str:
    """Return the start of a socket's name, which only connections of this identity have in common."""
    return hashlib.sha256(ascii(identity).encode()).hexdigest()[:12]


def control_path(folder: str, name: str, user: str | None) -> str:
    """Return a value for ControlPath: `none`, if the folder cannot hold a socket of that name for that user."""
    user = user or os.environ.get("USER", "")
    prefix = _socket(folder, name, ending=f"-65535-{user:{USUAL_USER}}")
    # ssh fills in the port and the user, as `meta: reset_connection` hides the play's keywords from a lookup.
    return quote_path(prefix) + "-%p-%r" if prefix else "none"


def _socket(folder: str, name: str, ending: str = "") -> str | None:
    """Return a socket's path, and create its folder. Return None if the path would be too long with `ending`."""
    path = os.path.join(os.path.abspath(os.path.expanduser(os.path.expandvars(folder))), name)
    with contextlib.suppress(OSError):
        if len(os.fsencode(path + ending)) <= LONGEST_SOCKET:
            os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
            return path
    return None
