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

from ..._ssh.tunnel import Tunnel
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

LARGEST_REPLY = 16 * 1024 * 1024
REDIRECTS = (301, 302, 307, 308)
MOST_REDIRECTS = 5
HEADERS = {"User-Agent": "gatehouse.core", "X-Vault-Request": "true"}


class ActiveNodeUnsentError(UnsentError):
    """A standby redirected the call to the active node, and we could not or would not connect to that node."""


class ActiveNodeUnansweredError(UnansweredError):
    """A standby redirected the call to the active node, and no complete answer came back from that node."""


class Transport:
    """Sends calls to one server, over connections that it keeps open. It does not retry, and it keeps no token."""

    def __init__(self, server: Server, index: ConsistencyIndex, tunnel: Tunnel | None) -> None:
        self._server, self._index = server, index
        self._connections = connections.Connections(server, tunnel)
        self._forwarded_at: float | None = None
        """When the active node last answered a call that was sent to the server's address, without a redirect."""

    def send(self, call: Call, token: str, timeout: int, is_cancelled: Callable[[], bool] = lambda: False) -> Reply:
        """Return the reply, whatever its status. Once this has returned or is cancelled, nothing more is sent."""
        is_waiting = True

        def raise_if_cancelled() -> None:
            if not is_waiting or is_cancelled():
                raise CancelledError

        def work() -> Reply:
            connections.RAISE_IF_CANCELLED.set(raise_if_cancelled)
            return self._follow_redirects(call, token, timeout)

        try:
            # The socket's own timeout comes first, because it knows whether a connection was made.
            return within(timeout + 0.5, work)
        except TimeoutError:
            raise self._connections.timeout_error(self._server.address.origin, timeout) from None
        finally:
            is_waiting = False

    def _follow_redirects(self, call: Call, token: str, timeout: int) -> Reply:
        """Send the call to the server's address, and then to the active node if a standby redirects it there."""
        first = self._server.address.origin
        origin, target = first, self._server.address.target + call.target
        sent_at = time.monotonic()
        reply = self._send_to(origin, target, call, token, timeout)
        was_forwarded = self._may_have_been_forwarded(call, sent_at)
        redirects = 0
        while reply.status in REDIRECTS and reply.location:
            redirects += 1
            if redirects > MOST_REDIRECTS:
                raise VaultError(
                    f"{self._server.url} redirected more than {MOST_REDIRECTS} times. Check each node's api_addr.",
                    reason="unreachable",
                )
            try:
                origin, target = self._redirect(origin, target, reply.location)
                reply = self._send_to(origin, target, call, token, timeout)
            except (UnsentError, UnansweredError) as error:
                if origin == first:
                    raise
                is_unsent = isinstance(error, UnsentError) and not was_forwarded
                kind = ActiveNodeUnsentError if is_unsent else ActiveNodeUnansweredError
                raise kind(f"The standby {first} redirected to {origin} as the active node. {error}") from None
            except (ForbiddenAddressError, UntrustedError) as error:
                if self._forwarded_at is None:
                    raise
                # A standby that usually forwards calls redirects them only while the active node is changing.
                raise ActiveNodeUnsentError(f"The standby {first} has stopped forwarding calls. {error}") from None
        if origin != first:
            return dataclasses.replace(reply, redirected_to=origin)
        if reply.status < 500 and call.path not in UNAUTHENTICATED:  # A standby answers those by itself.
            self._forwarded_at = time.monotonic()
        return reply

    def _may_have_been_forwarded(self, call: Call, sent_at: float) -> bool:
        """Tell whether a standby that has just redirected a call had most likely forwarded it first.

        A standby gives the same redirect in both cases. But if it has answered another call since this one left, the
        active node was still alive then. A write with check-and-set can be sent again in any case.
        """
        options = (call.body or {}).get("options")
        if isinstance(options, dict) and "cas" in options:
            return False
        return self._forwarded_at is not None and self._forwarded_at > sent_at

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

    def _send_to(self, origin: Origin, target: str, call: Call, token: str, timeout: int) -> Reply:
        """Send the call to one node. If the node refuses our request to forward it, send it again without that."""
        try:
            reply = self._exchange(origin, target, call, token, timeout)
            if reply.status == 400 and reply.errors.startswith("forwarding via header X-Vault-Inconsistent"):
                self._index.stop_asking_to_forward()
                reply = self._exchange(origin, target, call, token, timeout)
        except UntrustedError:
            self._connections.reset()
            raise
        except connections.FAILURES as error:
            raise self._connections.explain(error, origin, timeout) from None
        return reply

    def _exchange(self, origin: Origin, target: str, call: Call, token: str, timeout: int) -> Reply:
        """Make one HTTP request, and read its response up to the size limit."""
        connections.RAISE_IF_CANCELLED.get()()
        pool, index_headers = self._connections.pool_for(origin), self._index.headers
        response = pool.urlopen(
            call.method,
            f"{origin}{target}" if pool.proxy and origin.scheme == "http" else target,
            body=None if call.body is None else json.dumps(call.body).encode(),
            headers=index_headers | self._headers(origin, call, token),
            timeout=timeout,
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

    def _headers(self, origin: Origin, call: Call, token: str) -> dict[str, str]:
        server = self._server
        headers = HEADERS | dict(server.headers)
        if origin == server.address.origin:
            # A user and password in the URL are for a proxy in front of that address, and for no other node.
            headers |= server.address.basic_auth("Authorization")
        if call.body is not None:
            headers["Content-Type"] = "application/merge-patch+json" if call.method == "PATCH" else "application/json"
        if call.method != "GET" or call.is_probe:
            # A caching Vault Proxy answers equal requests with one token or lease, which is then not ours to revoke.
            headers["X-Gatehouse-Nonce"] = os.urandom(12).hex()
        optional = {"X-Vault-Token": token, "X-Vault-Namespace": server.namespace, "X-Vault-Wrap-Ttl": call.wrap_ttl}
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
