# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Reads what the ssh engine signs (PROTOCOL.certkeys): a user's certificate in the broker, a host's in the worker."""

from __future__ import annotations

import base64
import io
from typing import NamedTuple


class Claims(NamedTuple):
    """What an OpenSSH certificate says of its key."""

    kind: int
    principals: list[bytes]
    start: int
    end: int
    critical_options: bytes
    extensions: dict[str, str]
    signer: str


def read_claims(certificate: str, key: str) -> Claims:
    """Raise ValueError unless the certificate is for that key. cryptography reads the format only from version 40."""
    fields, own = _Wire.of(certificate), _Wire.of(key)
    _type, _nonce, _own_type = fields.string(), fields.string(), own.string()
    material = own.read()
    if fields.read(len(material)) != material:
        raise ValueError("it is for another key")
    _serial, kind, _key_id, names = fields.number(8), fields.number(4), fields.string(), _Wire(fields.string())
    start, end, critical_options = fields.number(8), fields.number(8), fields.string()
    listed, _reserved, signer, _signature = (fields.string() for _field in range(4))
    pairs = iter(_Wire(listed).strings())
    extensions = {name.decode(): value[4:].decode() for name, value in zip(pairs, pairs)}
    return Claims(kind, names.strings(), start, end, critical_options, extensions, base64.b64encode(signer).decode())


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
