# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""A master connection for each route, and for each set of pinned keys.

Ansible names a master's socket after the address, port and user. Private addresses repeat behind different bastions,
so one host's tasks would run on another.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import shlex
from collections.abc import Iterable

from . import spec
from .resolve.settings import HostSettings
from .ssh import quote_path

# macOS allows 103 bytes, and ssh appends 17 while it creates the socket.
LONGEST_SOCKET = 86
# Room for a user whom only ssh's own configuration knows.
USUAL_USER = 16


def names_a_socket(arguments: Iterable[str]) -> bool:
    return any(word.lower().removeprefix("-o").startswith("controlpath") for word in arguments)


def socket_arguments(host: HostSettings, route: str) -> str:
    """Return the arguments that keep the host's master to this route, unless the user has chosen its socket."""
    folder = host.option("control_path_dir").value
    if not folder or host.option("control_path").value:
        return ""
    if names_a_socket(spec.arguments(host, *spec.SSH_ARGUMENTS).value):
        return ""
    path = control_path(folder, socket_name(route, spec.address(host).value), spec.login_user(host).value)
    return " -o " + shlex.quote(f"ControlPath={path}")


def socket_name(*identity: object) -> str:
    """Return the start of a socket's name, which only connections of this identity have in common."""
    return hashlib.sha256(ascii(identity).encode()).hexdigest()[:12]


def control_path(folder: str, name: str, user: str | None) -> str:
    """Return a value for ControlPath: `none`, if the folder cannot hold a socket of that name for that user."""
    folder = os.path.abspath(os.path.expanduser(os.path.expandvars(folder)))
    prefix, user = os.path.join(folder, name), user or os.environ.get("USER", "")
    with contextlib.suppress(OSError):
        if len(os.fsencode(f"{prefix}-65535-{user:{USUAL_USER}}")) <= LONGEST_SOCKET:
            os.makedirs(folder, mode=0o700, exist_ok=True)
            # ssh fills in the port and the user, as `meta: reset_connection` hides the play's keywords from a lookup.
            return quote_path(prefix) + "-%p-%r"
    return "none"
