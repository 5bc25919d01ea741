# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Decides what the lookup pinned_ssh_args trusts for a host: its pin, its record, or a host CA.

A host that must not be reached still gets valid arguments, which accept no key. An error would also fail the role's own
task, and every task that does not connect.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from ansible.module_utils.parsing.convert_bool import boolean
from ansible.utils.display import Display

from .._ansible.fact_guard.guard import Facts, read_variable
from .._ansible.internals.versions import current_task, native
from .._ansible.options import Options
from .._ansible.reentrancy import ReentrancyGuard
from .._connection import spec
from .._connection.resolve.hosts import Hosts
from .._delivery import authority
from .._util.errors import GatehouseError
from . import withdrawal
from .known_hosts import KnownHosts
from .pinning import Certified, Pin, Trust, configured

if TYPE_CHECKING:
    from .._registry.record import Record

# These stand in for the ID of a host that must not be reached. ssh then says "No host key is known for ...".
NOT_ENROLLED = "a-host-that-node_enroll-has-not-enrolled"
WITHDRAWN = "a-node-that-was-withdrawn"
UNREADABLE = "a-node-whose-record-could-not-be-read-from-vault"
HOST_KEY_CHECKING = ("ansible_ssh_host_key_checking", "ansible_host_key_checking")

_reading_record = ReentrancyGuard()


def registry_folder(value: object) -> str | None:
    """Return the folder that a `registry` setting names, or None if it is unset or false."""
    if value is None or str(value).strip().lower() in ("false", "no"):
        return None
    if not isinstance(value, str) or not value.strip():
        raise GatehouseError(
            f"The registry is {value!r}. Give a folder in KV version 2, such as secret/nodes, or false for none."
        )
    return value.strip()


