# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Reads public ssh host keys and their fingerprints, as people paste them."""

from __future__ import annotations

import base64
import binascii
import hashlib
import re
import struct
from collections.abc import Iterable
from typing import NamedTuple

from ...module_utils._proof import HOST_KEY
from .._util.errors import GatehouseError

FINGERPRINT = re.compile(r"SHA256:[A-Za-z0-9+/]{43}")
WANTED = (
    "Give the line in the host's /etc/ssh/ssh_host_ed25519_key.pub, or the SHA256: fingerprint that `ssh-keygen -lf` "
    "prints for it."
)


class Expected(NamedTuple):
    """Holds the keys that a host may have. A key is `TYPE BASE64`, without a comment."""

    keys: frozenset[str]
    fingerprints: frozenset[str]
    """The fingerprints that were given without their key."""

    def __str__(self) -> str:
        return " or ".join(sorted({*map(fingerprint, self.keys), *self.fingerprints}))


def fingerprint(key: str) -> str:
    """Return a key's fingerprint as OpenSSH prints it, or an empty text for a damaged key."""
    try:
        digest = hashlib.sha256(base64.b64decode(key.partition(" ")[2])).digest()
    except ValueError:
        return ""
    return "SHA256:" + base64.b64encode(digest).decode().rstrip("=")


def read_expected(texts: Iterable[str]) -> Expected:
    """Return the keys and fingerprints in node_enroll_host_key. No error quotes it, since it may be a private key."""
    lines = [line.strip() for text in texts for line in text.removeprefix("\ufeff").splitlines()]
    lines = [line for line in lines if line and not line.startswith("#")]
    if not lines:
        raise GatehouseError(f"The attestor host_key needs node_enroll_host_key, which is unset or empty. {WANTED}")
    if any("PRIVATE KEY" in line for line in lines):
        raise GatehouseError(f"node_enroll_host_key holds a private key, which should not leave its host. {WANTED}")
    found = [_read_line(line, number) for number, line in enumerate(lines, start=1)]
    keys = frozenset(each for each in found if not FINGERPRINT.fullmatch(each))
    return Expected(keys, frozenset(found) - keys - set(map(fingerprint, keys)))


def _read_line(line: str, number: int) -> str:
    """Return the key or the fingerprint that a line starts with. ssh-keygen prints a key's size before the latter."""
    words = line.split()
    if _is_public_key(key := " ".join(words[:2])):
        return key
    word = (words[1] if words[0].isdigit() and len(words) > 1 else words[0]).removesuffix("=")
    if FINGERPRINT.fullmatch(word):
        return word
    raise GatehouseError(
        f"Entry {number} of node_enroll_host_key is neither a whole public key nor a SHA256: fingerprint. {WANTED}"
    )


def _is_public_key(key: str) -> bool:
    """Check the wire format, a list of strings that starts with the type. That notices a key that was cut short."""
    key_type, _space, encoded = key.partition(" ")
    if not HOST_KEY.fullmatch(key) or "-cert-" in key_type:
        return False
    fields = []
    try:
        rest = base64.b64decode(encoded, validate=True)
        while rest:
            (length,) = struct.unpack_from(">I", rest)
            fields.append(struct.unpack_from(f"{length}s", rest, 4)[0])
            rest = rest[4 + length :]
    except (binascii.Error, struct.error):
        return False
    return len(fields) > 1 and fields[0] == key_type.encode()
