# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Asks Vault's PKI engine, through the broker, for what the delivery of a TLS certificate needs."""

from __future__ import annotations

import enum
import functools
from collections.abc import Mapping
from typing import Any

from .._util.errors import GatehouseError
from .._vault.worker.request import Ask
from .certificate import Certificate, Request
from .names import Names


class Status(enum.Enum):
    """Says what Vault knows of a certificate."""

    VALID = enum.auto()
    REVOKED = enum.auto()
    NOT_STORED = enum.auto()
    """Either the PKI role has `no_store`, or the certificate is from another CA."""
    FORGED = enum.auto()
    """Vault has another certificate under that serial number."""


class Pki:
    """Makes the calls for one PKI role. `options` has its `mount` and `role`, and the `ttl` to ask for."""

    def __init__(self, vault: Ask, options: Mapping[str, Any]) -> None:
        self._vault = vault
        self._mount, self._role, self._ttl = options["mount"], options["role"], options["ttl"]

    @functools.cached_property
    def role(self) -> Mapping[str, Any]:
        """The role's `key_type`, `key_bits` and `issuer_ref`. It is empty if the token may not read the role."""
        return self._vault("pki_role", {"mount": self._mount, "role": self._role})

    def issuer(self) -> str:
        """Return the certificate of the role's issuer, or of the default issuer if the role cannot be read."""
        options = {"mount": self._mount, "issuer_ref": self.role.get("issuer_ref", "default")}
        return str(self._vault("pki_issuer", options)["certificate"])

    def status(self, certificate: Certificate) -> Status:
        """Look the certificate up by its serial number, and compare it with the one that Vault has."""
        stored = self._vault("pki_certificate", {"mount": self._mount, "serial_number": certificate.serial_number})
        if not stored["certificate"]:
            return Status.NOT_STORED
        if not certificate.is_same_as(stored["certificate"]):
            return Status.FORGED
        return Status.REVOKED if stored["revoked"] else Status.VALID

    def sign(self, request: Request, names: Names) -> tuple[Certificate, str]:
        """Return a new certificate, and the certificate of its issuer."""
        options = {
            "mount": self._mount,
            "role": self._role,
            "ttl": self._ttl,
            "csr": request.pem,
            "common_name": names.common,
            "alternative_names": list(names.alternative),
        }
        chain = self._vault("pki_sign", options)["chain"]
        certificate = Certificate.parse("\n".join([*chain, ""]))
        if not certificate:
            raise GatehouseError(
                f"Vault signed a certificate for {names.common} that cannot be parsed. "
                f"Check what the PKI role '{self._role}' adds to its subject and extensions."
            )
        return certificate, chain[1]
