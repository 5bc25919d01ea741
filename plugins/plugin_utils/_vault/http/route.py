# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Finds out whether Vault's address leads to a standby, so that a write can safely wait out an election.

A standby forwards a write to the active node. If forwarding fails, the standby answers with a redirect. That answer
is the same for a write that never left and for one that the active node's death cut off. So before each write through
a standby, a probe waits until the active node answers. A redirect of the write itself then means that it was cut off.

The header X-Vault-No-Request-Forwarding would tell the two apart without a probe, but it is not safe to send. Vault
Proxy and Vault Agent follow the resulting redirect by themselves, and drop the write's body on the way.
"""

from __future__ import annotations

import enum
import time

from ..config.settings import Server
from .messages import Call, Reply

# Neither read needs a token. Any node answers the first by itself, and a standby forwards the second.
ASK_FOR_LEADER = Call("GET", "sys/leader")
PROBE = Call("GET", "sys/internal/ui/mounts", is_probe=True)
# A load balancer can pick the active node by chance, so we ask it up to this many times.
BALANCER_SAMPLES = 3
# After an election, a standby may redirect for about a second before it forwards again. Vault Proxy follows those
# redirects, so no probe shows them, and it drops a write's body. So a write through it waits this many seconds.
PROXY_PAUSE = 2


class Peer(enum.Enum):
    """Says what answers at the address."""

    UNKNOWN = enum.auto()
    NEVER_FORWARDS = enum.auto()
    """Vault is no cluster, or the user's own header forbids forwarding. A redirect shows that nothing was done."""
    ACTIVE = enum.auto()
    STANDBY = enum.auto()
    """A standby, or anything that may lead to one. Each write needs a probe."""


class Route:
    """Remembers what the replies from one address have shown."""

    def __init__(self, server: Server) -> None:
        self._url = str(server.address.origin)
        self._active_answers = 0
        self._probes_answered = 0
        self._is_vault_proxy = False
        self._is_in_election = False
        self._forwards_again_at = 0.0
        forbids_forwarding = dict(server.headers).get("X-Vault-No-Request-Forwarding")
        self.peer = Peer.NEVER_FORWARDS if forbids_forwarding else Peer.UNKNOWN
        self.has_answered_without_redirect = False
        """Whether the active node has ever answered a call at this address, itself or through a standby."""
        self.active_node_url: str | None = None
        """Where a standby's redirect last led to an answer. Writes go straight there, as it does not forward them."""

    @property
    def knows_where_to_write(self) -> bool:
        """Whether enough probes were answered to show if the standbys forward a call, or redirect it."""
        return bool(self.active_node_url) or self._probes_answered >= BALANCER_SAMPLES

    @property
    def pause_before_write(self) -> float:
        """The seconds for which a write must still wait, although a probe was answered."""
        return max(self._forwards_again_at - time.monotonic(), 0) if self._is_vault_proxy else 0

    def forget_active_node(self) -> None:
        """Drop the address of an active node that has failed, so that probes look for the next one."""
        self.active_node_url, self._probes_answered = None, 0

    def notice_leader(self, reply: Reply) -> None:
        """Learn from the reply to ASK_FOR_LEADER. The peer stays unknown if it must be asked again."""
        if self.peer is not Peer.UNKNOWN or reply.status >= 500 or reply.status == 429:
            return
        leader = reply.body or {}
        if leader.get("ha_enabled") is False and not reply.redirected_to:
            self.peer = Peer.NEVER_FORWARDS
        elif not leader.get("is_self") or reply.redirected_to or self._is_vault_proxy:
            self.peer = Peer.STANDBY
        else:
            self._active_answers += 1
            if leader.get("leader_address") == self._url or self._active_answers >= BALANCER_SAMPLES:
                self.peer = Peer.ACTIVE

    def notice_reply(self, reply: Reply) -> None:
        """Learn from the reply to any request. An active node becomes a standby when it steps down."""
        self._is_vault_proxy |= reply.has_cache_header
        if reply.is_standby_redirect or reply.has_no_active_node or reply.lost_leadership or reply.is_sealed:
            # The nodes behind a load balancer learn of a new active node one by one, so earlier probes show nothing.
            self._probes_answered = 0
            self._is_in_election = True
            if self.peer is Peer.ACTIVE:
                self.peer = Peer.STANDBY
        elif reply.call is PROBE:
            self._probes_answered += 1
            if self._is_in_election:
                self._forwards_again_at = time.monotonic() + PROXY_PAUSE
                self._is_in_election = False

    def was_cut_off(self, reply: Reply) -> bool:
        """Tell whether the reply to a write shows that a standby may have forwarded it, and got no answer."""
        if self._is_vault_proxy and (reply.has_no_active_node or reply.is_sealed):
            return True  # The proxy may have followed the standby's redirect, and reports what it found there.
        # A standby that knows of no active node has nowhere to redirect to, and says this instead.
        return reply.is_standby_redirect or "no active Vault instance found" in reply.errors
