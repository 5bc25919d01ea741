# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The ssh options with which a host's connection uses a certificate from Vault."""

from __future__ import annotations

import re
import shlex
from typing import Any

from ansible.errors import AnsibleError

from .._ansible import broker
from .._ansible.internals.versions import evaluate
from .._ansible.reentrancy import ReentrancyGuard
from .._connection import spec, ssh
from .._connection.jump import routing
from .._connection.resolve.hosts import Hosts
from .._connection.resolve.settings import HostSettings
from .._util.errors import GatehouseError
from .._vault.worker.lookup import VaultLookup
from .._vault.worker.request import with_options

# While a host's other arguments are read, ours are this, which ssh takes and which changes nothing.
MARK = "-oSendEnv=-vault_ssh_args"
CONCERNS_AN_AGENT = re.compile(r"(?i:forwardagent|identityagent)|^-\w*A")
_marking = ReentrancyGuard()


def ssh_arguments(lookup: VaultLookup, role: str, variables: dict[str, Any], given: dict[str, Any]) -> str:
    if _marking:
        return MARK
    hosts = Hosts(lookup._templar, variables)
    host = hosts.caller()
    user, is_ssh = spec.login_user(host).value, host.transport.value == "ssh"
    if not (is_ssh or user or given.get("principals")):
        return ""  # Ansible evaluates the ssh arguments of the group `all` for localhost too.

    # A hop has no variables of the play, which may be where Vault's settings are.
    item = lookup.resolve(hosts.target(host.name).variables if host.is_hop else variables, given)
    own_agent = not item["options"].get("public_key")
    if own_agent and not broker.is_enabled():
        raise GatehouseError(
            "vault_ssh_args keeps its key in the broker, and GATEHOUSE_BROKER turns that off. Unset it, or have your "
            "own key signed with public_key."
        )
    others = _arguments(lookup._templar, host) if is_ssh else {}
    words = [word for each in others.values() for word in each]
    principals = item["options"].get("principals") or [user or _keywords(host, words)["user"][0]]
    wanted = with_options(
        item, role=role, principals=principals, extensions=_needed(host), folder=broker.run_directory()
    )
    [found] = lookup.perform([wanted])

    files = {
        "CertificateFile": found["certificate"],
        "IdentityFile": found["identity"],
        "IdentityAgent": found["agent"],
    }
    ours = [word for name, path in files.items() if path for word in ("-o", f"{name}={ssh.quote_path(path)}")]
    if own_agent:
        # The flag beats any option, but scp and sftp do not know it.
        ours += ["-a"] if MARK in others.get("ssh_extra_args", ()) else ["-o", "ForwardAgent=no"]
        if any(map(CONCERNS_AN_AGENT.search, words)):
            _check_agent(host, [each for word in words for each in (ours if word == MARK else [word])], found["agent"])
    return shlex.join(ours)


def _needed(host: HostSettings) -> list[str]:
    if host.is_hop:
        return ["permit-port-forwarding"]
    return ["permit-pty"] if host.option("use_tty").value and not host.option("pipelining").value else []


def _arguments(templar: Any, host: HostSettings) -> dict[str, list[str]]:
    """Return the words of each of the host's ssh arguments."""
    found = {}
    try:
        with _marking.during(), routing():
            for option in spec.SSH_ARGUMENTS:
                written = host.variables.get(f"ansible_{option}")
                text = host.option(option).value if written is None else evaluate(templar, written, host.variables)
                found[option] = shlex.split(str(text or ""))
    except (AnsibleError, ValueError):
        return {}  # Ansible reports it before it connects.
    return found


def _keywords(host: HostSettings, words: list[str]) -> ssh.Keywords:
    return ssh.evaluate(host.option("ssh_executable").value or "ssh", words, spec.address(host).value)


def _check_agent(host: HostSettings, words: list[str], agent: str) -> None:
    if f"IdentityAgent={ssh.quote_path(agent)}" not in words:
        return  # The lookup is not among this host's arguments.
    keywords = _keywords(host, words)
    if keywords["identityagent"] != [agent]:
        raise GatehouseError(
            f"An IdentityAgent in the ssh arguments of {host.name} comes before that of vault_ssh_args, so ssh would "
            "not find the run's key. Remove it."
        )
    if keywords["forwardagent"] in (["yes"], ["$SSH_AUTH_SOCK"]):
        raise GatehouseError(
            f"The ssh arguments of {host.name} forward an agent, which would lend that host the run's key. Remove "
            "ForwardAgent and -A, or put vault_ssh_args at the end of ansible_ssh_extra_args, where it overrides them."
        )
