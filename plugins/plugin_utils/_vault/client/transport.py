# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Carries one call to Vault through hvac: within a deadline and a size limit, and across a standby's redirect."""

from __future__ import annotations

import json
import socket
import ssl
import time
import urllib.parse
from collections.abc import Iterator

import hvac.adapters
import requests
import urllib3

from ..._threads import within
from .calls import Call, Reply, refuse_deep
from .errors import Reason, VaultError
from .session import SOCKET_URL, Session, proxies_for
from .settings import Server

LARGEST_REPLY = 16 * 1024 * 1024
MOST_REDIRECTS = 5
# Load balancers forget an idle connection without a word, and the next request on it is then lost.
LONGEST_IDLE = 30


class UnsentError(VaultError):
    """No connection was made, so Vault has not seen the call."""

    reason: Reason = "unreachable"


class UnansweredError(VaultError):
    """The call may have reached Vault, and no whole answer came back."""

    reason: Reason = "unreachable"


class Transport:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._session = Session(server)
        self._proxies: dict[str, dict[str, str]] = {}
        self._last_used = time.monotonic()

    def send(self, call: Call, token: str, timeout: int) -> Reply:
        if time.monotonic() - self._last_used > LONGEST_IDLE:
            self._session.close()
        self._last_used = time.monotonic()
        try:
            # The socket's own timeout comes first, because it knows whether a connection was made.
            return within(timeout + 0.5, lambda: self._follow(call, token, timeout))
        except TimeoutError:
            raise self._too_slow(timeout) from None

    def _follow(self, call: Call, token: str, timeout: int) -> Reply:
        base, target = SOCKET_URL if self._server.url.startswith("unix:") else self._server.url, call.target
        for _hop in range(MOST_REDIRECTS + 1):
            try:
                reply = self._exchange(base, target, call, token, timeout)
            except (requests.RequestException, urllib3.exceptions.HTTPError, OSError) as error:
                raise self._explain(error, base, timeout) from None
            if reply.status not in (301, 302, 307, 308) or not reply.location:
                return reply
            to = urllib.parse.urlsplit(urllib.parse.urljoin(base + target, reply.location))
            if to.scheme != "https" and (base.startswith("https:") or to.scheme != "http"):
                raise VaultError(
                    f"{base} redirects to {to.scheme}://{to.netloc}, where the token would travel unencrypted, so it "
                    "was not sent there. Set the active node's api_addr to an https address."
                )
            base, target = f"{to.scheme}://{to.netloc}", to.path + (f"?{to.query}" if to.query else "")
        raise VaultError(f"{self._server.url} redirected more than {MOST_REDIRECTS} times. Check each node's api_addr.")

    def _exchange(self, base: str, target: str, call: Call, token: str, timeout: int) -> Reply:
        if base not in self._proxies:
            self._proxies[base] = proxies_for(self._server, base)
        adapter = hvac.adapters.RawAdapter(
            base_uri=base,
            token=token,
            namespace=self._server.namespace,
            session=self._session,
            timeout=timeout,
            proxies=self._proxies[base],
            allow_redirects=False,
            ignore_exceptions=True,
        )
        headers = dict(self._server.headers)
        if call.method == "PATCH":
            headers["Content-Type"] = "application/merge-patch+json"
        with adapter.request(call.method, target, headers=headers, json=call.body, wrap_ttl=call.wrap_ttl) as response:
            content = bytearray()
            for chunk in response.raw.stream(1 << 16, decode_content=False):
                content += chunk
                if len(content) > LARGEST_REPLY:
                    raise VaultError(f"The reply to '{call.path}' is over the limit of {LARGEST_REPLY >> 20} MiB.")
        return _parse(response, content, call)

    def _too_slow(self, timeout: int) -> VaultError:
        return UnansweredError(
            f"Vault at {self._server.url} did not answer within {timeout} seconds. Check it, or raise timeout."
        )

    def _explain(self, error: Exception, base: str, timeout: int) -> VaultError:
        where = self._server.url if base == SOCKET_URL else base
        chain = list(_causes(error))
        cause = next((link.strerror for link in reversed(chain) if isinstance(link, OSError) and link.strerror), None)

        def has(*kinds: type[BaseException]) -> bool:
            return any(isinstance(link, kinds) for link in chain)

        if has(ssl.SSLCertVerificationError):
            return VaultError(
                f"TLS: the certificate of {where} is not trusted ({cause or chain[-1]}). Set ca_cert or VAULT_CACERT "
                "to the CA that signed it, and use an address that the certificate names."
            )
        if has(ssl.SSLError) and not has(ssl.SSLEOFError):
            return VaultError(
                f"TLS with {where} failed ({cause}). If that port speaks plain HTTP, use http://; if it asks for a "
                "client certificate, set client_cert and client_key."
            )
        if has(requests.exceptions.ProxyError, requests.exceptions.InvalidSchema, requests.exceptions.InvalidProxyURL):
            return UnsentError(
                f"No connection to {where} through the proxy ({cause or 'it refused'}). Check proxies, HTTPS_PROXY and "
                "NO_PROXY, or set use_proxy to false."
            )
        if has(urllib3.exceptions.ConnectTimeoutError, requests.exceptions.InvalidURL):
            return UnsentError(
                f"No connection to Vault at {where} ({cause or 'timed out'}). Check the address, and that the "
                "controller can reach it."
            )
        if has(TimeoutError, socket.timeout):
            return self._too_slow(timeout)
        advice = " It may want a client certificate (client_cert and client_key)." if base.startswith("https:") else ""
        return UnansweredError(f"The connection to Vault at {where} was cut before the reply was whole.{advice}")


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def _parse(response: requests.Response, content: bytearray, call: Call) -> Reply:
    try:
        body = json.loads(content)
    except (ValueError, RecursionError):
        body = None
    refuse_deep(body, f"The reply to '{call.path}'")
    is_object = isinstance(body, dict)
    return Reply(
        status=response.status_code,
        body=body if is_object else None,
        text="" if is_object else content.decode(errors="replace"),
        content_type=response.headers.get("Content-Type", "").partition(";")[0],
        retry_after=response.headers.get("Retry-After"),
        location=response.headers.get("Location"),
    )
