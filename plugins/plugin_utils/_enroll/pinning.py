# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Builds the ssh options that accept one node and no other, and checks that ssh obeys them.

ssh keeps the first value that it gets for an option, so these options must lead its command line.
"""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping
from typing import Any

from ansible import constants as C
from ansible.plugins.loader import connection_loader

from .._connection.control_path import control_path, socket_name
from .._connection.ssh import Keywords, quote, quote_path
from .._delivery import authority
from .known_hosts import KnownHosts

# These options turn off every other way in which ssh can come to trust a key.
# Each has the value to pass, followed by what else `ssh -G` may print for it. None means that it prints no line.
STRICT = {
    "StrictHostKeyChecking": ("yes", "true"),
    "GlobalKnownHostsFile": ("/dev/null",),
    "KnownHostsCommand": ("none", None),
    "VerifyHostKeyDNS": ("no", "false"),
    "NoHostAuthenticationForLocalhost": ("no",),
    "GSSAPIKeyExchange": ("no", None),
    "UpdateHostKeys": ("no", "false"),
    "CheckHostIP": ("no",),
}


def ssh_options(options: Mapping[str, str]) -> str:
    """Return options as `-o` arguments. A build of ssh may ignore those for features that it lacks."""
    return shlex.join(word for pair in {"IgnoreUnknown": "*", **options}.items() for word in ("-o", "=".join(pair)))


def only_from(file: str, alias: str) -> dict[str, str]:
    """Return the options with which ssh trusts only what one known_hosts file says about one name."""
    strict = {option: str(values[0]) for option, values in STRICT.items()}
    return {**strict, "UserKnownHostsFile": quote_path(file), "HostKeyAlias": quote(alias)}


def configured(option: str) -> Any:
    """Return an option of Ansible's ssh plugin from the controller's configuration, without any host's variables."""
    plugin = connection_loader.get("ssh", class_only=True)
    return C.config.get_config_value(option, plugin_type="connection", plugin_name=plugin._load_name)


class Trust:
    """Makes ssh accept only the keys that a known_hosts `file` lists for `alias`.

    ssh does not check the host key again when it reuses a shared connection. So the ControlPath is named after
    `basis`, which must hold everything that decides which keys are accepted.
    """

    def __init__(self, file: str, alias: str, *basis: object) -> None:
        self._file, self._alias = file, alias
        self._socket = socket_name(*basis)

    def ssh_args(self, user: str | None) -> str:
        """Return the arguments that must lead `ansible_ssh_args`."""
        socket = control_path(configured("control_path_dir"), self._socket, user)
        return ssh_options({**only_from(self._file, self._alias), "ControlPath": socket})

    def faults(self, ssh: Keywords) -> list[str]:
        """Return the options that have another value than ours in the output of `ssh -G`, each with that value."""
        allowed = {**STRICT, "UserKnownHostsFile": (self._file,), "HostKeyAlias": (self._alias,)}
        found = {option: _value(ssh, option) for option in (*allowed, "ControlPath")}
        wrong = [option for option, values in allowed.items() if found[option] not in values]
        if found["ControlPath"] and not os.path.basename(found["ControlPath"]).startswith(self._socket):
            wrong.append("ControlPath")
        return [f"{option} {found[option] or 'unset'}" for option in wrong]


class Pin(Trust):
    """Accepts a node by its keys in a file of pins. Files that pin the same keys share their connections."""

    def __init__(self, known_hosts: KnownHosts, node_id: str) -> None:
        super().__init__(str(known_hosts.path), node_id, node_id, sorted(known_hosts.keys(node_id)))


class Certified(Trust):
    """Accepts a node by a host certificate for `principal`. `file` comes from `authority.known_hosts_file`."""

    def __init__(self, file: str, principal: str) -> None:
        super().__init__(file, principal, os.path.basename(file), principal)


def is_pinned(ssh: Keywords, node_id: str, known_hosts: KnownHosts) -> bool:
    """Tell from the output of `ssh -G` whether ssh accepts only that node, as the role or pinned_ssh_args set it up."""
    file, alias = _value(ssh, "UserKnownHostsFile") or "", _value(ssh, "HostKeyAlias") or ""
    if authority.is_known_hosts_file(file):
        return alias.startswith(f"{node_id}.") and not Certified(file, alias).faults(ssh)
    if file and KnownHosts(file).is_temporary:
        known_hosts = KnownHosts(file)
    return not Pin(known_hosts, node_id).faults(ssh)


def _value(ssh: Keywords, option: str) -> str | None:
    return next(iter(ssh.get(option.lower(), [])), None)
