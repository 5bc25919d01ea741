# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Connects to a node whose host key is not trusted yet, and explains why a connection to it failed."""

from __future__ import annotations

import contextlib
import os
import re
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

# The reason for a failed login decides whether to wait, so ssh must print it, whatever LogLevel the user has set.
# Only from INFO on does it print what the server says, such as "System is booting up".
AUDIBLE = {"LogLevel": "INFO"}
# The server is not trusted yet. So it gets no password and no forwarded port, and no later task reuses the connection.
UNTRUSTED_SERVER = {
    "PasswordAuthentication": "no",
    "KbdInteractiveAuthentication": "no",
    "ClearAllForwardings": "yes",
    "ControlPath": "none",
    "ControlMaster": "auto",
    "ControlPersist": "30",
}
# These flags turn off agent, X11 and GSSAPI forwarding, and connection sharing.
# They go last, where they override both options and earlier flags.
UNTRUSTED_SERVER_FLAGS = "-a -x -k -S none"
ANY_HOST_KEY = {
    "StrictHostKeyChecking": "no",
    "UserKnownHostsFile": "/dev/null",
    "GlobalKnownHostsFile": "/dev/null",
    "UpdateHostKeys": "no",
}

# How ssh and Mitogen say that they do not accept a host key.
WRONG_KEY_MESSAGES = ("Host key verification failed", "mismatching host key")
REFUSED_LOGIN_MESSAGES = ("Permission denied (", "Too many authentication failures")
# ssh says these when the server hangs up. The reason, if there is one, is in the line before.
HANG_UP_MESSAGES = ("Connection closed by", "Disconnected from")
NEW_KEY_NOTICE = re.compile(r"Warning: Permanently added .* to the list of known hosts\.\s*")
LONGEST_SSH_ERROR = 600
WAIT_ADVICE = "node_enroll_wait waits for a node that boots."
NO_PASSWORD_ADVICE = f"The first contact logs in with a key, never a password. {WAIT_ADVICE}"
KEY_TYPE_ADVICE = "With vault_ssh_args, set its key_type if sshd refuses Ed25519 keys, as under FIPS."
JUMP_HOST_KEY_ADVICE = (
    "The first contact accepts any key from the node, so it is a jump host's key that ssh does not accept. "
    "Add that to your known_hosts, or enroll the jump host in an earlier play."
)
UNPINNED_KEY_ADVICE = (
    "With node_enroll_pin off, your own known_hosts must hold the keys of the host and of its jump hosts."
)


class SilentError(GatehouseError):
    """Reports that the node does not answer, or does not let us in. A node that is still booting does that too.

    `cause` is the gist of ssh's error, in one line.
    """

    def __init__(self, message: str, cause: str) -> None:
        super().__init__(message, reason="unreachable")
        self.cause = cause


class WrongKeyError(GatehouseError):
    """Reports that a server answered with a host key that ssh does not accept. Waiting would not change that."""


@contextlib.contextmanager
def first_contact(node: Node, *, any_host_key: bool) -> Iterator[None]:
    """Within the block, connect to the node without trusting it with anything.

    The host's own ssh arguments stay in force, so it is reached by its usual route and with its usual identities.
    Without `any_host_key`, the user's own known_hosts decides which key is accepted.
    """
    with contextlib.ExitStack() as stack:
        wrong_key_advice = JUMP_HOST_KEY_ADVICE if any_host_key else UNPINNED_KEY_ADVICE
        stack.enter_context(reaching(wrong_key_advice, login_advice=NO_PASSWORD_ADVICE))
        if node.transport == "ssh":
            stack.enter_context(_untrusted_server(node, any_host_key))
            stack.enter_context(node.without_password())
            stack.enter_context(_private_master(node))
        stack.enter_context(node.apart())
        yield


@contextlib.contextmanager
def reaching(wrong_key_advice: str = "", *, login_advice: str = WAIT_ADVICE) -> Iterator[None]:
    """Turn a failed connection into a failed task, since `rescue` cannot handle an unreachable host.

    The error is a `WrongKeyError` if ssh refused the host key. Otherwise it is a `SilentError`.
    """
    try:
        yield
    except AnsibleConnectionFailure as error:
        ssh_error = NEW_KEY_NOTICE.sub("", str(error)).strip()[-LONGEST_SSH_ERROR:]
        is_wrong_key = any(message in str(error) for message in WRONG_KEY_MESSAGES)
        advice = wrong_key_advice if is_wrong_key else login_advice
        if any(message in ssh_error for message in REFUSED_LOGIN_MESSAGES):
            advice = f"{advice} {KEY_TYPE_ADVICE}"
        message = (
            f"The host cannot be reached, and so is not enrolled: {printable(ssh_error, LONGEST_SSH_ERROR)} "
            f"{advice} The playbook gatehouse.core.explain shows the route."
        )
        if is_wrong_key:
            raise WrongKeyError(message, reason="unreachable") from None
        raise SilentError(message, cause=_gist(ssh_error)) from None


def _gist(ssh_error: str) -> str:
    """Return the end of ssh's output that says why it failed, as one line."""
    lines = [line.strip() for line in ssh_error.splitlines() if line.strip()]
    hung_up = bool(lines) and lines[-1].startswith(HANG_UP_MESSAGES)
    return printable(" ".join(lines[-2:] if hung_up else lines[-1:]))


def _untrusted_server(node: Node, any_host_key: bool) -> contextlib.AbstractContextManager[None]:
    """Put our ssh options before the host's own, since ssh keeps the first value that it gets for an option."""
    options = UNTRUSTED_SERVER | AUDIBLE
    if any_host_key:
        options |= ANY_HOST_KEY
    return node.options(
        host_key_checking=node.option("host_key_checking") and not any_host_key,
        ssh_args=f"{ssh_options(options)} {node.option('ssh_args') or ''}",
        ssh_extra_args=f"{node.option('ssh_extra_args') or ''} {UNTRUSTED_SERVER_FLAGS}",
    )


@contextlib.contextmanager
def _private_master(node: Node) -> Iterator[None]:
    """Share one login within the block, through a ControlMaster whose socket no other task knows.

    Without it, Ansible's discovery of the host's Python would cost a login of its own.
    """
    with tempfile.TemporaryDirectory() as folder:
        socket = os.path.join(folder, "s")
        fits = len(os.fsencode(socket)) <= LONGEST_SOCKET
        flags = ["-S", socket.replace("%", "%%") if fits else "none"]
        try:
            with node.options(ssh_extra_args=f"{node.option('ssh_extra_args')} {shlex.join(flags)}"):
                yield
        except AnsibleConnectionFailure as error:
            # A master discards the errors of its jump host. Try again without one, so that the error has them.
            if "Connection closed by" in str(error):
                node.reach()
            raise
        finally:
            if os.path.exists(socket):
                command = [node.option("ssh_executable"), "-F", os.devnull, *flags, "-O", "exit", "unused-name"]
                subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
