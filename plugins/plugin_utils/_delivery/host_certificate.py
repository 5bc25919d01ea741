# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Keeps certificates from Vault's ssh engine for the host keys that a proof covered.

The keys and the name come from the verdict. All that the node says here is which certificates it has.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._ssh.certificate import read_claims
from .._util.errors import GatehouseError
from .._vault.worker.request import Ask
from .authority import principal
from .renewal import nears_expiry

FOR_A_HOST = 2


class HostCertificates:
    def __init__(self, vault: Ask, settings: Mapping[str, Any], identity: Mapping[str, Any]) -> None:
        wanted, self._keys = settings["host_certificate"], identity["ssh_host_keys"]
        if not self._keys:
            raise GatehouseError(
                "The proof covered no host key, so there is none to sign. "
                "Set node_enroll_host_key_files to where the node's sshd keeps its public keys."
            )
        self._vault, self._principal = vault, principal(identity["instance_id"], wanted["domain"])
        self._signer = {name: wanted[name] for name in ("mount", "role", "ttl")}
        self.question = {
            "keys": self._keys,
            "host_key_files": settings["host_key_files"],
            "configure_sshd": wanted["configure_sshd"],
        }

    def due(self, found: Mapping[str, Any], *, check_mode: bool) -> dict[str, Any] | None:
        """Return what to install, if anything. In check mode an empty text stands for a new certificate."""
        present = found.get("host_certificates")
        kept = {key: str(present.get(key)) for key in self._keys} if isinstance(present, dict) else {}
        signers = {key: signer_if_it_serves(text, key, self._principal) for key, text in kept.items()}
        authority = self._vault("host_ca", self._signer)["key"] if any(signers.values()) else None
        unsigned = [key for key in self._keys if not authority or signers[key] != authority]
        if not unsigned and found.get("ssh_settled"):
            return None
        fresh = self._sign(unsigned) if unsigned and not check_mode else dict.fromkeys(unsigned, "")
        return {**self.question, "certificates": kept | fresh}

    def _sign(self, keys: list[str]) -> dict[str, str]:
        signed = self._vault("host_keys_sign", {**self._signer, "keys": keys, "principal": self._principal})
        certificates: dict[str, str] = signed["certificates"]
        if any(read_claims(text, key).critical_options for key, text in certificates.items()):
            raise GatehouseError(
                f"The Vault role '{self._signer['role']}' adds critical options, with which ssh refuses a host "
                "certificate. Remove its default_critical_options."
            )
        return certificates


def signer_if_it_serves(certificate: str, key: str, name: str) -> str | None:
    """Return the CA's key, if the certificate is for that host key and that name alone, and is not near expiry."""
    try:
        claims = read_claims(certificate, key)
    except ValueError:
        return None
    fits = (claims.kind, claims.principals, claims.critical_options) == (FOR_A_HOST, [name.encode()], b"")
    return claims.signer if fits and not nears_expiry(claims.start, claims.end) else None
