# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Keeps certificates from Vault's ssh engine for the host keys that a proof covered.

The keys and the name come from the verdict. All that the node says here is which certificates it has.
"""

from __future__ import annotations

import base64
import io
from collections.abc import Mapping
from typing import Any, NamedTuple

from .._errors import GatehouseError
from .._vault.plugin.request import Ask
from .authority import principal
from .renewal import nears_expiry

FOR_A_HOST = 2


class Claims(NamedTuple):
    """What an OpenSSH certificate says of its key."""

    kind: int
    principals: list[bytes]
    start: int
    end: int
    critical_options: bytes
    signer: str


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


def read_claims(certificate: str, key: str) -> Claims:
    """Raise ValueError unless the certificate is for that key. cryptography reads the format only from version 40."""
    fields, own = _Wire.of(certificate), _Wire.of(key)
    _type, _nonce, _own_type = fields.string(), fields.string(), own.string()
    material = own.read()
    if fields.read(len(material)) != material:
        raise ValueError("it is for another key")
    _serial, kind, _key_id, names = fields.number(8), fields.number(4), fields.string(), _Wire(fields.string())
    start, end, critical_options = fields.number(8), fields.number(8), fields.string()
    _extensions, _reserved, signer, _signature = (fields.string() for _field in range(4))
    return Claims(kind, names.strings(), start, end, critical_options, base64.b64encode(signer).decode())


class _Wire(io.BytesIO):
    """The encoding of RFC 4251."""

    @classmethod
    def of(cls, line: str) -> _Wire:
        return cls(base64.b64decode(line.partition(" ")[2]))

    def number(self, size: int) -> int:
        return int.from_bytes(self._exactly(size), "big")

    def string(self) -> bytes:
        return self._exactly(self.number(4))

    def strings(self) -> list[bytes]:
        found = []
        while self.tell() < len(self.getbuffer()):
            found.append(self.string())
        return found

    def _exactly(self, size: int) -> bytes:
        if len(data := self.read(size)) < size:
            raise ValueError("it is cut short")
        return data
