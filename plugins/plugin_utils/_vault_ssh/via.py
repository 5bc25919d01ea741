# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Builds the ssh command with which the broker logs in to the `via` host, through which it reaches Vault.

That host's connection settings may use Vault themselves, by way of a further host. So this can recurse, and has to
notice a cycle.
"""

from __future__ import annotations

import shlex
from typing import Any

from .._ansible.reentrancy import ReentrancyGuard
from .._connection.jump import proxy_arguments, routing, ssh_hops
from .._connection.resolve.hosts import Hosts
from .._connection.ssh import SshTarget, why_ssh_cannot_reach
from .._util.errors import GatehouseError

# The hosts whose connections are being resolved, outermost first.
_resolving = ReentrancyGuard()
# A cycle's error is kept here too. On its way out Ansible wraps it, or hides it if it comes from a password.
_cycle_errors: list[GatehouseError] = []


def ssh_command(hosts: Hosts, name: str) -> dict[str, Any]:
    """Return the program, options, address and password with which Ansible itself would log in to that host."""
    if name in _resolving:
        cycle = " -> Vault -> ".join([*_resolving[_resolving.index(name) :], name])
        _cycle_errors.append(
            GatehouseError(
                f"The connection to {name} needs Vault, which is reached through that very host: {cycle}. Give "
                f"{name} an empty ansible_hashi_vault_via if Vault can be reached without it, or else a key of its own."
            )
        )
        raise _cycle_errors[0]
    try:
        with _resolving.during(name):
            return _resolve(hosts, name)
    except GatehouseError as error:
        if _cycle_errors:
            raise _cycle_errors[0] from None
        raise GatehouseError(f"Vault cannot be reached via {name}: {error}") from None
    finally:
        if not _resolving:
            _cycle_errors.clear()


def _resolve(hosts: Hosts, name: str) -> dict[str, Any]:
    """Return the parts of the ssh command that reaches this host, through its jump hosts if it has any."""
    host = hosts.target(name, as_hop=True)
    if problem := why_ssh_cannot_reach(host, "Name an ssh host, since only ssh can carry a connection"):
        raise GatehouseError(f"that host {problem}, or leave via empty.")
    with routing():
        hops = ssh_hops(hosts, host)
        target = SshTarget.of(host)
        password = host.secret("password", reveal=True).value
    route = shlex.split(proxy_arguments(hops)) if hops else []
    never_prompt = [] if password else ["-o", "BatchMode=yes"]
    return {
        "name": name,
        "executable": target.executable,
        "options": [*route, *target.as_ansible_passes(), *never_prompt],
        "address": target.address,
        "password": password or "",
    }
