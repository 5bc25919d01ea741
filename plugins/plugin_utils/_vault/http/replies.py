# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The one place that decides whether a reply is Vault's. What a gateway or a portal says never gets a `body`."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

from .messages import Call, Reply, refuse_deep

PARTS = ("data", "auth", "wrap_info")
# These answer without Vault's envelope: what works while it is sealed, and what follows another standard.
BARE = re.compile(
    r"(^|/)sys/(health|init|seal-|unseal|leader|rekey|generate-|metrics|in-flight-req|internal/specs"
    r"|storage/raft/(join|bootstrap)|replication/)"
    r"|(^|/)(identity/oidc/|\.well-known/|acme/|jwks)"
)
# Its status tells a load balancer which kind of standby has answered.
STANDBY = (429, 472, 473, 474)


def parse(call: Call, status: int, headers: Mapping[str, str], content: bytearray) -> Reply:
    try:
        body, text = json.loads(content), ""
    except (ValueError, RecursionError):
        body, text = None, content.decode(errors="replace")
    refuse_deep(body, f"The reply to '{call.path}'")
    if call.path == "sys/health" and isinstance(body, dict) and "initialized" in body:
        if status in STANDBY:
            status = 200
        elif status in (501, 503):
            body = {"errors": ["Vault is sealed" if body["initialized"] else "Vault is not initialized"]}
    return Reply(
        status=status,
        body=body if _is_vaults(call, status, body) else None,
        text=text,
        content_type=headers.get("Content-Type", "").partition(";")[0],
        retry_after=headers.get("Retry-After"),
        location=headers.get("Location"),
    )


def _is_vaults(call: Call, status: int, body: Any) -> bool:
    if not isinstance(body, dict):
        return False
    parts = [body[name] for name in PARTS if body.get(name) is not None]
    if not all(isinstance(part, dict) for part in parts):
        return False
    if parts or {"request_id", "lease_id"} <= body.keys():
        return True
    if status >= 300:
        return isinstance(body.get("errors"), list)
    return bool(BARE.search(call.path)) or "help" in dict(call.query)
