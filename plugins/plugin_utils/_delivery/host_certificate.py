# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Decides which of a node's host keys need a certificate, and has Vault's ssh engine sign them.

The keys and the name come from the node's verified identity. The node only reports which certificates it has.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._ssh.certificate import Certificate, read_certificate
from .._util.errors import GatehouseError
from .._vault.worker.request import Ask
from .authority import principal
from .recorder import Entry
from .renewal import nears_expiry


class HostCertificates:
    """Keeps a certificate for each verified host key of one node.

    `question` is what the module `_node_files` needs to report the node's state. `due` judges its answer.
    """

    def __init__(self, vault: Ask, settings: Mapping[str, Any], identity: Mapping[str, Any]) -> None:
        wanted = settings["host_certificate"]
        self._keys = identity["ssh_host_keys"]
        if not self._keys:
            raise GatehouseError(
                "The proof covered no host key, so there is none to sign. "
                "Set node_enroll_host_key_files to where the node's sshd keeps its public keys."
            )
        self._vault = vault
        self._principal = principal(identity["id"], wanted["domain"])
        self._mount, self._role, self._ttl = wanted["mount"], wanted["role"], wanted["ttl"]
        self._new: list[Certificate] = []
        self.question = {
            "keys": self._keys,
            "host_key_files": settings["host_key_files"],
            "configure_sshd": wanted["configure_sshd"],
        }

    def due(self, found: Mapping[str, Any], *, check_mode: bool) -> dict[str, Any] | None:
        """Return what the node must install, or None if it is up to date. `found` is the node's report.

        Check mode signs nothing, so an empty text stands for each new certificate.
        """
        reported = found.get("host_certificates")
        present = {key: str(reported.get(key)) for key in self._keys} if isinstance(reported, dict) else {}
        certificates = self._choose(present, check_mode)
        if found.get("ssh_settled") and certificates == present and all(certificates.values()):
            return None
        return {**self.question, "certificates": certificates}

    def entries(self) -> list[Entry]:
        """Return the registry's entries for the certificates that `due` has had signed for the node.

        Those that the node keeps are left out, since we have only its word that Vault signed them.
        """
        return [
            {
                "kind": "ssh",
                "mount": self._mount,
                "serial_number": f"{certificate.serial:016x}",
                "not_before": certificate.valid_after,
                "expiration": certificate.valid_before,
            }
            for certificate in self._new
        ]

    def _choose(self, present: dict[str, str], check_mode: bool) -> dict[str, str]:
        """Return the certificate that each key is to have: its present one if that needs no renewal, or a new one."""
        signers = {key: signer_if_valid(text, key, self._principal) for key, text in present.items()}
        valid = {key: signer for key, signer in signers.items() if signer}
        ca_key = self._ca_key(list(valid.values())) if valid else None
        kept = {key: present[key] for key, signer in valid.items() if signer == ca_key}
        unsigned = [key for key in self._keys if key not in kept]
        if check_mode or not unsigned:
            return dict.fromkeys(unsigned, "") | kept

        new = self._sign(unsigned)
        # Where the policy hides which CA the role uses, only a new certificate shows that it is still the same.
        same_ca = {key: present[key] for key, text in new.items() if read_certificate(text).signer == valid.get(key)}
        self._new = [read_certificate(text) for key, text in new.items() if key not in same_ca]
        return new | same_ca | kept

    def _ca_key(self, signers: list[str]) -> str:
        """Return the key of the CA with which the role signs, as far as Vault tells."""
        return str(self._vault("host_ca", {"mount": self._mount, "role": self._role, "signers": signers})["key"])

    def _sign(self, keys: list[str]) -> dict[str, str]:
        """Return a new certificate for each key."""
        signer = {"mount": self._mount, "role": self._role, "ttl": self._ttl}
        signed = self._vault("host_keys_sign", {**signer, "keys": keys, "principal": self._principal})
        certificates: dict[str, str] = signed["certificates"]
        if any(read_certificate(text, for_key=key).critical_options for key, text in certificates.items()):
            raise GatehouseError(
                f"The Vault role '{self._role}' adds critical options, with which ssh refuses a host "
                "certificate. Remove its default_critical_options."
            )
        return certificates


def signer_if_valid(text: str, key: str, name: str) -> str | None:
    """Return the CA's key, if the certificate is for that host key and that name alone, and is not near expiry."""
    try:
        certificate = read_certificate(text, for_key=key)
    except ValueError:
        return None
    fits = certificate.is_for_host and certificate.principals == [name] and not certificate.critical_options
    if fits and not nears_expiry(certificate.valid_after, certificate.valid_before):
        return certificate.signer
    return None
