# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""From an unknown host key to a pinned one, in two logins: one for the proof, and one that shows that the pin holds."""

from __future__ import annotations

import contextlib
import os
from typing import Any

from .._ansible.broker import run_directory
from .._delivery.node import Node
from .._util.errors import GatehouseError
from .._util.refusal import Refusal
from .attestors.aws import refuse_if_gone, verify_host
from .first_contact import AUDIBLE, WrongKeyError, first_contact, reaching
from .known_hosts import KnownHosts
from .pinning import Pin, ssh_options, trusts_by_ca
from .waiting import patiently


def admit(node: Node, settings: dict[str, Any]) -> dict[str, Any]:
    """Verify the node and pin its keys. The result holds the ssh arguments for every later connection."""
    if settings["pin"] and node.transport != "ssh":
        raise GatehouseError(
            f"Only ssh can be pinned to a host key, and this host is reached by {node.transport}. Reach it by ssh, or "
            "set node_enroll_pin to false if that transport itself ensures that it reaches the instance."
        )
    if node.facts_were_gathered() and not _already_pinned(node, settings):
        raise GatehouseError(
            "This host's facts were gathered before it was verified, over a connection that is not pinned. "
            "Set gather_facts to false, and gather them after the role."
        )
    if settings["wait"]:
        return patiently(lambda: _attempt(node, settings), node.name, settings["wait"])
    return _attempt(node, settings)


def pinned(node: Node, admitted: dict[str, Any]) -> contextlib.AbstractContextManager[None]:
    """Connect as every later task will."""
    if "ssh_args" not in admitted:
        return contextlib.nullcontext()
    return node.options(ssh_args=admitted["ssh_args"], host_key_checking=True)


def _attempt(node: Node, settings: dict[str, Any]) -> dict[str, Any]:
    options = {**settings, **(settings["aws"] or {}), "node_roles": settings["roles"]}
    if settings["wait"]:
        refuse_if_gone(node, options)
    with first_contact(node, any_host_key=settings["pin"]):
        if settings["wait"]:
            # Older cores guess an interpreter for a silent host, and one that wakes up just then would fail its proof.
            node.reach()
        identity = verify_host(node, options)
    identity["id"] = identity["instance_id"]
    if not settings["pin"]:
        return {"changed": False, "node": identity}
    admitted = _pin(node, settings, identity)
    with pinned(node, admitted):
        _confirm(node, KnownHosts(admitted["known_hosts"]), identity["instance_id"])
    return admitted


def _pin(node: Node, settings: dict[str, Any], identity: dict[str, Any]) -> dict[str, Any]:
    if not identity["ssh_host_keys"]:
        raise GatehouseError(
            f"{identity['instance_id']} is verified, but has no public host key to pin in "
            f"{', '.join(settings['host_key_files'])}. Set node_enroll_host_key_files to where its sshd keeps them."
        )
    known_hosts = KnownHosts(settings["known_hosts"])
    entry = (identity["instance_id"], identity["ssh_host_keys"], node.name)
    if changed := not known_hosts.holds(*entry):
        if node.check_mode:
            known_hosts = _rehearsal()
        known_hosts.pin(*entry)
    pin = Pin(known_hosts, identity["instance_id"]).ssh_args(node.option("remote_user"))
    ssh_args = f"{pin} {(node.option('ssh_args') or '').removeprefix(pin).lstrip()}"
    return {"changed": changed, "node": identity, "known_hosts": str(known_hosts.path), "ssh_args": ssh_args}


def _confirm(node: Node, known_hosts: KnownHosts, instance_id: str) -> None:
    """Fail unless ssh heeds the pin, and a new login finds a pinned key at the host's address."""
    if faults := Pin(known_hosts, instance_id).faults(node.connection().ssh or {}):
        raise GatehouseError(
            f"The host's keys are pinned, but `ssh -G` shows that ssh would not insist on them: {', '.join(faults)}. "
            "Remove what sets that, such as -S, from the host's ssh arguments or from a wrapper around ssh."
        )
    # As a master, ssh uses none that is already there, and otherwise stays for the delivery.
    leading = ssh_options({"ControlMaster": "yes", **AUDIBLE})
    try:
        with reaching(), node.options(ssh_args=f"{leading} {node.option('ssh_args')}"):
            node.reach()
    except WrongKeyError:
        raise Refusal(
            "host_mismatch",
            f"Expected the ssh server to hold a host key that {instance_id} vouched for, but it has another. Either it "
            "passed on that instance's proof, or node_enroll_host_key_files does not name the keys that sshd uses.",
        ) from None


def _already_pinned(node: Node, settings: dict[str, Any]) -> bool:
    known_hosts = KnownHosts(settings["known_hosts"])
    instance_id = settings["instance_id"] or node.variable("instance_id") or known_hosts.instance_of(node.name)
    if not (instance_id and (ssh := node.connection().ssh)):
        return False
    files = [known_hosts, _rehearsal()] if node.check_mode else [known_hosts]
    instance_id = str(instance_id).strip()
    return trusts_by_ca(ssh, instance_id) or not all(Pin(file, instance_id).faults(ssh) for file in files)


def _rehearsal() -> KnownHosts:
    """Return the pins of check mode, which last as long as the run."""
    return KnownHosts(os.path.join(run_directory(), "known_hosts"))
