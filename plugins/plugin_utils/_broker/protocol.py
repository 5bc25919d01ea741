# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Encodes the messages between a worker and the broker: a length of four bytes, then that much JSON.

A connection carries one message each way. A request is `{"service", "request"}`, and its reply is `{"value"}` or
`{"error", "fields"}`. A command is `{"command"}`, with `ping` or `stop`. Only `stop` has a reply, `{"warnings"}`.
"""

from __future__ import annotations

import json
import socket
from typing import Any

from .._util.errors import GatehouseError

LIMIT = 64 * 1024 * 1024
# Most messages are shorter than this, and so take one read.
FIRST_READ = 8192
TOO_LARGE = f"A message between Ansible and the broker is over the limit of {LIMIT >> 20} MiB. Ask for less at once."


def _as_text(value: Any) -> str:
    """Return the text of bytes or a date. YAML and filters can produce those, and JSON has neither."""
    if isinstance(value, bytes):
        return value.decode()
    if hasattr(value, "isoformat"):
        return str(value.isoformat())
    raise TypeError


def encode(message: dict[str, Any]) -> bytes:
    """Return the frame for a message, or raise an error that says why JSON cannot carry it."""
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


def receive(connection: socket.socket, beginning: bytes = b"") -> dict[str, Any]:
    """Return the message whose `beginning` may have been read already. Raise ConnectionError if it is cut short."""
    data = bytearray(beginning)
    _fill(data, connection, 4)
    size = int.from_bytes(data[:4], "big")
    if size > LIMIT:
        raise GatehouseError(TOO_LARGE)
    _fill(data, connection, 4 + size)
    try:
        message = json.loads(data[4 : 4 + size])
    except (ValueError, RecursionError):
        message = None
    if not isinstance(message, dict):
        raise GatehouseError("A message between Ansible and the broker is not a JSON object.")
    return message


def unwrap(reply: dict[str, Any]) -> Any:
    """Return the value in a reply, or raise its error."""
    if "error" in reply:
        raise GatehouseError(reply["error"], **reply["fields"])
    return reply["value"]


def _fill(data: bytearray, connection: socket.socket, size: int) -> None:
    """Read until `data` has at least that size."""
    while len(data) < size:
        if not (chunk := connection.recv(min(size - len(data), 1 << 20))):
            raise ConnectionError
        data += chunk
