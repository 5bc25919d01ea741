# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Reads OpenSSH certificates, whose format is in OpenSSH's PROTOCOL.certkeys. It checks no signature.

cryptography reads this format only from version 40 on, and many controllers have an older one.
"""

from __future__ import annotations

import base64
import dataclasses
import io
import re

HOST_CERTIFICATE = 2
FOREVER = 2**64 - 1
CERTIFICATE_TYPE = re.compile(r"(.+)-cert-v01@openssh\.com")
# How many fields a public key of each type has. A certificate holds them without a count.
KEY_FIELDS = {
    "ssh-ed25519": 1,
    "ssh-rsa": 2,
    "ssh-dss": 4,
    "ecdsa-sha2-nistp256": 2,
    "ecdsa-sha2-nistp384": 2,
    "ecdsa-sha2-nistp521": 2,
    "sk-ssh-ed25519": 2,
    "sk-ecdsa-sha2-nistp256": 3,
}


@dataclasses.dataclass(frozen=True)
class Certificate:
    """Holds what a certificate says. Times are seconds since 1970, and `signer` is the CA's public key in base64.

    A certificate without limits in time is valid after 0, and before `FOREVER`.
    """

    serial: int
    is_for_host: bool
    principals: list[str]
    valid_after: int
    valid_before: int
    critical_options: dict[str, str]
    extensions: dict[str, str]
    signer: str


def read_certificate(line: str, *, for_key: str | None = None) -> Certificate:
    """Read a certificate as a `-cert.pub` file holds it. Raise ValueError if it is none, or is not for `for_key`."""
    fields = _Reader.of_line(line)
    certificate_type = CERTIFICATE_TYPE.fullmatch(_text(fields.string()))
    if not certificate_type or certificate_type[1] not in KEY_FIELDS:
        raise ValueError("it is not a certificate")
    _nonce = fields.string()
    key_fields = [fields.string() for _field in range(KEY_FIELDS[certificate_type[1]])]
    serial = fields.number(8)
    is_for_host = fields.number(4) == HOST_CERTIFICATE
    _key_id = fields.string()
    principals = [_text(name) for name in _Reader(fields.string()).strings()]
    valid_after, valid_before = fields.number(8), fields.number(8)
    critical_options, extensions = _options(fields.string()), _options(fields.string())
    _reserved = fields.string()
    signer = base64.b64encode(fields.string()).decode()
    _signature = fields.string()

    # A public key is its type, and then the same fields.
    if for_key is not None and _Reader.of_line(for_key).strings()[1:] != key_fields:
        raise ValueError("it is for another key")
    return Certificate(serial, is_for_host, principals, valid_after, valid_before, critical_options, extensions, signer)


def _options(data: bytes) -> dict[str, str]:
    """Read a list of names and values. A value that is not empty has its length in front of it a second time."""
    strings = _Reader(data).strings()
    return {_text(name): _text(value[4:]) for name, value in zip(strings[::2], strings[1::2])}


def _text(data: bytes) -> str:
    return data.decode(errors="replace")


class _Reader(io.BytesIO):
    """Reads the numbers and the length-prefixed strings of ssh's wire format (RFC 4251)."""

    @classmethod
    def of_line(cls, line: str) -> _Reader:
        """Return a reader for a line of the form `TYPE BASE64 [COMMENT]`."""
        words = line.split()
        if len(words) < 2:
            raise ValueError("it is not a certificate")
        return cls(base64.b64decode(words[1]))

    def number(self, size: int) -> int:
        return int.from_bytes(self._exactly(size), "big")

    def string(self) -> bytes:
        return self._exactly(self.number(4))

    def strings(self) -> list[bytes]:
        """Return all the strings that remain."""
        found = []
        while self.tell() < len(self.getbuffer()):
            found.append(self.string())
        return found

    def _exactly(self, size: int) -> bytes:
        data = self.read(size)
        if len(data) < size:
            raise ValueError("it is cut short")
        return data
