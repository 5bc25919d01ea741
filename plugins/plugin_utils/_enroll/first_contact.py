# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The first contact with a host whose key is not known yet, and what a failed connection to it means."""

from __future__ import annotations

import contextlib
import os
import shlex
import subprocess
import tempfile
from collections.abc import Iterator

from ansible.errors import AnsibleConnectionFailure

from .._connection.control_path import LONGEST_SOCKET
from .._delivery.node import Node
from .._util.errors import GatehouseError
from .._util.refusal import printable
from .pinning import ssh_options
from .waiting import SilentError

# Why a login failed decides whether to wait, so ssh must say it.
AUDIBLE = {"LogLevel": "ERROR"}
# Whatever answers first is a stranger. It is told no password, is lent nothing, and leaves no connection to reuse.
GUARDED = {
    "PasswordAuthentication": "no",
    "KbdInteractiveAuthentication": "no",
    "ClearAllForwardings": "yes",
    "ControlPath": "none",
    "ControlMaster": "auto",
    "ControlPersist": "30",
}
# These flags turn off agent, X11 and GSSAPI forwarding, and sharing. Given last, they beat options and other flags.
GUARDED_FLAGS = "-a -x -k -S none"
ANY_HOST_KEY = {
    "StrictHostKeyChecking": "no",
    "UserKnownHostsFile": "/dev/null",
    "GlobalKnownHostsFile": "/dev/null",
    "UpdateHostKeys": "no",
}
# In the words of ssh, and of Mitogen.
WRONG_KEY = ("Host key verification failed", "mismatching host key")
NO_PASSWORD = "The first contact logs in with a key, never a password. node_enroll_wait waits for a node that boots."
JUMP_HOST_KEY = (
    "The first contact accepts any key from the node, so it is a jump host's key that ssh does not accept. "
    "Add that to your known_hosts, or enroll the jump host in an earlier play."
)
UNPINNED_KEY = "With node_enroll_pin off, your own known_hosts must hold the keys of the host and of its jump hosts."


class WrongKeyError(GatehouseError):
    """A server answered, and ssh does not accept its key. Waiting would not change that."""


@contextlib.contextmanager
def first_contact(node: Node, *, any_host_key: bool) -> Iterator[None]:
    """The host's own ssh arguments stay, so it is reached by its own route and with its own identities."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(reaching(JUMP_HOST_KEY if any_host_key else UNPINNED_KEY))
        if node.transport == "ssh":
            leading = ssh_options(GUARDED | AUDIBLE | (ANY_HOST_KEY if any_host_key else {}))
            guarded = node.options(
                host_key_checking=node.option("host_key_checking") and not any_host_key,
                ssh_args=f"{leading} {node.option('ssh_args') or ''}",
                ssh_extra_args=f"{node.option('ssh_extra_args') or ''} {GUARDED_FLAGS}",
            )
            stack.enter_context(guarded)
            stack.enter_context(node.without_password())
            stack.enter_context(_private_master(node))
        stack.enter_context(node.apart())
        yield


@contextlib.contextmanager
def _private_master(node: Node) -> Iterator[None]:
    """Share a login through a socket that nothing else knows, so that finding Python on the host costs no other."""
    with tempfile.TemporaryDirectory() as folder:
        socket = os.path.join(folder, "s")
        flags = ["-S", socket.replace("%", "%%") if len(os.fsencode(socket)) <= LONGEST_SOCKET else "none"]
        try:
            with node.options(ssh_extra_args=f"{node.option('ssh_extra_args')} {shlex.join(flags)}"):
                yield
        except AnsibleConnectionFailure as error:
            # A master discards what its jump host says.
            if "Connection closed by" in str(error):
                node.reach()
            raise
        finally:
            if os.path.exists(socket):
                command = [node.option("ssh_executable"), "-F", os.devnull, *flags, "-O", "exit", "stranger"]
                subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)


@contextlib.contextmanager
def reaching(about_keys: str = "") -> Iterator[None]:
    """Make a failed connection a failed task, which `rescue` can handle. `about_keys` is advice for a wrong key."""
    try:
        yield
    except AnsibleConnectionFailure as error:
        said = str(error).strip()[-600:]
        is_wrong_key = any(complaint in str(error) for complaint in WRONG_KEY)
        message = (
            f"The host cannot be reached, and so is not enrolled: {printable(said, 600)} "
            f"{about_keys if is_wrong_key else NO_PASSWORD} The playbook gatehouse.core.explain shows the route."
        )
        if is_wrong_key:
            raise WrongKeyError(message, reason="unreachable") from None
        raise SilentError(message, cause=printable(said.rpartition("\n")[2])) from None
