# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""From an unknown host key to a pinned one: the first contact, the pin, and the proof that the pin holds."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import Any

from ansible.errors import AnsibleConnectionFailure

from .._ansible.broker import run_directory
from .._aws.refusal import Refusal, printable
from .._errors import GatehouseError
from .known_hosts import KnownHosts
from .node import Node
from .pinning import Pin, check_mitogen, ssh_options
from .verify import verify_host

# Whatever answers first is a stranger. It is told no password, is lent nothing, and leaves no connection to reuse.
GUARDED = {
    "PasswordAuthentication": "no",
    "KbdInteractiveAuthentication": "no",
    "ClearAllForwardings": "yes",
    "ControlPath": "none",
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
NO_PASSWORD = "The first contact logs in with a key, never a password."
JUMP_HOST_KEY = (
    "The first contact accepts any key from the node, so it is a jump host's key that ssh does not accept. "
    "Add that to your known_hosts, or enroll the jump host in an earlier play."
)
UNPINNED_KEY = "With node_enroll_pin off, your own known_hosts must hold the keys of the host and of its jump hosts."


def admit(node: Node, settings: dict[str, Any]) -> dict[str, Any]:
    """Verify the node and pin its keys. The result holds the ssh arguments for every later connection."""
    known_hosts, transport = KnownHosts(settings["known_hosts"]), node.connection().spec["transport"]
    if settings["pin"] and transport != "ssh":
        raise GatehouseError(
            f"Only ssh can be pinned to a host key, and this host is reached by {transport}. Reach it by ssh, or set "
            "node_enroll_pin to false if that transport itself ensures that it reaches the instance."
        )
    if node.facts_were_gathered() and not _already_pinned(node, settings, known_hosts):
        raise GatehouseError(
            "This host's facts were gathered before it was verified, over a connection that is not pinned. "
            "Set gather_facts to false, and gather them after the role."
        )

    options = {**settings, **(settings["aws"] or {}), "node_roles": settings["roles"]}
    with _first_contact(node, any_host_key=settings["pin"]) if transport == "ssh" else _reaching():
        identity = verify_host(node, options)
    if not settings["pin"]:
        return {"node": identity}

    entry = (identity["instance_id"], identity["ssh_host_keys"], node.name)
    if not identity["ssh_host_keys"]:
        raise GatehouseError(
            f"{identity['instance_id']} is verified, but has no public host key to pin in "
            f"{', '.join(settings['host_key_files'])}. Set node_enroll_host_key_files to where its sshd keeps them."
        )
    if changed := not known_hosts.holds(*entry):
        if node.check_mode:
            known_hosts = _rehearsal()
        known_hosts.pin(*entry)
    pin = Pin(known_hosts, identity["instance_id"]).ssh_args(node.option("remote_user"))
    ssh_args = f"{pin} {node.option('ssh_args') or ''}"
    return {"changed": changed, "node": identity, "known_hosts": str(known_hosts.path), "ssh_args": ssh_args}


def confirm(node: Node, admitted: dict[str, Any]) -> None:
    """Fail unless ssh heeds the pin, and the server at the host's address holds a pinned key."""
    instance_id = admitted["node"]["instance_id"]
    check_pinned(node, admitted)
    try:
        with node.options(ssh_extra_args=f"{node.option('ssh_extra_args') or ''} -S none"):
            node.reach()
    except AnsibleConnectionFailure as error:
        if not _is_wrong_key(error):
            raise _unreachable(error) from None
        raise Refusal(
            "host_mismatch",
            f"Expected the ssh server to hold a host key that {instance_id} vouched for, but it has another. Either it "
            "passed on that instance's proof, or node_enroll_host_key_files does not name the keys that sshd uses.",
        ) from None


def check_pinned(node: Node, admitted: dict[str, Any]) -> None:
    check_mitogen(lambda: bool(node.option("host_key_checking")))
    if faults := _faults(node, KnownHosts(admitted["known_hosts"]), admitted["node"]["instance_id"]):
        raise GatehouseError(
            f"The host's keys are pinned, but `ssh -G` shows that ssh would not insist on them: {', '.join(faults)}. "
            "Something outranks the role's ansible_ssh_args, such as -e or a role parameter; "
            "move those arguments to ansible_ssh_common_args."
        )


def _faults(node: Node, known_hosts: KnownHosts, instance_id: str) -> list[str]:
    ssh = node.connection().ssh
    return Pin(known_hosts, instance_id).faults(ssh) if ssh else ["the transport is not ssh"]


def _already_pinned(node: Node, settings: dict[str, Any], known_hosts: KnownHosts) -> bool:
    instance_id = settings["instance_id"] or node.variable("instance_id") or known_hosts.instance_of(node.name)
    files = [known_hosts, _rehearsal()] if node.check_mode else [known_hosts]
    return bool(instance_id) and not all(_faults(node, file, str(instance_id).strip()) for file in files)


def _rehearsal() -> KnownHosts:
    """Return the pins of check mode, which last as long as the run."""
    return KnownHosts(os.path.join(run_directory(), "known_hosts"))


@contextlib.contextmanager
def _first_contact(node: Node, *, any_host_key: bool) -> Iterator[None]:
    leading = ssh_options(GUARDED | (ANY_HOST_KEY if any_host_key else {}))
    with (
        _reaching(any_host_key=any_host_key),
        node.without_password(),
        node.options(
            host_key_checking=node.option("host_key_checking") and not any_host_key,
            ssh_args=f"{leading} {node.option('ssh_args') or ''}",
            ssh_extra_args=f"{node.option('ssh_extra_args') or ''} {GUARDED_FLAGS}",
        ),
    ):
        yield


@contextlib.contextmanager
def _reaching(*, any_host_key: bool = False) -> Iterator[None]:
    """Ansible runs no `always` section for an unreachable host, and the role shuts a host out in one."""
    try:
        yield
    except AnsibleConnectionFailure as error:
        if not _is_wrong_key(error):
            raise _unreachable(error) from None
        raise _unreachable(error, JUMP_HOST_KEY if any_host_key else UNPINNED_KEY) from None


def _is_wrong_key(error: AnsibleConnectionFailure) -> bool:
    return any(complaint in str(error) for complaint in WRONG_KEY)


def _unreachable(error: AnsibleConnectionFailure, advice: str = NO_PASSWORD) -> GatehouseError:
    return GatehouseError(
        f"The host cannot be reached, and so is not enrolled: {printable(str(error)[-600:], 600)} "
        f"{advice} The playbook gatehouse.core.explain shows the route."
    )
