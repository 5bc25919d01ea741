# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The ssh options that accept one instance and nothing else, by its pins or by a CA, and the check that ssh obeys.

ssh keeps the first value that it is given, so these options must lead its command line.
"""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Callable, Mapping

from .._connection.control_path import control_path, socket_name
from .._connection.ssh import Keywords, quote, quote_path
from .._delivery import authority
from .._util.errors import GatehouseError
from .controller import configured
from .known_hosts import KnownHosts

# Each other way in which ssh can come to trust a key, turned off, with what `ssh -G` may then print.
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
    """Not every build of ssh knows every option, and one that lacks a feature needs no protection from it."""
    return shlex.join(word for pair in {"IgnoreUnknown": "*", **options}.items() for word in ("-o", "=".join(pair)))


def check_mitogen(checks_host_keys: Callable[[], bool]) -> None:
    if "ansible_mitogen.connection" in sys.modules and not checks_host_keys():
        raise GatehouseError(
            "With host key checking off, Mitogen puts its own options before a pin, and accepts any key. "
            "Set ansible_ssh_host_key_checking to true for this host."
        )


class Trust:
    """ssh takes only what `file` says of `alias`. `basis` is all that decides which keys those are."""

    def __init__(self, file: str, alias: str, *basis: object) -> None:
        self._file, self._alias = file, alias
        # A shared connection is not checked again, so only those that were checked against these keys share one.
        self._socket = socket_name(*basis)

    def ssh_args(self, user: str | None) -> str:
        return ssh_options(
            {
                **{option: str(values[0]) for option, values in STRICT.items()},
                "UserKnownHostsFile": quote_path(self._file),
                "HostKeyAlias": quote(self._alias),
                "ControlPath": control_path(configured("control_path_dir"), self._socket, user),
            }
        )

    def faults(self, ssh: Keywords) -> list[str]:
        """Return the options for which `ssh -G` arrives at anything else."""
        allowed = {**STRICT, "UserKnownHostsFile": (self._file,), "HostKeyAlias": (self._alias,)}
        found = {option: next(iter(ssh.get(option.lower(), [])), None) for option in (*allowed, "ControlPath")}
        wrong = [option for option, values in allowed.items() if found[option] not in values]
        if found["ControlPath"] and not os.path.basename(found["ControlPath"]).startswith(self._socket):
            wrong.append("ControlPath")
        return [f"{option} {found[option] or 'unset'}" for option in wrong]


class Pin(Trust):
    def __init__(self, known_hosts: KnownHosts, instance_id: str) -> None:
        file = str(known_hosts.path)
        super().__init__(file, instance_id, file, instance_id, sorted(known_hosts.keys(instance_id)))


class Certified(Trust):
    """`file` is from `authority.known_hosts_file`. The alias is the principal that a certificate must name."""

    def __init__(self, file: str, principal: str) -> None:
        super().__init__(file, principal, os.path.basename(file), principal)


def trusts_by_ca(ssh: Keywords, instance_id: str) -> bool:
    """Tell whether ssh insists on a certificate of that instance, as pinned_ssh_args has it do with host_ca."""
    file, alias = (next(iter(ssh.get(option, [])), "") for option in ("userknownhostsfile", "hostkeyalias"))
    is_ours = authority.is_known_hosts_file(file) and alias.startswith(f"{instance_id}.")
    return is_ours and not Certified(file, alias).faults(ssh)
