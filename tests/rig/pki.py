"""Keys and certificates as a host holds them, and Vault's view of them."""

import datetime

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


def write_key(path, mode=0o600):
    """Write a new private key, as if an earlier run or another tool had made it."""
    key = ec.generate_private_key(ec.SECP256R1())
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(
        key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    path.chmod(mode)


def public_key(path):
    """Return the public half of the private key in a file."""
    return serialization.load_pem_private_key(path.read_bytes(), None).public_key()


def leaf(path):
    return x509.load_pem_x509_certificate(path.read_bytes())


def serial_number(certificate):
    """Return a certificate's serial number as Vault writes it."""
    number = certificate.serial_number
    return number.to_bytes((number.bit_length() + 7) // 8, "big").hex(":")


def is_revoked(vault, mount, certificate):
    response = vault.request("GET", f"{mount}/cert/{serial_number(certificate)}")
    return response.ok and response.json()["data"]["revocation_time"] > 0


def forge(path, key_path, serial):
    """Replace a file's first certificate by a self-signed one with the same names and issuers, and another serial."""
    real, *issuers = x509.load_pem_x509_certificates(path.read_bytes())
    key = serialization.load_pem_private_key(key_path.read_bytes(), None)
    now, day = datetime.datetime.now(datetime.timezone.utc), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(real.issuer, real.subject, key.public_key(), serial, now, now + day)
    for extension in real.extensions:
        builder = builder.add_extension(extension.value, extension.critical)
    chain = [builder.sign(key, hashes.SHA256()), *issuers]
    path.write_bytes(b"".join(each.public_bytes(serialization.Encoding.PEM) for each in chain))
