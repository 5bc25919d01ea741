"""Which certificate requests the controller passes on to Vault, and when it renews."""

import base64
import datetime
import ipaddress

import pytest
from ansible_collections.gatehouse.core.plugins.plugin_utils._delivery.certificate import (
    as_pem,
    checked_request,
    still_serves,
)
from ansible_collections.gatehouse.core.plugins.plugin_utils._util.errors import GatehouseError
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding

NAMES = ["web.example", "10.0.0.5", "2001:db8::5"]
OWN = [x509.DNSName(NAMES[0]), *(x509.IPAddress(ipaddress.ip_address(name)) for name in NAMES[1:])]
KEY = ec.generate_private_key(ec.SECP256R1())


def request(subject="CN=web.example", names=OWN, then=lambda builder: builder):
    builder = x509.CertificateSigningRequestBuilder().subject_name(x509.Name.from_rfc4514_string(subject))
    return as_pem(then(builder.add_extension(x509.SubjectAlternativeName(names), False)).sign(KEY, hashes.SHA256()))


def with_wrong_signature():
    der = x509.load_pem_x509_csr(request().encode()).public_bytes(Encoding.DER)
    body = base64.encodebytes(der[:-1] + bytes([der[-1] ^ 1])).decode()
    return f"-----BEGIN CERTIFICATE REQUEST-----\n{body}-----END CERTIFICATE REQUEST-----\n"


FORGED = {
    "another common name": (request("CN=vault.example"), "CN=vault.example"),
    "an organisation": (request("CN=web.example,O=system:masters"), "O=system:masters"),
    "a wildcard": (request(names=[*OWN, x509.DNSName("*.example")]), r"DNS:\*.example"),
    "another address": (request(names=[*OWN, x509.IPAddress(ipaddress.ip_address("10.0.0.1"))]), "IP:10.0.0.1"),
    "its own name as a URI": (request(names=[*OWN, x509.UniformResourceIdentifier(NAMES[0])]), "Identifier:web"),
    "authority": (
        request(then=lambda each: each.add_extension(x509.BasicConstraints(True, None), True)),
        "asked to make",
    ),
    "a second attribute": (
        request(then=lambda each: each.add_attribute(x509.oid.AttributeOID.UNSTRUCTURED_NAME, b"x")),
        "asked to make",
    ),
    "a wrong signature": (with_wrong_signature(), "signature is wrong"),
    "no request": (None, "unreadable"),
}


@pytest.mark.parametrize(("pem", "fault"), FORGED.values(), ids=FORGED)
def test_a_request_for_anything_beyond_the_verified_names_is_refused(pem, fault):
    with pytest.raises(GatehouseError, match=fault):
        checked_request(pem, NAMES)


def test_only_the_request_that_was_checked_is_passed_on():
    honest = request()
    assert as_pem(checked_request(honest + request("CN=vault.example"), NAMES)) == honest


def certificate(days_left, key=KEY, names=OWN):
    end = datetime.datetime.now(datetime.timezone.utc) + datetime.timedelta(days=days_left)
    subject = x509.Name.from_rfc4514_string("CN=web.example")
    builder = x509.CertificateBuilder(subject, subject, key.public_key(), 1)
    builder = builder.not_valid_before(end - datetime.timedelta(days=90)).not_valid_after(end)
    signed = builder.add_extension(x509.SubjectAlternativeName(names), False).sign(key, hashes.SHA256())
    return signed.public_bytes(Encoding.PEM).decode()


@pytest.mark.parametrize(
    ("pem", "serves"),
    [
        pytest.param(certificate(31), True, id="over a third left"),
        pytest.param(certificate(29), False, id="under a third left"),
        pytest.param(certificate(89, key=ec.generate_private_key(ec.SECP256R1())), False, id="another key"),
        pytest.param(certificate(89, names=OWN[:1]), False, id="a name is missing"),
        pytest.param(certificate(89, names=[*OWN, x509.DNSName("old.example")]), False, id="a name has gone"),
        pytest.param("", False, id="none"),
    ],
)
def test_a_certificate_is_kept_until_it_nears_expiry_or_no_longer_fits(pem, serves):
    assert still_serves(pem, checked_request(request(), NAMES), NAMES) is serves
