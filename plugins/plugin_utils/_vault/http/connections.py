# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Opens connections: to an address or a socket, through the proxy that the settings choose, with their TLS."""

from __future__ import annotations

import contextvars
import functools
import http.client
import os
import socket
import ssl
import time
from collections.abc import Callable
from typing import Any

import urllib3

from ..._imports.require import require
from ..._ssh.tunnel import Tunnel
from ..config import address
from ..config.address import Address, Origin
from ..config.settings import Server
from ..errors import UnansweredError, UnsentError, UntrustedError, VaultError

CONNECTIONS = 64
# Load balancers forget an idle connection without a word, and the next request on it is then lost.
LONGEST_IDLE = 30
# What these say in the controller's environment is not the play's choice.
OWN_PROXIES = (
    "ANSIBLE_HASHI_VAULT_PROXIES",
    "VAULT_PROXY_ADDR",
    "VAULT_HTTP_PROXY",
    "BAO_PROXY_ADDR",
    "BAO_HTTP_PROXY",
)
FAILURES = (OSError, ValueError, http.client.HTTPException, urllib3.exceptions.HTTPError)
# Raises if the request of this thread is no longer wanted. A connection can take longer to open than its task lasts.
INSIST: contextvars.ContextVar[Callable[[], None]] = contextvars.ContextVar("insist")


class Connections:
    def __init__(self, server: Server, tunnel: Tunnel | None) -> None:
        self._server, self._tunnel = server, tunnel
        self._pools: dict[Origin, urllib3.HTTPConnectionPool] = {}
        self._last_used = time.monotonic()

    def to(self, origin: Origin) -> urllib3.HTTPConnectionPool:
        if time.monotonic() - self._last_used > LONGEST_IDLE:
            self._pools = {}
        self._last_used = time.monotonic()
        return self._pools.get(origin) or self._pools.setdefault(origin, self._pool(origin))

    def forget(self) -> None:
        """Load the authorities anew, since the play may install the one that was missing."""
        self._pools = {}
        vars(self).pop("_tls", None)

    @functools.cached_property
    def _tls(self) -> dict[str, Any]:
        context, name = self._server.tls.context(), self._server.tls.server_name
        return {"ssl_context": context, "cert_reqs": context.verify_mode, "server_hostname": name or None}

    def _pool(self, origin: Origin) -> urllib3.HTTPConnectionPool:
        self._insist_on_trust(origin)
        proxy = self._proxy(origin)
        if origin.scheme == "unix":
            pool = urllib3.HTTPConnectionPool("localhost", maxsize=CONNECTIONS)
        else:
            options = {"maxsize": CONNECTIONS, **(self._tls if origin.scheme == "https" else {})}
            pool = _manager(proxy).connection_from_host(origin.host, origin.port, origin.scheme, options)
        pool.ConnectionCls = self._connection_class(pool.ConnectionCls, origin, proxy)
        return pool

    def _connection_class(self, base: Any, origin: Origin, proxy: Address | None) -> Any:
        name = self._server.url if origin == self._server.address.origin else str(origin)
        tunnel = self._tunnel

        class Connection(base):  # type: ignore[misc]
            def _new_conn(self) -> socket.socket:
                """Every socket to Vault is opened here."""
                if tunnel:
                    return tunnel.connect(origin.host, origin.port, self.timeout)
                return _open_unix(origin.host, self.timeout) if origin.scheme == "unix" else super()._new_conn()

            def connect(self) -> None:
                try:
                    super().connect()
                except FAILURES as error:
                    raise _tls_failure(error, origin) or _no_connection(error, name, proxy) from None
                INSIST.get()()

        return Connection

    def _proxy(self, origin: Origin) -> Address | None:
        if not self._server.use_proxy or origin.scheme == "unix":
            return None
        proxies = _usual_proxies(origin) | dict(self._server.proxies)
        keys = (f"{origin.scheme}://{origin.host}", origin.scheme, f"all://{origin.host}", "all")
        if not (url := next((proxies[key] for key in keys if key in proxies), "")):
            return None
        proxy = address.parse(url if "://" in url else f"http://{url}")
        if not proxy or proxy.origin.scheme == "unix":
            raise VaultError(
                f"The proxy for {origin} must look like http://HOST:PORT, https://HOST:PORT or socks5h://HOST:PORT. "
                "Check proxies, VAULT_PROXY_ADDR and HTTPS_PROXY."
            )
        if url in dict(self._server.proxies).values() and url not in map(os.environ.get, OWN_PROXIES):
            self._insist_on_trust(proxy.origin)
        return proxy

    def _insist_on_trust(self, origin: Origin) -> None:
        if self._server.trusted is not None and origin not in self._server.trusted:
            raise VaultError(
                f"{origin} is not in trusted_urls, so nothing was sent there. If it is yours, add it to "
                "ANSIBLE_HASHI_VAULT_TRUSTED_URLS or ansible.cfg. If not, find out what chose it."
            )


