# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Keeps a host's TLS certificate, for the role node_enroll and for the task vault_certificate."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from .._vault.worker.request import Ask
from . import certificate
from .files import place


class TlsCertificate:
    """The first of `names` is the common name. `chain` becomes what the host is to have, or is empty if unknown."""

    def __init__(self, vault: Ask, wanted: Mapping[str, Any], names: Sequence[str]) -> None:
        self._vault, self._names, self.chain = vault, names, ""
        self._signer = {name: wanted[name] for name in ("mount", "role", "ttl")}
        self.question: dict[str, Any] = {
            "key": place(wanted, "key_"),
            "certificate": place(wanted),
            "key_type": wanted["key_type"],
            "common_name": names[0],
            "alternative_names": certificate.alternative_names(names),
        }

    def due(self, found: Mapping[str, Any], *, check_mode: bool) -> dict[str, Any] | None:
        """Return what to install, if anything. In check mode an empty text stands for a new certificate."""
        if found.get("csr") or not check_mode:
            self.chain = self._choose(found.get("csr"), str(found.get("certificate")), check_mode)
        if found.get("tls_settled") and self.chain == found.get("certificate"):
            return None
        return {**self.question, "chain": self.chain}

    def _choose(self, csr: Any, present: str, check_mode: bool) -> str:
        request = certificate.checked_request(csr, self._names)
        issuer = (
            self._vault("pki_issuer", self._signer) if certificate.still_serves(present, request, self._names) else {}
        )
        if issuer and certificate.is_issued_by(present, issuer["certificate"]):
            return present
        if check_mode:
            return ""
        chain = self._sign(certificate.as_pem(request))
        # Where Vault does not say which issuer the role uses, only a new certificate shows whether that has changed.
        return present if issuer and certificate.is_issued_by(present, chain[1]) else "\n".join([*chain, ""])

    def _sign(self, csr: str) -> list[str]:
        order = {"csr": csr, "common_name": self._names[0], "alternative_names": self.question["alternative_names"]}
        chain: list[str] = self._vault("pki_sign", {**self._signer, **order})["chain"]
        return chain
