# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Parses and judges a node's TLS certificate and its certificate signing request (CSR).

Both come from the node, so neither is trusted. The CSR matters most, because Vault signs whatever names it holds.
"""

from __future__ import annotations

import contextlib
import dataclasses
import datetime
import hashlib
import re
import time
from typing import Any

from .._util.errors import GatehouseError
from .._util.refusal import printable
from .names import Names
from .renewal import nears_expiry

# ansible-core depends on this package, but its sanity tests import every file without it.
with contextlib.suppress(ImportError):
    from cryptography import x509
    from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

EXTENSION_REQUEST = "1.2.840.113549.1.9.14"
PEM = re.compile(r"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")
NAME_TYPES = {"DNSName": "DNS", "IPAddress": "IP", "RFC822Name": "email"}


@dataclasses.dataclass(frozen=True)
class Request:
    """Holds a CSR that has passed our checks. Its signature shows that the node holds the key."""

    pem: str
    """Only what was checked, and not whatever else the node's text held."""
    key: str
    """The fingerprint of the public key."""


@dataclasses.dataclass(frozen=True)
class Certificate:
    """Holds what a certificate says about itself. Parsing it does not show that Vault issued it."""

    chain: str
    """The text of its file: the certificate, then its issuers."""
    pem: str
    key: str
    """The fingerprint of the public key."""
    claims: frozenset[str]
    """Its common name and alternative names. The rest of the subject is left out, since the PKI role may add to it."""
    serial_number: str
    start: int
    expiration: int

    @classmethod
    def parse(cls, chain: str) -> Certificate | None:
        """Return the first certificate in a PEM text, or None if that is missing or damaged."""
        try:
            parsed = x509.load_pem_x509_certificate(chain.encode())
            common_names = parsed.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)
            serial = abs(parsed.serial_number)
            return cls(
                chain=chain,
                pem=parsed.public_bytes(Encoding.PEM).decode(),
                key=_fingerprint(parsed),
                claims=frozenset({f"CN={name.value!s}" for name in common_names} | _alternative_names(parsed)),
                serial_number=serial.to_bytes(max(1, (serial.bit_length() + 7) // 8), "big").hex(":"),
                start=_timestamp(parsed, "not_valid_before"),
                expiration=_timestamp(parsed, "not_valid_after"),
            )
        except Exception:
            # cryptography has many unrelated errors for malformed input.
            return None

    @property
    def is_expired(self) -> bool:
        return self.expiration <= time.time()

    def still_serves(self, request: Request, names: Names) -> bool:
        """Tell whether it is for the request's key and exactly those names, and is not yet near expiry."""
        # Vault may change a name's case.
        same_names = {claim.lower() for claim in self.claims} == {claim.lower() for claim in names.claims()}
        return self.key == request.key and same_names and not nears_expiry(self.start, self.expiration)

    def is_same_as(self, pem: str) -> bool:
        """Tell whether a PEM text holds this very certificate."""
        return _unspaced(pem) == _unspaced(self.pem)

    def is_followed_by(self, issuer: str) -> bool:
        """Tell whether that issuer comes next in the chain. A CA that was renewed with its old key counts as new."""
        return [_unspaced(pem) for pem in PEM.findall(self.chain)[1:2]] == [_unspaced(issuer)]

    def describe(self) -> dict[str, Any]:
        """Return the results of the task vault_certificate that are about the certificate."""
        end = datetime.datetime.fromtimestamp(self.expiration, datetime.timezone.utc)
        return {
            "serial_number": self.serial_number,
            "expiration": self.expiration,
            "not_after": f"{end:%Y-%m-%dT%H:%M:%SZ}",
        }


def checked_request(pem: Any, names: Names) -> Request:
    """Return a node's CSR if it asks for those names and nothing else. Otherwise raise, with the reason forged_csr."""
    try:
        csr = x509.load_pem_x509_csr(pem.encode())
        request = Request(csr.public_bytes(Encoding.PEM).decode(), _fingerprint(csr))
        # Parsers differ over which attributes hold extensions, so a second attribute could hide names from us.
        structure = ([attribute.oid for attribute in csr.attributes], len(csr.extensions))
        is_signed = csr.is_signature_valid
        claims = {f"{part.rfc4514_attribute_name}={part.value!s}" for part in csr.subject} | _alternative_names(csr)
    except Exception:
        raise _forged("it is unreadable") from None

    if extra := claims - names.claims():
        raise _forged(f"it asks for {printable(', '.join(sorted(extra)))}, beyond {names}")
    expected_structure = ([x509.ObjectIdentifier(EXTENSION_REQUEST)], 1) if names.alternative else ([], 0)
    if structure != expected_structure or claims != names.claims():
        raise _forged("it is not the request that the node was asked to make")
    if not is_signed:
        raise _forged("its signature is wrong")
    return request


def _timestamp(certificate: x509.Certificate, name: str) -> int:
    # The properties that know their time zone came with cryptography 42, which deprecates the others.
    moment = getattr(certificate, f"{name}_utc", None) or getattr(certificate, name)
    return int(moment.replace(tzinfo=datetime.timezone.utc).timestamp())


def _fingerprint(signed: x509.Certificate | x509.CertificateSigningRequest) -> str:
    return hashlib.sha256(signed.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)).hexdigest()


def _alternative_names(signed: x509.Certificate | x509.CertificateSigningRequest) -> set[str]:
    lists = [each.value for each in signed.extensions if isinstance(each.value, x509.SubjectAlternativeName)]
    typed = [(type(name).__name__, name.value) for names in lists for name in names]
    return {f"{NAME_TYPES.get(kind, kind)}:{value}" for kind, value in typed}


def _unspaced(pem: str) -> str:
    return "".join(pem.split())


def _forged(fault: str) -> GatehouseError:
    return GatehouseError(
        f"The node's certificate request is refused: {fault}. Nothing was signed; distrust the node.",
        reason="forged_csr",
    )
