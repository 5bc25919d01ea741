# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Vault revokes a lease or a child token together with the token that fetched it."""

from __future__ import annotations

import math
import re
import time

from ..http.messages import Call, Json
from .held import Token

RENEWAL = re.compile(r"(sys|sys/leases|auth/token)/renew")
# What these issue outlives the login.
INDEPENDENT = re.compile(r"sys/|auth/(?!token/create(/|$))")


def exist_in(call: Call, body: Json) -> bool:
    """An orphan hangs from nobody, and a renewal issues nothing."""
    child = body.get("auth") or {}
    if child.get("orphan") or RENEWAL.match(call.path):
        return False
    return bool(child or body.get("wrap_info") or body.get("lease_id"))


def warning(token: Token, call: Call, body: Json) -> str | None:
    """Return a warning if what a reply has issued would outlast the login."""
    if token.expires == math.inf or not (life := _longer_life(token, call, body)):
        return None
    return (
        f"What '{call.path}' issued {life}, but Vault revokes it together with the login that fetched it, which ends "
        f"sooner: it was issued for {token.lifetime:.0f} seconds. Raise the token_ttl of the login's role."
    )


def _longer_life(token: Token, call: Call, body: Json) -> str | None:
    asked = call.body or {}
    if body.get("wrap_info"):
        is_independent = INDEPENDENT.match(call.path) or asked.get("no_parent")
        return None if is_independent else "is wrapped, and may be a lease or a token that is meant to last"
    child = body.get("auth") or {}
    seconds = (child or body).get("lease_duration")
    # The margin keeps two equal lifetimes that began moments apart from counting.
    if seconds and time.monotonic() + seconds > token.expires + token.lifetime / 20:
        return f"lasts {seconds} seconds"
    if child and asked.get("period"):
        return "is periodic, and would last for as long as it is renewed"
    # Neither the reply nor a lookup shows a role's period.
    return (
        "may be periodic by its role" if child.get("renewable") and call.path.startswith("auth/token/create/") else None
    )
