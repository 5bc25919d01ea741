# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Builds the ssh options with which a host's connection logs in with a certificate from Vault.

The lookup is evaluated as part of a host's ssh arguments, and it also has to read those arguments: they may name the
user, or forward an agent. So while it reads them, a nested call of the lookup returns a placeholder.
"""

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

# ssh accepts this option, and it has no effect.
PLACEHOLDER = "-oSendEnv=-vault_ssh_args"
CONCERNS_AN_AGENT = re.compile(r"(?i:forwardagent|identityagent)|^-\w*A")
_reading_arguments = ReentrancyGuard()


def ssh_arguments(lookup: VaultLookup, role: str, variables: dict[str, Any], given: dict[str, Any]) -> str:
    """Have a key signed for the calling host, and return the ssh options that use the certificate."""
    if _reading_arguments:
        return PLACEHOLDER
    hosts = Hosts(lookup._templar, variables)
    host = hosts.caller()
    user = spec.login_user(host).value
    is_ssh = host.transport.value == "ssh"
    if not (is_ssh or user or given.get("principals")):
        # Ansible evaluates the ssh arguments of the group `all` for localhost too.
        return ""

    # A hop's own variables lack those of the play, which is where Vault's settings may be.
    item = lookup.resolve(hosts.target(host.name).variables if host.is_hop else variables, given)
    uses_our_agent = not item["options"].get("public_key")
    if uses_our_agent and not broker.is_enabled():
        raise GatehouseError(
            "vault_ssh_args keeps its key in the broker, and GATEHOUSE_BROKER turns that off. Unset it, or have your "
            "own key signed with public_key."
        )
    arguments = _host_arguments(lookup._templar, host) if is_ssh else {}
    words = [word for each in arguments.values() for word in each]
    principals = item["options"].get("principals") or [user or _ssh_settings(host, words)["user"][0]]
    request = with_options(
        item, role=role, principals=principals, extensions=_needed_extensions(host), folder=broker.run_directory()
    )
    [signed] = lookup.perform([request])

    options = _login_options(signed)
    if uses_our_agent:
        # The flag overrides any option, but scp and sftp do not know it. They never get ssh_extra_args.
        options += ["-a"] if PLACEHOLDER in arguments.get("ssh_extra_args", ()) else ["-o", "ForwardAgent=no"]
        if PLACEHOLDER in words and any(CONCERNS_AN_AGENT.search(word) for word in words):
            _check_agent(host, _in_place_of_placeholder(options, words), signed["agent"])
    return shlex.join(options)


def _needed_extensions(host: HostSettings) -> list[str]:
    """Return the certificate extensions without which the host's connection would fail."""
    if host.is_hop:
        return ["permit-port-forwarding"]
    needs_terminal = host.option("use_tty").value and not host.option("pipelining").value
    return ["permit-pty"] if needs_terminal else []


def _login_options(signed: dict[str, Any]) -> list[str]:
    """Return the options that point ssh at the certificate and its key."""
    paths = {
        "CertificateFile": signed["certificate"],
        "IdentityFile": signed["identity"],
        "IdentityAgent": signed["agent"],
    }
    return [word for name, path in paths.items() if path for word in ("-o", f"{name}={ssh.quote_path(path)}")]


def _host_arguments(templar: Any, host: HostSettings) -> dict[str, list[str]]:
    """Return the words of each of the host's ssh arguments, such as ssh_common_args, with the placeholder for ours."""
    found = {}
    try:
        with _reading_arguments.during(), routing():
            for option in spec.SSH_ARGUMENTS:
                written = host.variables.get(f"ansible_{option}")
                text = host.option(option).value if written is None else evaluate(templar, written, host.variables)
                found[option] = shlex.split(str(text or ""))
    except (AnsibleError, ValueError):
        # Ansible reports that mistake itself, before it connects.
        return {}
    return found


def _in_place_of_placeholder(options: list[str], words: list[str]) -> list[str]:
    return [each for word in words for each in (options if word == PLACEHOLDER else [word])]


def _ssh_settings(host: HostSettings, words: list[str]) -> ssh.Keywords:
    """Return what `ssh -G` makes of these arguments and of the user's ssh configuration."""
    return ssh.evaluate(host.option("ssh_executable").value or "ssh", words, spec.address(host).value)


def _check_agent(host: HostSettings, words: list[str], agent: str) -> None:
    """Fail if, with these arguments, ssh would use another agent than the run's, or would forward the run's."""
    settings = _ssh_settings(host, words)
    if settings["identityagent"] != [agent]:
        raise GatehouseError(
            f"An IdentityAgent in the ssh arguments of {host.name} comes before that of vault_ssh_args, so ssh would "
            "not find the run's key. Remove it."
        )
    if settings["forwardagent"] in (["yes"], ["$SSH_AUTH_SOCK"]):
        raise GatehouseError(
            f"The ssh arguments of {host.name} forward an agent, which would lend that host the run's key. Remove "
            "ForwardAgent and -A, or put vault_ssh_args at the end of ansible_ssh_extra_args, where it overrides them."
        )
