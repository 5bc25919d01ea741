# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What a run knows of one token."""

from __future__ import annotations

import dataclasses
import math
import threading
import time
from collections.abc import Callable

from .. import mounts
from ..http.messages import Call, Reply

# Seconds that a renewal or a revocation may take. Nobody waits for the one, and the end of the run waits for the other.
BRIEF = 3


@dataclasses.dataclass
class Token:
    value: str = dataclasses.field(repr=False)
    accessor: str | None = dataclasses.field(default=None, repr=False)
    lifetime: float = math.inf
    expires: float = math.inf
    uses_left: float = math.inf
    is_single_use: bool = False
    is_kept: bool = True
    """It is the user's own, `revoke_token` is false, or it is a batch token, which cannot be revoked."""
    has_dependants: bool = False
    """The user holds a lease or a token that would die with this one."""
    unwanted_leases: list[str] = dataclasses.field(default_factory=list)
    obstacle: str = "Vault did not answer in time"
    """Why it or its unwanted leases are not revoked."""
    borrowers: int = 0
    returned: threading.Condition = dataclasses.field(default_factory=threading.Condition)

    @property
    def usable(self) -> bool:
        """It must outlast the request's way to Vault. Its last use revokes it, and its dependants with it."""
        margin = min(self.lifetime / 4, 2)
        return self.uses_left > (1 if self.has_dependants else 0) and time.monotonic() < self.expires - margin

    @property
    def is_alive(self) -> bool:
        return self.uses_left > 0 and time.monotonic() < self.expires + 1

    @property
    def is_to_revoke(self) -> bool:
        return self.is_alive and not (self.is_kept or self.has_dependants)

    def is_unknown(self, reply: Reply, ask: Callable[[Call], Reply]) -> bool:
        """Whether a reply refuses the token itself, rather than what it asked for."""
        if reply.status == 500:
            # Vault takes what follows a dot for a namespace's ID, as where a JWT was given for a token.
            return "failed to look up namespace from the token" in reply.complaint
        if reply.status != 403 or not self.value or "permission denied" not in reply.complaint:
            return False
        if "invalid token" in reply.complaint:
            return True
        # Older servers say the same for a bad token and a denial. This endpoint needs no policy and spends no use.
        return self.uses_left > 0 and ask(Call("GET", mounts.ENDPOINT)).status == 403
