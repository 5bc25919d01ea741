# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Sends one call to Vault: within a deadline and a size limit, and across a standby's redirect."""

from __future__ import annotations

import base64
import contextlib
import dataclasses
import json
import os
import re
import threading
import time
import urllib.parse
from collections.abc import Callable
from typing import TYPE_CHECKING

from ..._util.threads import within
from ..config import address
from ..config.address import Origin
from ..config.settings import Server
from ..config.sources import fits_a_header
from ..errors import (
    CancelledError,
    ForbiddenAddressError,
    OversizeError,
    UnansweredError,
    UnsentError,
    UntrustedError,
    VaultError,
)
from ..paths import UNAUTHENTICATED
from . import connections
from .messages import Call, Reply, parse_reply
from .route import ASK_FOR_LEADER, BALANCER_SAMPLES, PROBE, Peer, Route

if TYPE_CHECKING:
    from ..._ssh.tunnel import Tunnel

LARGEST_REPLY = 16 * 1024 * 1024
REDIRECTS = (301, 302, 307, 308)
MOST_REDIRECTS = 5
HEADERS = {"User-Agent": "gatehouse.core", "X-Vault-Request": "true"}


class ActiveNodeUnsentError(UnsentError):
    """The call has not reached the active node, because that node is gone or we would not connect to it."""


class ActiveNodeUnansweredError(UnansweredError):
    """A standby forwarded or redirected the call to the active node, and no complete answer came back from there."""


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class _Request:
    """Holds a call with all that is needed to send it."""

    call: Call
    token: str
    timeout: int
    is_cancelled: Callable[[], bool]
    follows_standby: bool = True
    """False if a standby's redirect is to be returned as the reply."""
    active_node_url: str | None = None
    """Where to send the call in place of the server's address, as though a standby had redirected it there."""


