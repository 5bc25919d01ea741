# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Messages between a worker and the broker: a length of four bytes, then that much JSON."""

from __future__ import annotations

import json
import socket
from typing import Any

from .._util.errors import GatehouseError

LIMIT = 64 * 1024 * 1024
TOO_LARGE = f"A message between Ansible and the broker is over the limit of {LIMIT >> 20} MiB. Ask for less at once."


def _as_text(value: Any) -> str:
    """Return the text of what YAML or a filter can produce, and JSON lacks."""
    if isinstance(value, bytes):
        return value.decode()
    if hasattr(value, "isoformat"):
        return str(value.isoformat())
    raise TypeError


def encode(message: dict[str, Any]) -> bytes:
    try:
        body = json.dumps(message, allow_nan=False, ensure_ascii=False, default=_as_text).encode()
    except UnicodeError:
        # Ansible carries bytes that are not UTF-8 as lone surrogates, and Vault would store U+FFFD for each.
        raise GatehouseError(
            "A value is binary: it holds bytes that are not UTF-8, which JSON cannot carry. Store it as base64."
        ) from None
    except (TypeError, ValueError, RecursionError):
        raise GatehouseError(
            "A value cannot be written as JSON: it is NaN, infinite or nested too deeply. Pass it as text."
        ) from None
    if len(body) > LIMIT:
        raise GatehouseError(TOO_LARGE)
    return len(body).to_bytes(4, "big") + body


def receive(connection: socket.socket) -> dict[str, Any]:
    """Return the next message. Raises ConnectionError if the peer leaves before it is whole."""
    size = int.from_bytes(_read(connection, 4), "big")
    if size > LIMIT:
        raise GatehouseError(TOO_LARGE)
    try:
        message = json.loads(_read(connection, size))
    except (ValueError, RecursionError):
        message = None
    if not isinstance(message, dict):
        raise GatehouseError("A message between Ansible and the broker is not a JSON object.")
    return message


def _read(connection: socket.socket, size: int) -> bytearray:
    data = bytearray()
    while len(data) < size:
        if not (chunk := connection.recv(min(size - len(data), 1 << 20))):
            raise ConnectionError
        data += chunk
    return data
