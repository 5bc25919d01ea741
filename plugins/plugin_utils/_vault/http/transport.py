# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Carries one call to Vault: within a deadline and a size limit, and across a standby's redirect."""

from __future__ import annotations

import json
import os
import urllib.parse
from collections.abc import Callable

from ..._ssh.tunnel import Tunnel
from ..._util.threads import within
from ..config import address
from ..config.address import Origin
from ..config.settings import Server
from ..errors import GoneError, OversizeError, UntrustedError, VaultError
from . import connections, replies
from .consistency import Index
from .messages import Call, Reply

LARGEST_REPLY = 16 * 1024 * 1024
MOST_REDIRECTS = 5
HEADERS = {"User-Agent": "gatehouse.core", "X-Vault-Request": "true"}


class Transport:
    def __init__(self, server: Server, index: Index, tunnel: Tunnel | None) -> None:
        self._server, self._index = server, index
        self._connections = connections.Connections(server, tunnel)

    def send(self, call: Call, token: str, timeout: int, is_gone: Callable[[], bool] = bool) -> Reply:
        """Once this has returned, or `is_gone` is true, no part of the call leaves."""
        waiting = True

        def insist() -> None:
            if not waiting or is_gone():
                raise GoneError

        def work() -> Reply:
            connections.INSIST.set(insist)
            return self._follow(call, token, timeout)

        try:
            # The socket's own timeout comes first, because it knows whether a connection was made.
            return within(timeout + 0.5, work)
        except TimeoutError:
            raise connections.too_slow(self._server.address.origin, timeout) from None
        except UntrustedError:
            self._connections.forget()
            raise
        finally:
            waiting = False

    def _follow(self, call: Call, token: str, timeout: int) -> Reply:
        origin, target = self._server.address.origin, self._server.address.target + call.target
        for _hop in range(MOST_REDIRECTS + 1):
            try:
                reply = self._exchange(origin, target, call, token, timeout)
                if self._index.is_refused(reply):
                    reply = self._exchange(origin, target, call, token, timeout)
            except connections.FAILURES as error:
                raise connections.explain(error, origin, timeout) from None
            if reply.status not in (301, 302, 307, 308) or not reply.location:
                return reply
            origin, target = self._redirect(origin, target, reply.location)
        raise VaultError(
            f"{self._server.url} redirected more than {MOST_REDIRECTS} times. Check each node's api_addr.",
            reason="unreachable",
        )

    def _redirect(self, origin: Origin, target: str, location: str) -> tuple[Origin, str]:
        # A relative redirect stays on a unix socket, for which this name stands.
        base = "http://socket.invalid" if origin.scheme == "unix" else str(origin)
        try:
            to = address.parse(urllib.parse.urljoin(base + target, location))
        except ValueError:
            to = None
        if not to or to.origin.scheme not in ("http", "https"):
            problem = "to something that is no http or https address. Check the active node's api_addr."
        elif not self._server.follows_redirects:
            problem = f"to {to.origin}, and VAULT_DISABLE_REDIRECTS is set. Use the active node's address."
        elif (origin.scheme, to.origin.scheme) == ("https", "http"):
            problem = (
                f"to {to.origin}, where the token would travel unencrypted, so it was not sent there. "
                "Set the active node's api_addr to an https address."
            )
        else:
            return origin if str(to.origin) == base else to.origin, to.target or "/"
        raise VaultError(f"{origin} redirects {problem}", reason="unreachable")

    def _exchange(self, origin: Origin, target: str, call: Call, token: str, timeout: int) -> Reply:
        connections.INSIST.get()()
        pool, known = self._connections.to(origin), self._index.headers
        response = pool.urlopen(
            call.method,
            f"{origin}{target}" if pool.proxy and origin.scheme == "http" else target,
            body=None if call.body is None else json.dumps(call.body).encode(),
            headers=known | self._headers(origin, call, token),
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
        reply = replies.parse(call, response.status, response.headers, content)
        if call.method != "GET" or (reply.body or {}).get("lease_id"):
            self._index.notice(response.headers.get("X-Vault-Index"), sent=known)
        return reply

    def _headers(self, origin: Origin, call: Call, token: str) -> dict[str, str]:
        server = self._server
        content_type = "application/merge-patch+json" if call.method == "PATCH" else "application/json"
        own = {
            "Content-Type": call.body is not None and content_type,
            "X-Vault-Token": token,
            "X-Vault-Namespace": server.namespace,
            "X-Vault-Wrap-Ttl": call.wrap_ttl,
            # A caching Vault Proxy answers equal requests with one token or lease, which is then not ours to revoke.
            "X-Gatehouse-Nonce": (call.method != "GET" or call.is_probe) and os.urandom(12).hex(),
        }
        # A user and password in the URL are for a proxy in front of Vault.
        basic_auth = server.address.basic_auth("Authorization") if origin == server.address.origin else {}
        return HEADERS | dict(server.headers) | basic_auth | {name: text for name, text in own.items() if text}
