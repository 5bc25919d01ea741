# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""A chain of hops as one ssh argument.

ProxyJump cannot give a hop its own key, so this nests one ProxyCommand in another. On its way to the innermost ssh,
text passes Ansible's word splitting once, and then ssh's `%` tokens and a shell at every level.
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
from .ssh import SshTarget, obstacle, plain_address

# Addresses, users and paths stay text whoever supplies them. These choose the route, or what the controller runs.
COMMANDING_VARIABLES = frozenset(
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
"""Makes `jump_arguments` empty, so that a hop whose own variables call it yields just its other arguments."""


def other_hosts(templar: Any, variables: dict[str, Any]) -> Hosts:
    """The keyword `connection` says where the task itself runs, not how the hosts that it names are reached."""
    hosts = Hosts(templar, variables, guarded=COMMANDING_VARIABLES)
    hosts.keywords.pop("connection", None)
    return hosts


def jump_arguments(hosts: Hosts, host: HostSettings) -> str:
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
    """Return the ProxyCommand for each ssh hop and then for the host: nothing, if ssh cannot express the chain."""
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
            problem = obstacle(hop, "Name an ssh host in mitogen_via")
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
    """Given a folder for `sockets`, each hop's login is shared."""
    command = ""
    for hop in hops:
        inner = ["-o", _double_quoted(f"ProxyCommand={command}")] if command else []
        if command and not names_a_socket([*hop.leading, *hop.trailing]):
            inner += ["-S", "none"]  # A ControlPath in the user's ssh configuration knows nothing of the route.
        options = map(shlex.quote, [*hop.as_text(), *_NO_PASSWORD])
        words = " ".join([shlex.quote(hop.executable), *inner, *options]).replace("%", "%%")
        address = plain_address(hop.name, hop.address).replace("%", "%%")
        command = f"{words} -W '[%h]:%p' {address}"
        if sharer := shared_login(hop, command, sockets):
            command = f"{shlex.join(sharer).replace('%', '%%')} {command}"
        if len(command) > MAX_LENGTH:
            raise GatehouseError(
                f"The ProxyCommand through {hop.name!r} is longer than an argument may be. "
                "Shorten the chain or its hops' ssh arguments, or use the lookup ssh_config."
            )
    return command


def _double_quoted(text: str) -> str:
    """Nested in itself this doubles at each level, where `shlex.quote` triples."""
    return '"' + re.sub(r'["$\\`]', r"\\\g<0>", text) + '"'
