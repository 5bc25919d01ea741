# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Judges a node's certificate and its request for one. Vault signs whatever names a request holds."""

from __future__ import annotations

import contextlib
import datetime
import ipaddress
import re
from collections.abc import Sequence
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from .._util.errors import GatehouseError
from .._util.refusal import printable
from .renewal import nears_expiry

EXTENSION_REQUEST = x509.ObjectIdentifier("1.2.840.113549.1.9.14")
PEM = re.compile(r"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")
LONGEST_COMMON_NAME = 64
KINDS = {
    "DNS": re.compile(r"(\*\.)?[\w.-]+", re.ASCII),
    "email": re.compile(r"[\w.+-]+@[\w.-]+", re.ASCII),
}


def requested_names(common_name: str, alt_names: Sequence[str], ip_sans: Sequence[str]) -> list[str]:
    """Return a task's names, the common one first."""
    others, addresses = ([text for name in names if (text := name.strip())] for names in (alt_names, ip_sans))
    for address in addresses:
        if not (_alternative_name(address) or "").startswith("IP:"):
            raise GatehouseError(f"ip_sans holds {address!r}, which is no IP address. A name belongs in alt_names.")
    return [common_name.strip(), *others, *addresses]


def alternative_names(names: Sequence[str]) -> list[str]:
    """Return names as OpenSSL writes them, such as DNS:web.example and IP:10.0.0.5.

    The first is the common name, which may be any text, and is left out if it is no host's or mailbox's name.
    """
    if not (0 < len(names[0]) <= LONGEST_COMMON_NAME and names[0].isprintable()):
        raise GatehouseError(
            f"The common name {names[0]!r} is not one line of 1 to {LONGEST_COMMON_NAME} characters. "
            "A longer name belongs among the alternative names."
        )
    for name in names[1:]:
        if not _alternative_name(name):
            raise GatehouseError(
                f"{name!r} cannot stand in a certificate. Give a host name in ASCII, an IP address or an email address."
            )
    return list(dict.fromkeys(filter(None, map(_alternative_name, names))))


def _alternative_name(name: str) -> str | None:
    with contextlib.suppress(ValueError):
        # Python takes any text for an address's zone.
        return None if "%" in name else f"IP:{ipaddress.ip_address(name)}"
    return next((f"{kind}:{name}" for kind, pattern in KINDS.items() if pattern.fullmatch(name)), None)


def checked_request(pem: Any, names: Sequence[str]) -> x509.CertificateSigningRequest:
    """Return a node's request, if it asks for those names and nothing else."""
    try:
        request = x509.load_pem_x509_csr(pem.encode())
        # Parsers differ over which attributes hold extensions, so a second one could hide names from us.
        shape = ([attribute.oid for attribute in request.attributes], len(request.extensions))
        sound = request.is_signature_valid
        claims = _claims(request)
    except Exception:
        raise _forged("it is unreadable") from None
    if beyond := claims - _allowed(names):
        raise _forged(f"it asks for {printable(', '.join(sorted(beyond)))}, beyond {', '.join(names)}")
    if shape != (([EXTENSION_REQUEST], 1) if alternative_names(names) else ([], 0)) or claims != _allowed(names):
        raise _forged("it is not the request that the node was asked to make")
    if not sound:
        raise _forged("its signature is wrong")
    return request


def as_pem(request: x509.CertificateSigningRequest) -> str:
    """Vault gets what was checked, and not whatever else the node's text held."""
    return request.public_bytes(Encoding.PEM).decode()


def still_serves(pem: str, request: x509.CertificateSigningRequest, names: Sequence[str]) -> bool:
    """Tell whether the node's certificate is for its key and names, and is not yet near expiry."""
    try:
        certificate = x509.load_pem_x509_certificate(pem.encode())
        common = certificate.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)
        # The role may add to the subject, and Vault may change a name's case.
        found = {name.lower() for name in (*(f"CN={part.value!s}" for part in common), *_listed(certificate))}
        fits = _key(certificate) == _key(request) and found == {name.lower() for name in _allowed(names)}
    except Exception:
        return False
    return fits and not nears_expiry(*(moment.timestamp() for moment in _validity(certificate)))


def is_issued_by(chain: str, issuer: str) -> bool:
    """Tell whether that issuer follows the first certificate. One that was renewed under its old key is another."""
    return ["".join(pem.split()) for pem in PEM.findall(chain)[1:2]] == ["".join(issuer.split())]


def describe(chain: str) -> dict[str, Any]:
    """Return the first certificate's serial number and expiry, as Vault writes them, and the expiry as a date."""
    certificate = x509.load_pem_x509_certificate(chain.encode())
    serial, end = abs(certificate.serial_number), _validity(certificate)[1]
    return {
        "serial_number": serial.to_bytes((serial.bit_length() + 7) // 8, "big").hex(":"),
        "expiration": int(end.timestamp()),
        "not_after": f"{end:%Y-%m-%dT%H:%M:%SZ}",
    }


def _validity(certificate: x509.Certificate) -> list[datetime.datetime]:
    # The properties that know their time zone came with cryptography 42, which deprecates the others.
    return [
        getattr(certificate, f"{name}_utc", None) or getattr(certificate, name).replace(tzinfo=datetime.timezone.utc)
        for name in ("not_valid_before", "not_valid_after")
    ]


def _key(signed: x509.Certificate | x509.CertificateSigningRequest) -> bytes:
    return signed.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)


def _allowed(names: Sequence[str]) -> set[str]:
    return {f"CN={names[0]}", *alternative_names(names)}


def _claims(signed: x509.CertificateSigningRequest) -> set[str]:
    return {f"{part.rfc4514_attribute_name}={part.value!s}" for part in signed.subject} | _listed(signed)


def _listed(signed: x509.Certificate | x509.CertificateSigningRequest) -> set[str]:
    kinds: dict[type, str] = {x509.DNSName: "DNS", x509.IPAddress: "IP", x509.RFC822Name: "email"}
    lists = [each.value for each in signed.extensions if isinstance(each.value, x509.SubjectAlternativeName)]
    return {f"{kinds.get(type(name), type(name).__name__)}:{name.value}" for names in lists for name in names}


def _forged(fault: str) -> GatehouseError:
    return GatehouseError(
        f"The node's certificate request is refused: {fault}. Nothing was signed; distrust the node.",
        reason="forged_csr",
    )