def _usual_proxies(origin: Origin) -> dict[str, str]:
    """Return what HTTPS_PROXY, NO_PROXY and their kin say. As for the `vault` command, loopback is reached directly."""
    if origin.is_loopback or not any(name.lower().endswith("_proxy") for name in os.environ):
        return {}
    from requests.utils import get_environ_proxies

    return dict(get_environ_proxies(str(origin)))


def _manager(proxy: Address | None) -> urllib3.PoolManager:
    if not proxy:
        return urllib3.PoolManager()
    if proxy.origin.scheme.startswith("socks"):
        require("socks")
        from urllib3.contrib.socks import SOCKSProxyManager

        user, _colon, password = proxy.user_and_password.partition(":")
        return SOCKSProxyManager(str(proxy.origin), user or None, password or None)
    return urllib3.ProxyManager(str(proxy.origin), proxy_headers=proxy.basic_auth("Proxy-Authorization"))


def _open_unix(path: str, timeout: float) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.connect(path)
    except OSError:
        connection.close()
        raise
    connection.settimeout(timeout)
    return connection


def explain(error: Exception, origin: Origin, timeout: int) -> VaultError:
    """Return the error of a connection that was open."""
    if isinstance(error, urllib3.exceptions.TimeoutError) or _find(error, socket.timeout):
        return too_slow(origin, timeout)
    advice = " It may want a client certificate (client_cert and client_key)." * (origin.scheme == "https")
    if isinstance(_find(error, http.client.BadStatusLine), (type(None), ConnectionError)):
        problem = f"was cut before the reply was whole.{advice}"
    else:
        problem = "gave a reply that is not HTTP. Check the address's port."
    return _tls_failure(error, origin) or UnansweredError(f"The connection to Vault at {origin} {problem}")


def too_slow(origin: Origin, timeout: int) -> VaultError:
    return UnansweredError(f"Vault at {origin} did not answer within {timeout} seconds. Check it, or raise timeout.")


def _tls_failure(error: Exception, origin: Origin) -> VaultError | None:
    if _find(error, ssl.SSLCertVerificationError, urllib3.connection.CertificateError):  # type: ignore[attr-defined]
        cause = getattr(_find(error, ssl.SSLCertVerificationError), "verify_message", "a mismatch of names")
        return UntrustedError(
            f"TLS: the certificate of {origin} is not trusted ({cause}). Set ca_cert or VAULT_CACERT to the CA that "
            "signed it, and use an address that the certificate names, or VAULT_TLS_SERVER_NAME."
        )
    if _find(error, ssl.SSLError) and not _find(error, ssl.SSLEOFError):
        return VaultError(
            f"TLS with {origin} failed ({_cause(error)}). If that port speaks plain HTTP, use http://; if it asks for "
            "a client certificate, set client_cert and client_key.",
            reason="unreachable",
        )
    return None


def _no_connection(error: Exception, name: str, proxy: Address | None) -> VaultError:
    if proxy:
        return UnsentError(
            f"No connection to {name} through the proxy {proxy.origin} ({_cause(error)}). Check proxies, HTTPS_PROXY "
            "and NO_PROXY, or set use_proxy to false."
        )
    return UnsentError(
        f"No connection to Vault at {name} ({_cause(error)}). Check the address, and that the controller can reach it."
    )


def _chain(error: BaseException | None) -> list[BaseException]:
    return [error, *_chain(error.__cause__ or error.__context__)] if error else []


def _find(error: Exception, *kinds: type[BaseException]) -> BaseException | None:
    return next((link for link in _chain(error) if isinstance(link, kinds)), None)


def _cause(error: Exception) -> str:
    root = _chain(error)[-1]
    return str(getattr(root, "strerror", None) or root)[:200]