class Transport:
    """Sends calls to one server, over connections that it keeps open. It does not retry, and it keeps no token."""

    def __init__(self, server: Server, index: ConsistencyIndex, tunnel: Tunnel | None) -> None:
        self._server, self._index = server, index
        self._connections = connections.Connections(server, tunnel)
        self._route = Route(server)

    def send(self, call: Call, token: str, timeout: int, is_cancelled: Callable[[], bool] = lambda: False) -> Reply:
        """Return the reply, whatever its status. Once this has returned or is cancelled, nothing more is sent."""
        request = _Request(call, token, timeout, is_cancelled)
        if call.is_repeatable or call.path in UNAUTHENTICATED:  # A standby answers those paths by itself.
            return self._send(request)
        return self._send_write(request)

    def _send_write(self, write: _Request) -> Reply:
        """Send a write so that a failure shows whether the active node may have seen it. `route.py` explains how."""
        route = self._route
        self._identify_peer(write)
        if route.peer is Peer.NEVER_FORWARDS:
            return self._send(write)
        if route.peer is not Peer.ACTIVE:
            probe = self._probe(write)
            if probe.has_no_active_node or probe.is_sealed:
                return dataclasses.replace(probe, call=write.call)
            time.sleep(route.pause_before_write)
        reply = self._send(dataclasses.replace(write, follows_standby=False, active_node_url=route.active_node_url))
        if route.was_cut_off(reply):
            raise ActiveNodeUnansweredError(f"{self._server.url} lost the active node while it forwarded a write.")
        return reply

    def _identify_peer(self, write: _Request) -> None:
        """Ask whether the address leads to a standby, unless that is known. Only a run that writes needs to know."""
        for sample in range(BALANCER_SAMPLES):
            if self._route.peer is not Peer.UNKNOWN:
                return
            if sample > 0:
                self._connections.reset()  # A load balancer may pick a node only once for each connection.
            reply = self._ask_before(write, ASK_FOR_LEADER)
            self._route.notice_leader(reply)
            if not reply.ok:
                return

    def _probe(self, write: _Request) -> Reply:
        """Ask whether the active node answers, and return the reply. A redirect of the probe shows where to write."""
        reply = self._ask_before(write, PROBE)
        while reply.ok and not self._route.knows_where_to_write:
            reply = self._ask_before(write, PROBE)
        return reply

    def _ask_before(self, write: _Request, read: Call) -> Reply:
        """Send a read that must precede a write. However the read fails, the write itself is still unsent."""
        try:
            reply = self._send(dataclasses.replace(write, call=read, token=""))
        except ActiveNodeUnansweredError as error:
            raise ActiveNodeUnsentError(str(error)) from None
        except UnansweredError as error:
            raise UnsentError(str(error)) from None
        if reply.lost_leadership:
            raise ActiveNodeUnsentError(f"{self._server.url} lost the active node before the write was sent.")
        return reply

    def _send(self, request: _Request) -> Reply:
        """Send a request and follow its redirects, within its timeout."""
        is_waiting = True

        def raise_if_cancelled() -> None:
            if not is_waiting or request.is_cancelled():
                raise CancelledError

        def work() -> Reply:
            connections.RAISE_IF_CANCELLED.set(raise_if_cancelled)
            return self._follow_redirects(request)

        try:
            # The socket's own timeout comes first, because it knows whether a connection was made.
            return within(request.timeout + 0.5, work)
        except TimeoutError:
            raise self._connections.timeout_error(self._server.address.origin, request.timeout) from None
        finally:
            is_waiting = False

    def _follow_redirects(self, request: _Request) -> Reply:
        """Send a request to the server's address, and then to the active node if a standby redirects it there."""
        first = self._server.address.origin
        origin, target = first, self._server.address.target + request.call.target
        has_met_standby = bool(request.active_node_url)
        if request.active_node_url:
            location = request.active_node_url + request.call.target
            origin, target, reply = self._follow(origin, target, location, request)
        else:
            reply = self._send_to(origin, target, request)
        redirects = 0
        while reply.status in REDIRECTS and reply.location:
            if reply.is_standby_redirect and not request.follows_standby:
                self._route.forget_active_node()
                return reply
            has_met_standby |= reply.is_standby_redirect
            redirects += 1
            if redirects > MOST_REDIRECTS:
                # Where api_addr names a load balancer, an election sends a call from one standby to the next.
                kind = ActiveNodeUnsentError if has_met_standby else VaultError
                raise kind(
                    f"{self._server.url} redirected more than {MOST_REDIRECTS} times. Check each node's api_addr.",
                    reason="unreachable",
                )
            origin, target, reply = self._follow(origin, target, reply.location, request)
        if has_met_standby and (reply.has_no_active_node or reply.is_sealed):
            self._route.forget_active_node()
        elif has_met_standby:
            self._route.active_node_url = str(origin) + target.partition("/v1/")[0]
        if origin != first:
            return dataclasses.replace(reply, redirected_to=origin)
        if reply.status < 500 and request.call.path not in UNAUTHENTICATED:
            self._route.has_answered_without_redirect = True
        return reply

    def _follow(self, origin: Origin, target: str, location: str, request: _Request) -> tuple[Origin, str, Reply]:
        """Follow one redirect. Return where it has led, and the reply from there."""
        first = self._server.address.origin
        try:
            origin, target = self._redirect(origin, target, location)
            return origin, target, self._send_to(origin, target, request)
        except (UnsentError, UnansweredError) as error:
            if origin == first:
                raise
            self._route.forget_active_node()
            kind = ActiveNodeUnsentError if isinstance(error, UnsentError) else ActiveNodeUnansweredError
            raise kind(f"The standby {first} redirected to {origin} as the active node. {error}") from None
        except (ForbiddenAddressError, UntrustedError) as error:
            if not self._route.has_answered_without_redirect:
                raise
            # A standby that usually forwards calls redirects them only while the active node is changing.
            raise ActiveNodeUnsentError(f"The standby {first} has stopped forwarding calls. {error}") from None

    def _redirect(self, origin: Origin, target: str, location: str) -> tuple[Origin, str]:
        """Return where a Location header leads, or refuse to go there."""
        # A relative redirect stays on a unix socket, for which this name stands.
        base = "http://socket.invalid" if origin.scheme == "unix" else str(origin)
        try:
            to = address.parse(urllib.parse.urljoin(base + target, location))
        except ValueError:
            to = None
        if not to or to.origin.scheme not in ("http", "https"):
            raise VaultError(
                f"{origin} redirects to something that is no http or https address. Check the active node's api_addr.",
                reason="unreachable",
            )
        if not self._server.follows_redirects:
            problem = f"to {to.origin}, and VAULT_DISABLE_REDIRECTS is set. Use the active node's address."
        elif (origin.scheme, to.origin.scheme) == ("https", "http"):
            problem = (
                f"to {to.origin}, where the token would travel unencrypted, so it was not sent there. "
                "Set the active node's api_addr to an https address."
            )
        else:
            return origin if str(to.origin) == base else to.origin, to.target or "/"
        raise ForbiddenAddressError(f"{origin} redirects {problem}", reason="unreachable")

    def _send_to(self, origin: Origin, target: str, request: _Request) -> Reply:
        """Send the call to one node. If the node refuses our request to forward it, send it again without that."""
        try:
            reply = self._exchange(origin, target, request)
            if reply.status == 400 and reply.errors.startswith("forwarding via header X-Vault-Inconsistent"):
                self._index.stop_asking_to_forward()
                reply = self._exchange(origin, target, request)
        except UntrustedError:
            self._connections.reset()
            raise
        except connections.FAILURES as error:
            raise self._connections.explain(error, origin, request.timeout) from None
        self._route.notice_reply(reply)
        return reply

    def _exchange(self, origin: Origin, target: str, request: _Request) -> Reply:
        """Make one HTTP request, and read its response up to the size limit."""
        connections.RAISE_IF_CANCELLED.get()()
        call, pool, index_headers = request.call, self._connections.pool_for(origin), self._index.headers
        response = pool.urlopen(
            call.method,
            f"{origin}{target}" if pool.proxy and origin.scheme == "http" else target,
            body=None if call.body is None else json.dumps(call.body).encode(),
            headers=index_headers | self._headers(origin, request),
            timeout=request.timeout,
            retries=False,
            redirect=False,
            assert_same_host=False,
            preload_content=False,
            enforce_content_length=True,
        )
        content = bytearray()
        for chunk in response.stream(1 << 16, decode_content=False):
            content += chunk
            if len(content) > LARGEST_REPLY:
                response.close()
                raise OversizeError(f"The reply to '{call.path}' is over the limit of {LARGEST_REPLY >> 20} MiB.")
        response.release_conn()
        reply = parse_reply(call, response.status, response.headers, content)
        if call.method != "GET" or (reply.body or {}).get("lease_id"):
            self._index.advance(response.headers.get("X-Vault-Index"), sent=index_headers)
        return reply

    def _headers(self, origin: Origin, request: _Request) -> dict[str, str]:
        """Return the headers of a request to one node."""
        server, call = self._server, request.call
        headers = HEADERS | dict(server.headers)
        if origin == server.address.origin:
            # A user and password in the URL are for a proxy in front of that address, and for no other node.
            headers |= server.address.basic_auth("Authorization")
        if call.body is not None:
            headers["Content-Type"] = "application/merge-patch+json" if call.method == "PATCH" else "application/json"
        if call.method != "GET" or call.is_probe:
            # A caching Vault Proxy answers equal requests with one token or lease, which is then not ours to revoke.
            headers["X-Gatehouse-Nonce"] = os.urandom(12).hex()
        optional = {
            "X-Vault-Token": request.token,
            "X-Vault-Namespace": server.namespace,
            "X-Vault-Wrap-Ttl": call.wrap_ttl,
        }
        return headers | {name: text for name, text in optional.items() if text}


