# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Turns a chain of jump hosts into one ssh argument.

ProxyJump cannot give a hop its own key, so we nest one ProxyCommand in another. Text is therefore quoted several times:
once for Ansible's word splitting, and at every level for ssh's `%` tokens and for a shell.
"""

from __future__ import annotations

import contextlib
import re
import shlex
from typing import Any

from .._ansible.reentrancy import ReentrancyGuard
from .._util.errors import GatehouseError
from . import spec
from .control_path import names_a_socket, shared_login, socket_arguments
from .resolve.chain import chain
from .resolve.hosts import Hosts
from .resolve.settings import HostSettings
from .ssh import SshTarget, plain_address, why_ssh_cannot_reach

# No fact may set these, because they choose the route or what the controller runs. Other values are only quoted.
GUARDED_VARIABLES = frozenset(
    {
        "mitogen_via",
        "ansible_ssh_executable",
        "ansible_ssh_args",
        "ansible_ssh_common_args",
        "ansible_ssh_extra_args",
        "ansible_host_key_checking",
        "ansible_ssh_host_key_checking",
    }
)
MAX_LENGTH = 120_000
# A hop's ssh inherits the SSH_ASKPASS that answers with the target's password.
_NO_PASSWORD = ("-o", "PasswordAuthentication=no", "-o", "KbdInteractiveAuthentication=no")

_routing = ReentrancyGuard()
routing = _routing.during
"""Within this block `jump_arguments` is empty. A hop whose own variables call it then yields its other arguments."""


def other_hosts(templar: Any, variables: dict[str, Any]) -> Hosts:
    """Return the inventory as the ssh lookups see it.

    They ignore the task's keyword `connection`, which says where the task runs and not how other hosts are reached.
    """
    hosts = Hosts(templar, variables, guarded=GUARDED_VARIABLES)
    hosts.keywords.pop("connection", None)
    return hosts


def jump_arguments(hosts: Hosts, host: HostSettings) -> str:
    """Return the value of the lookup ssh_jump_args. It is empty for a direct host, and under Mitogen."""
    if _routing or hosts.are_reached_by_mitogen():
        return ""
    with routing():
        hops = ssh_hops(hosts, host)
        if not hops:
            return ""
        plain_address(host.name, spec.address(host).value)
        # The host's own arguments are only searched here, so they may read facts as they may without this lookup.
        caller = hosts.unguarded().caller()
        command = _proxy_command(hops, caller.option("control_path_dir").value)
        return _as_arguments(command) + socket_arguments(caller, proxy_arguments(hops))


def proxy_commands(hosts: Hosts, host: HostSettings) -> list[str]:
    """Return the ProxyCommand of each ssh hop and then of the host, or nothing if ssh cannot express the chain."""
    with routing(), contextlib.suppress(GatehouseError):
        hops = ssh_hops(hosts, host)
        return [_proxy_command(hops[:count], host.option("control_path_dir").value) for count in range(len(hops) + 1)]
    return []


def ssh_hops(hosts: Hosts, host: HostSettings) -> list[SshTarget]:
    """Return the hops that ssh has to cross, from the controller outward."""
    targets = []
    for hop in chain(hosts, host):
        if spec.become(hop, spec.login_user(hop).value).value:
            problem = f"becomes {hop.option('become_user', of='become').value!r}. Remove the user from mitogen_via"
        elif hop.transport.value == "local":
            continue
        else:
            problem = why_ssh_cannot_reach(hop, "Name an ssh host in mitogen_via")
        if problem:
            raise GatehouseError(
                f"ssh cannot express the hop {hop.name!r} on the way to {host.name!r}, because it {problem}, "
                "or run the play with Mitogen's strategy."
            )
        targets.append(SshTarget.of(hop))
    return targets


def proxy_arguments(hops: list[SshTarget]) -> str:
    """Return the arguments that cross the hops and leave no master connection behind."""
    return _as_arguments(_proxy_command([hop._replace(leading=("-oControlMaster=no", *hop.leading)) for hop in hops]))


def _as_arguments(command: str) -> str:
    return "-o " + shlex.quote(f"ProxyCommand={command}")


def _proxy_command(hops: list[SshTarget], sockets: str | None = None) -> str:
    """Return the nested ProxyCommand that crosses the hops. With a folder for `sockets`, their logins are shared."""
    command = ""
    for hop in hops:
        inner = ["-o", _double_quoted(f"ProxyCommand={command}")] if command else []
        if command and not names_a_socket([*hop.leading, *hop.trailing]):
            inner += ["-S", "none"]  # A ControlPath in the user's ssh configuration knows nothing of the route.
        options = map(shlex.quote, [*hop.as_text(), *_NO_PASSWORD])
        words = " ".join([shlex.quote(hop.executable), *inner, *options]).replace("%", "%%")
        address = plain_address(hop.name, hop.address).replace("%", "%%")
        command = f"{words} -W '[%h]:%p' {address}"
        if wrapper := shared_login(hop, command, sockets):
            command = f"{shlex.join(wrapper).replace('%', '%%')} {command}"
        if len(command) > MAX_LENGTH:
            raise GatehouseError(
                f"The ProxyCommand through {hop.name!r} is longer than an argument may be. "
                "Shorten the chain or its hops' ssh arguments, or use the lookup ssh_config."
            )
    return command


def _double_quoted(text: str) -> str:
    """Quote text for a shell. Nested in itself, this doubles in length at each level, where `shlex.quote` triples."""
    return '"' + re.sub(r'["$\\`]', r"\\\g<0>", text) + '"'
