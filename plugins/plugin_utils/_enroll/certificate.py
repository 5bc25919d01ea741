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

from .._aws.refusal import printable
from .._errors import GatehouseError

EXTENSION_REQUEST = x509.ObjectIdentifier("1.2.840.113549.1.9.14")
RENEW_WITH_SHARE_LEFT = 1 / 3


def alternative_names(names: Sequence[str]) -> list[str]:
    """Return verified names as OpenSSL writes them, such as DNS:web.example and IP:10.0.0.5."""
    return [_alternative_name(name) for name in names]


def _alternative_name(name: str) -> str:
    with contextlib.suppress(ValueError):
        return f"IP:{ipaddress.ip_address(name)}"
    if not re.fullmatch(r"[\w.-]+", name, re.ASCII):
        raise GatehouseError(f"EC2 calls the instance {name!r}, which cannot stand in a certificate.")
    return f"DNS:{name}"


def checked_request(pem: Any, names: Sequence[str]) -> x509.CertificateSigningRequest:
    """Return a node's request, if it asks for the verified names and nothing else."""
    try:
        request = x509.load_pem_x509_csr(pem.encode())
        # Parsers differ over which attributes hold extensions, so a second one could hide names from us.
        plain = [attribute.oid for attribute in request.attributes] == [EXTENSION_REQUEST]
        sound = request.is_signature_valid
        claims = _claims(request)
    except Exception:
        raise _forged("it is unreadable") from None
    if beyond := claims - _allowed(names):
        raise _forged(f"it asks for {printable(', '.join(sorted(beyond)))}, beyond the verified {', '.join(names)}")
    if not plain or len(request.extensions) != 1 or claims != _allowed(names):
        raise _forged("it is not the request that the node was asked to make")
    if not sound:
        raise _forged("its signature is wrong")
    return request


def as_pem(request: x509.CertificateSigningRequest) -> str:
    """Vault gets what was checked, and not whatever else the node's text held."""
    return request.public_bytes(Encoding.PEM).decode()


def still_serves(pem: Any, request: x509.CertificateSigningRequest, names: Sequence[str]) -> bool:
    """Tell whether the node's certificate is for its key and names, and is not yet near expiry."""
    try:
        certificate = x509.load_pem_x509_certificate(pem.encode())
        fits = _key(certificate) == _key(request) and _listed(certificate) == {*alternative_names(names)}
    except Exception:
        return False
    # The properties that know their time zone came with cryptography 42, which deprecates the others.
    start, end = (
        getattr(certificate, f"{name}_utc", None) or getattr(certificate, name).replace(tzinfo=datetime.timezone.utc)
        for name in ("not_valid_before", "not_valid_after")
    )
    return fits and bool(end - datetime.datetime.now(datetime.timezone.utc) > (end - start) * RENEW_WITH_SHARE_LEFT)


def _key(signed: x509.Certificate | x509.CertificateSigningRequest) -> bytes:
    return signed.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)


def _allowed(names: Sequence[str]) -> set[str]:
    return {f"CN={names[0]}", *alternative_names(names)}


def _claims(signed: x509.CertificateSigningRequest) -> set[str]:
    return {f"{part.rfc4514_attribute_name}={part.value!s}" for part in signed.subject} | _listed(signed)


def _listed(signed: x509.Certificate | x509.CertificateSigningRequest) -> set[str]:
    kinds: dict[type, str] = {x509.DNSName: "DNS", x509.IPAddress: "IP"}
    lists = [each.value for each in signed.extensions if isinstance(each.value, x509.SubjectAlternativeName)]
    return {f"{kinds.get(type(name), type(name).__name__)}:{name.value}" for names in lists for name in names}


def _forged(fault: str) -> GatehouseError:
    return GatehouseError(
        f"The node's certificate request is refused: {fault}. Nothing was signed; distrust the node.",
        reason="forged_csr",
    )