class ConsistencyIndex:
    """Lets a run read its own writes where standbys serve reads, as in Vault Enterprise and OpenBao.

    The reply to a write names the state of storage in `X-Vault-Index`. Later requests carry the newest index, and a
    standby that is behind it forwards them to the active node.
    """

    def __init__(self) -> None:
        self.headers: dict[str, str] = {}
        self._forwarding = {"X-Vault-Inconsistent": "forward-active-node"}
        self._lock = threading.Lock()

    def stop_asking_to_forward(self) -> None:
        """Send the index alone, for a listener that forbids forwarding. A standby then answers 412, which we retry."""
        with self._lock:
            self._forwarding = {}
            self.headers = {name: text for name, text in self.headers.items() if name == "X-Vault-Index"}

    def advance(self, index: str | None, sent: dict[str, str]) -> None:
        """Remember the index of a reply. `sent` is what `headers` was when its request left."""
        if not (index and fits_a_header(index)):
            return
        with self._lock:
            if self.headers is not sent:
                # Another write was in flight, and the replies need not arrive in the order of the writes.
                index = max(index, self.headers["X-Vault-Index"], key=_counters)
            self.headers = {"X-Vault-Index": index, **self._forwarding}


def _counters(index: str) -> list[int]:
    """Return the numbers in an index, by which two indexes are ordered."""
    with contextlib.suppress(ValueError):
        index = base64.b64decode(index).decode("ascii")
    return [int(number) for number in re.findall(r"[0-9]{1,30}", index)]
