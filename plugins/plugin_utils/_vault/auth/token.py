# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The state of one token, and the rules that follow from it. It is immutable: only a `Session` moves it on.

Revoking a token also revokes its leases and child tokens, and so does spending its last use. We call those the token's
dependants.
"""

from __future__ import annotations

import dataclasses
import math
import re

from ..._util.json_values import Json
from ..http.messages import Reply

RENEWAL = re.compile(r"(sys|sys/leases|auth/token)/renew")
# What these paths issue does not depend on the token that asked for it.
INDEPENDENT = re.compile(r"sys/|auth/(?!token/create(/|$))")


@dataclasses.dataclass(frozen=True)
class TokenState:
    """Holds what the run knows of a token. Times are values of `time.monotonic`."""

    accessor: str | None = dataclasses.field(default=None, repr=False)
    lifetime: float = math.inf
    """The seconds for which it was issued."""
    expires: float = math.inf
    uses_left: float = math.inf
    is_single_use: bool = False
    is_revocable: bool = False
    """False for the user's own token, and for a batch token, which Vault cannot revoke."""
    has_dependants: bool = False
    unwanted_leases: tuple[str, ...] = ()
    """The leases that a read issued although nobody will use them, as in check mode."""
    calls_in_flight: int = 0
    revoke_error: str = "Vault did not answer in time"
    """Why the token or its unwanted leases are still valid when the run has ended."""

    @classmethod
    def after_login(cls, auth: Json, now: float) -> TokenState:
        """Return the state of a new token, from the `auth` part of the login's response."""
        lifetime = auth.get("lease_duration") or math.inf
        uses = auth.get("num_uses") or math.inf
        return cls(
            accessor=auth.get("accessor"),
            lifetime=lifetime,
            expires=now + lifetime,
            uses_left=uses,
            is_single_use=uses == 1,
            is_revocable=auth.get("token_type") != "batch",
        )

    def is_usable(self, now: float) -> bool:
        """Tell whether the token will outlast one more call's way to Vault, and that call would revoke no dependant."""
        margin = min(self.lifetime / 4, 2)
        uses_to_keep = 1 if self.has_dependants else 0
        return self.uses_left > uses_to_keep and now < self.expires - margin

    def is_alive(self, now: float) -> bool:
        """Tell whether Vault may still accept the token."""
        return self.uses_left > 0 and now < self.expires + 1

    def should_be_revoked(self, now: float) -> bool:
        return self.is_revocable and not self.has_dependants and self.is_alive(now)


def issues_dependant(reply: Reply) -> bool:
    """Tell whether a reply brings a lease, a child token or a wrapped response. An orphan or a renewal is none."""
    body = reply.body or {}
    child = body.get("auth") or {}
    if not reply.ok or child.get("orphan") or RENEWAL.match(reply.call.path):
        return False
    return bool(child or body.get("wrap_info") or body.get("lease_id"))


def outliving_warning(token: TokenState, reply: Reply, now: float) -> str | None:
    """Return a warning if the dependant in a reply is meant to last longer than its token will."""
    if token.expires == math.inf or not (life := _longer_life(token, reply, now)):
        return None
    return (
        f"What '{reply.call.path}' issued {life}, but Vault revokes it together with the login that fetched it, which "
        f"ends sooner: it was issued for {token.lifetime:.0f} seconds. Raise the token_ttl of the login's role."
    )


def _longer_life(token: TokenState, reply: Reply, now: float) -> str | None:
    """Return the words for how long the dependant is meant to last, if that may be longer than the token."""
    path, asked, body = reply.call.path, reply.call.body or {}, reply.body or {}
    if body.get("wrap_info"):
        is_independent = INDEPENDENT.match(path) or asked.get("no_parent")
        return None if is_independent else "is wrapped, and may be a lease or a token that is meant to last"
    child = body.get("auth") or {}
    seconds = (child or body).get("lease_duration")
    # The margin keeps two equal lifetimes that began moments apart from counting.
    if seconds and now + seconds > token.expires + token.lifetime / 20:
        return f"lasts {seconds} seconds"
    if child and asked.get("period"):
        return "is periodic, and would last for as long as it is renewed"
    if child.get("renewable") and path.startswith("auth/token/create/"):
        return "may be periodic by its role"  # Neither the reply nor a lookup shows a role's period.
    return None