class SshArgs:
    """Builds the ssh arguments of the host that the running task connects to, which may be its delegate."""

    def __init__(self, lookup: str, templar: Any, variables: dict[str, Any], keywords: Mapping[str, Any]) -> None:
        self._lookup, self._templar, self._variables, self._keywords = lookup, templar, variables, keywords
        task = current_task()
        is_delegated = task and task.delegate_to
        self._host = (
            Hosts(templar, variables).caller().name if is_delegated else str(variables.get("inventory_hostname"))
        )
        self._host_variables = {**variables, "inventory_hostname": self._host}

    def build(self, find_file: Callable[[str], str]) -> str:
        """Return the options that enforce the trust, followed by the `ssh_args` of Ansible's configuration."""
        self._check_mitogen()
        return f"{self._trust(find_file).ssh_args(self._login_user())} {configured('ssh_args') or ''}"

    def _trust(self, find_file: Callable[[str], str]) -> Trust:
        """Return what ssh is to accept: the node's pin, a certificate of the host CA, or no key at all."""
        host_ca = self._text("host_ca")
        if not host_ca and self._keywords.get("domain"):
            raise GatehouseError("pinned_ssh_args has a domain, but no host_ca. Give the CA's public key, or its file.")
        domain = self._domain() if host_ca else ""
        ca_keys = authority.read_keys(host_ca, find_file) if host_ca else []

        node_id = self._named_id()
        revoked: tuple[str, ...] = ()
        if folder := registry_folder(self._option("registry")):
            try:
                record = self._read_record(folder, node_id)
            except GatehouseError as error:
                Display().warning(f"pinned_ssh_args cannot read the registry, so the host is unreachable. {error}")
                return _nobody(UNREADABLE)
            if not record or record.state != "enrolled":
                return _nobody(WITHDRAWN if record else NOT_ENROLLED)
            node_id, pins = record.id, KnownHosts.temporary(record.id, record.trusted_keys)
            revoked = record.revoked_host_keys
        else:
            pins = KnownHosts(self._text("known_hosts"))
            node_id = node_id or pins.instance_of(self._host) or (self._host if self._is_plain() else NOT_ENROLLED)
            if withdrawal.is_cut_off(node_id):
                return _nobody(WITHDRAWN)
        if host_ca:
            return Certified(authority.known_hosts_file(ca_keys, revoked), authority.principal(node_id, domain))
        return Pin(pins, node_id)

    def _named_id(self) -> str | None:
        """Return the ID that the lookup's keyword or the host's variables give."""
        names: tuple[str, ...] = withdrawal.INSTANCE_VARIABLES
        if self._is_plain():
            names = ("node_enroll_id",)
        elif self._variable("node_enroll_attestor") is None:  # The play may give it to the role alone.
            names = (*names, "node_enroll_id")
        found = self._keyword("instance_id") or next(filter(None, map(self._variable, names)), None)
        return str(found).strip() if found else None

    def _is_plain(self) -> bool:
        """Tell whether the host's attestor takes the ID from the inventory."""
        return self._variable("node_enroll_attestor") not in (None, "aws")

    def _read_record(self, folder: str, node_id: str | None) -> Record | None:
        """Return the host's record. Vault is asked once in a run, unless the run has withdrawn the node."""
        # A worker that needs no registry should not pay for these imports.
        from .._registry.record import ID
        from .registry import open_registry

        if _reading_record:
            raise GatehouseError(
                f"The way to Vault leads through {self._host}, so its host key cannot come from Vault. "
                "Give that host pinned_ssh_args with registry=false."
            )
        registry = open_registry(folder, lambda lookup: Options(lookup, self._templar, self._host_variables, {}))

        def read(node_id: str) -> Record | None:
            return registry.read(node_id, cached=not withdrawal.is_cut_off(node_id))

        with _reading_record.during():
            if node_id or self._is_plain():
                return read(node_id or self._host)
            if ID.fullmatch(self._host) and (record := read(self._host)):
                return record
            # This may be an EC2 host that has no instance_id, and was matched by its address.
            node_id = registry.id_of_host(self._host)
            return read(node_id) if node_id else None

    def _domain(self) -> str:
        if domain := self._text("domain"):
            return domain
        certificate = self._variable("node_enroll_host_certificate")
        if isinstance(certificate, dict) and certificate.get("domain"):
            return str(certificate["domain"])
        raise GatehouseError("host_ca needs the domain of the host certificates. Give domain, or node_enroll_domain.")

    def _check_mitogen(self) -> None:
        if "ansible_mitogen.connection" not in sys.modules:
            return
        settings = [*map(self._variable, HOST_KEY_CHECKING), configured("host_key_checking")]
        if not boolean(next(setting for setting in settings if setting is not None), strict=False):
            raise GatehouseError(
                "With host key checking off, Mitogen puts its own options before a pin, and accepts any key. "
                "Set ansible_ssh_host_key_checking to true for this host."
            )

    def _login_user(self) -> str | None:
        """Return the user as whom Ansible logs in to the host, if the play names one."""
        with contextlib.suppress(GatehouseError):  # Ansible reports a broken variable when it needs it.
            user: str | None = spec.login_user(Hosts(self._templar, self._variables).caller()).value
            return user
        return None

    def _text(self, name: str) -> str:
        return str(self._keyword(name) or self._variable(f"node_enroll_{name}") or "").strip()

    def _option(self, name: str) -> Any:
        given = self._keyword(name)
        return self._variable(f"node_enroll_{name}") if given is None else given

    def _keyword(self, name: str) -> Any:
        """Return one of the lookup's keywords, which must not come from a fact."""
        given = native(self._keywords.get(name))
        if given is not None:
            Facts(self._variables).check_keyword(self._lookup, (name,), given)
        return given

    def _variable(self, name: str) -> Any:
        return read_variable(self._templar, self._host_variables, name)


def _nobody(alias: str) -> Trust:
    """Return a trust that accepts no key, and shares no connection with one that does."""
    return Pin(KnownHosts.temporary(alias, ()), alias)
