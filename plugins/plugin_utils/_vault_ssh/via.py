# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""How the broker logs in to the host through which Vault is reached: as Ansible itself would."""

from __future__ import annotations

import shlex
from typing import Any

from .._ansible.reentrancy import ReentrancyGuard
from .._connection.jump import proxy_arguments, routing, ssh_hops
from .._connection.resolve.hosts import Hosts
from .._connection.ssh import SshTarget, obstacle
from .._util.errors import GatehouseError

# The hosts whose connections are being resolved, each for the sake of the one before it.
_trail = ReentrancyGuard()
# Ansible wraps a template's error, and a password's is not shown at all.
_circles: list[GatehouseError] = []


def ssh_command(hosts: Hosts, name: str) -> dict[str, Any]:
    if name in _trail:
        circle = " -> Vault -> ".join([*_trail[_trail.index(name) :], name])
        _circles.append(
            GatehouseError(
                f"The connection to {name} needs Vault, which is reached through that very host: {circle}. Give "
                f"{name} an empty ansible_hashi_vault_via if Vault can be reached without it, or else a key of its own."
            )
        )
        raise _circles[0]
    try:
        with _trail.during(name):
            return _resolve(hosts, name)
    except GatehouseError as error:
        raise _circles[0] if _circles else GatehouseError(f"Vault cannot be reached via {name}: {error}") from None
    finally:
        if not _trail:
            _circles.clear()


def _resolve(hosts: Hosts, name: str) -> dict[str, Any]:
    host = hosts.target(name, as_hop=True)
    if problem := obstacle(host, "Name an ssh host, since only ssh can carry a connection"):
        raise GatehouseError(f"that host {problem}, or leave via empty.")
    with routing():
        hops, target = ssh_hops(hosts, host), SshTarget.of(host)
        password = host.secret("password", reveal=True).value
    route = shlex.split(proxy_arguments(hops)) if hops else []
    return {
        "name": name,
        "executable": target.executable,
        "options": [*route, *target.as_ansible_passes(), *([] if password else ["-o", "BatchMode=yes"])],
        "address": target.address,
        "password": password or "",
    }
