"""Which certificate requests the controller passes on to Vault, and when it renews."""

import base64
import datetime
import ipaddress

import pytest
from ansible_collections.gatehouse.core.plugins.plugin_utils._delivery.certificate import Certificate, checked_request
from ansible_collections.gatehouse.core.plugins.plugin_utils._delivery.keys import check_key_bits, key_bits_for
from ansible_collections.gatehouse.core.plugins.plugin_utils._delivery.names import names_of
from ansible_collections.gatehouse.core.plugins.plugin_utils._delivery.tls import TlsCertificate
from ansible_collections.gatehouse.core.plugins.plugin_utils._util.errors import GatehouseError
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding

ADDRESSES = ["10.0.0.5", "2001:db8::5"]
NAMES = names_of("web.example", *ADDRESSES)
OWN = [x509.DNSName("web.example"), *(x509.IPAddress(ipaddress.ip_address(address)) for address in ADDRESSES)]
KEY = ec.generate_private_key(ec.SECP256R1())


def request(subject="CN=web.example", names=OWN, then=lambda builder: builder):
    builder = x509.CertificateSigningRequestBuilder().subject_name(x509.Name.from_rfc4514_string(subject))
    signed = then(builder.add_extension(x509.SubjectAlternativeName(names), False)).sign(KEY, hashes.SHA256())
    return signed.public_bytes(Encoding.PEM).decode()


def with_wrong_signature():
    der = x509.load_pem_x509_csr(request().encode()).public_bytes(Encoding.DER)
    body = base64.encodebytes(der[:-1] + bytes([der[-1] ^ 1])).decode()
    return f"-----BEGIN CERTIFICATE REQUEST-----\n{body}-----END CERTIFICATE REQUEST-----\n"


FORGED = {
    "another common name": (request("CN=vault.example"), "CN=vault.example"),
    "an organisation": (request("CN=web.example,O=system:masters"), "O=system:masters"),
    "a wildcard": (request(names=[*OWN, x509.DNSName("*.example")]), r"DNS:\*.example"),
    "another address": (request(names=[*OWN, x509.IPAddress(ipaddress.ip_address("10.0.0.1"))]), "IP:10.0.0.1"),
    "its own name as a URI": (request(names=[*OWN, x509.UniformResourceIdentifier(NAMES.common)]), "Identifier:web"),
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
    assert checked_request(honest + request("CN=vault.example"), NAMES).pem == honest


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
    present = Certificate.parse(pem)
    assert bool(present and present.still_serves(checked_request(request(), NAMES), NAMES)) is serves


@pytest.mark.parametrize(
    ("name", "punycode"),
    [
        ("bücher.example.com", "xn--bcher-kva.example.com"),
        ("*.Bücher.example", "*.xn--bcher-kva.example"),
        ("ops@bücher.example", "ops@xn--bcher-kva.example"),
        ("straße.example", None),
        ("bu\u0308cher.example", None),
        ("例え\u3002テスト", None),
        ("zoë@example.com", None),
    ],
)
def test_a_host_name_that_is_not_ascii_is_refused_with_its_punycode_where_that_is_certain(name, punycode):
    for names in ([name], ["web.example", name]):
        with pytest.raises(GatehouseError, match="cannot stand in a certificate") as refusal:
            names_of(*names)
        assert str(refusal.value).partition("this name is ")[2].rstrip(".") == (punycode or "")
    if punycode:
        assert names_of(punycode).alternative[0].endswith(f":{punycode}")


@pytest.mark.parametrize("name", ["*.example.com", "web*.example.com", "*-db.example.com"])
def test_a_wildcard_is_also_an_alternative_name(name):
    assert names_of(name).alternative == (f"DNS:{name}",)


@pytest.mark.parametrize("name", ["Zoë", "Dr. Zoë Müller", "東京"])
def test_a_common_name_that_is_no_host_name_may_be_in_any_script(name):
    assert names_of(name).claims() == {f"CN={name}"}


@pytest.mark.parametrize(
    ("key_type", "key_bits", "role", "chosen"),
    [
        ("rsa", None, {}, 2048),
        ("rsa", None, {"key_type": "rsa", "key_bits": 4096}, 4096),
        ("rsa", 8192, {"key_type": "rsa", "key_bits": 4096}, 8192),
        ("rsa", None, {"key_type": "ec", "key_bits": 384}, 2048),
        ("ec", None, {"key_type": "any", "key_bits": 0}, 256),
        ("ec", None, {"key_type": "ec", "key_bits": 224}, 256),
    ],
)
def test_a_new_key_has_the_given_size_or_else_the_roles(key_type, key_bits, role, chosen):
    assert key_bits_for({"key_type": key_type, "key_bits": key_bits}, role) == chosen


@pytest.mark.parametrize(("key_type", "key_bits"), [("rsa", 384), ("rsa", 1024), ("ec", 4096), ("ec", 0)])
def test_a_size_that_does_not_suit_the_type_is_refused(key_type, key_bits):
    with pytest.raises(GatehouseError, match="ec takes 256, 384, 521"):
        check_key_bits("task", {"key_type": key_type, "key_bits": key_bits})


def test_a_node_that_answers_a_rotation_with_its_old_key_is_refused():
    options = {"mount": "pki", "role": "web", "key_type": "ec", "rotate": True}
    options |= dict.fromkeys(["ttl", "key_bits", "dest", "key_dest", "owner", "group", "mode", "key_mode"])
    tls = TlsCertificate(lambda _operation, _options: {}, options, NAMES, check_mode=False, recorder=None)
    with pytest.raises(GatehouseError, match="offered its old one"):
        tls.examine({"csr": request()}, ask_again=lambda _question: {"csr": request(), "key_is_pending": True})
