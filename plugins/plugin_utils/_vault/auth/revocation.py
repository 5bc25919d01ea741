# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Revokes a token, after checking whose token Vault sees. Every token that we revoke goes through `revoke_token`.

Vault Proxy and Vault Agent can put their own token on every request (`use_auto_auth_token = "force"`). A plain
`revoke-self` would then revoke theirs, and with it the leases of all their other clients.
"""

from __future__ import annotations

import enum
import math
import random
import time

from .. import mounts
from ..adapter import Adapter
from ..errors import VaultError
from ..http.messages import Call, Reply
from ..http.transport import ActiveNodeUnansweredError, ActiveNodeUnsentError
from ..libraries import TokenApi
from .methods import Send


class Seen(enum.Enum):
    """Says which token Vault sees when we send ours."""

    OURS = enum.auto()
    ANOTHER = enum.auto()
    NONE = enum.auto()
    """Vault does not know the token: it has expired, or was revoked."""


def revoke_token(send: Send, token: str, accessor: str | None, uses_left: float = math.inf) -> None:
    """Revoke a token that this run was given, or raise an error that says why it is still valid."""
    seen = whose_token(send, token, accessor)
    if seen is Seen.ANOTHER:
        raise VaultError("a proxy puts its own token in place of the login's, so auth_method none would do")
    if seen is Seen.NONE or uses_left <= 1:
        return  # It was invalid already, or the check has just spent its last use.
    reply: Reply = token_api(send, token).revoke_self()
    # A revocation that an election cut off is sent again, and may then find the token gone.
    if not reply.ok and not refuses_token(reply, send, token, may_ask=False):
        raise _refusal(reply)


def revoke_lease(send: Send, token: str, lease_id: str) -> None:
    """Revoke a lease that nobody asked for, or raise an error that says why it is still valid."""
    reply = send(Call("POST", "sys/leases/revoke", {"lease_id": lease_id}), token)
    if not reply.ok:
        raise _refusal(reply)


def whose_token(send: Send, token: str, accessor: str | None) -> Seen:
    """Ask Vault which token it sees when we send `token`. That spends one of the token's uses."""
    reply: Reply = token_api(send, token).lookup_self()
    if reply.ok:
        is_ours = not reply.data or reply.data.get("accessor") == accessor
    elif reply.status != 403:
        raise _refusal(reply)
    elif refuses_token(reply, send, token):
        return Seen.NONE
    else:
        # The policy allows no lookup. If Vault refuses a made-up token, then tokens reach it unchanged.
        is_ours = send(Call("GET", mounts.ENDPOINT), "gatehouse-probe").status == 403
    return Seen.OURS if is_ours else Seen.ANOTHER


def refuses_token(reply: Reply, send: Send, token: str, *, may_ask: bool = True) -> bool:
    """Tell whether a reply refuses the token itself, rather than what the token asked for."""
    if reply.status == 500:
        # Vault takes what follows a dot for a namespace's ID, as where a JWT was given for a token.
        return "failed to look up namespace from the token" in reply.errors
    if reply.status != 403 or not token or "permission denied" not in reply.errors:
        return False
    if "invalid token" in reply.errors:
        return True
    # Older servers say the same for a bad token and for a denial. Any valid token may read this endpoint.
    return may_ask and send(Call("GET", mounts.ENDPOINT), token).status == 403


def retrying(send: Send, deadline: float) -> Send:
    """Return a `send` for the end of the run. Until the deadline, it waits out a rate limit or an election.

    It repeats any other 5xx once. Unlike a task's writes, a revocation can be sent twice without harm.
    """

    def send_with_retries(call: Call, token: str) -> Reply:
        has_failed = False
        while True:
            try:
                reply = send(call, token)
            except (ActiveNodeUnsentError, ActiveNodeUnansweredError):
                if time.monotonic() + 1 > deadline:
                    raise
            else:
                if not (reply.status in (412, 429) or reply.has_no_active_node or reply.lost_leadership):
                    if reply.status < 500 or has_failed:
                        return reply
                    has_failed = True
                if time.monotonic() + 1 > deadline:
                    return reply
            time.sleep(random.uniform(0.3, 1))

    return send_with_retries


def token_api(send: Send, token: str) -> TokenApi:
    """Return hvac's token API, sending with this token."""
    return TokenApi(Adapter(lambda call: send(call, token)))


def _refusal(reply: Reply) -> VaultError:
    """Return the error for a failed revocation. Its words become part of the warning at the end of the run."""
    if reply.status == 403:
        return VaultError(f"the token's policies do not allow {reply.call.path}", reason="denied", status=403)
    if reply.has_no_active_node:
        return VaultError("Vault's cluster had no active node", reason="unreachable", status=reply.status)
    return VaultError(f"Vault answered {reply.status}", status=reply.status)
