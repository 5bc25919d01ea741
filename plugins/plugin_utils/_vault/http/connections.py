# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Opens the connections to Vault, with the proxy, tunnel and TLS that the settings choose, and explains failures."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import http.client
import os
import socket
import ssl
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..._imports.require import require
from ..config import address
from ..config.address import Address, Origin
from ..config.settings import Server
from ..errors import ForbiddenAddressError, UnansweredError, UnsentError, UntrustedError, VaultError

# Ansible's tools import this file without third-party packages. For a request, `service.py` has required them.
with contextlib.suppress(ImportError):
    import urllib3
    from requests.utils import get_environ_proxies

    FAILURES = (OSError, ValueError, http.client.HTTPException, urllib3.exceptions.HTTPError)

if TYPE_CHECKING:
    from ..._ssh.tunnel import Tunnel

CONNECTIONS = 64
# Load balancers forget an idle connection without a word, and the next request on it is then lost.
LONGEST_IDLE = 30
# A proxy that one of these names in the controller's environment was not chosen by the play, and so is trusted.
PROXY_VARIABLES = (
    "ANSIBLE_HASHI_VAULT_PROXIES",
    "VAULT_PROXY_ADDR",
    "VAULT_HTTP_PROXY",
    "BAO_PROXY_ADDR",
    "BAO_HTTP_PROXY",
)
# Raises if this thread's call is no longer wanted. A connection can take longer to open than its task lasts.
RAISE_IF_CANCELLED: contextvars.ContextVar[Callable[[], None]] = contextvars.ContextVar("raise_if_cancelled")


class Connections:
    """Keeps one pool of connections for each node that the calls to a server lead to."""

    def __init__(self, server: Server, tunnel: Tunnel | None) -> None:
        self._server, self._tunnel = server, tunnel
        self._pools: dict[Origin, urllib3.HTTPConnectionPool] = {}
        self._last_used = time.monotonic()

    def pool_for(self, origin: Origin) -> urllib3.HTTPConnectionPool:
        """Return the pool for a node, or refuse a node that is not in `trusted_urls`."""
        if time.monotonic() - self._last_used > LONGEST_IDLE:
            self._pools = {}
        self._last_used = time.monotonic()
        return self._pools.get(origin) or self._pools.setdefault(origin, self._new_pool(origin))

    def reset(self) -> None:
        """Drop the pools. Drop the loaded CA certificates too, since the play may install a CA that was missing."""
        self._pools = {}
        vars(self).pop("_tls_options", None)

    def explain(self, error: Exception, origin: Origin, timeout: int) -> VaultError:
        """Return our error for the failure of a connection that was already open."""
        if isinstance(error, urllib3.exceptions.TimeoutError) or _find(error, socket.timeout):
            return self.timeout_error(origin, timeout)
        if tls_error := _tls_error(error, origin):
            return tls_error
        bad_status_line = _find(error, http.client.BadStatusLine)
        # http.client also reports a connection that closes before the reply as a bad status line.
        if bad_status_line and not isinstance(bad_status_line, ConnectionError):
            problem = "gave a reply that is not HTTP. Check the address's port."
        else:
            problem = "was cut before the reply was whole."
            if origin.scheme == "https":
                problem += " It may want a client certificate (client_cert and client_key)."
        return UnansweredError(f"The connection to Vault at {origin} {problem}")

    def timeout_error(self, origin: Origin, timeout: int) -> VaultError:
        """Return the error for a node that did not answer. Through a tunnel, the tunnel's host may be the cause."""
        message = f"Vault at {origin} did not answer within {timeout} seconds. Check it, or raise timeout."
        if via := self._server.via:
            message += f" It is reached via {via.name}, which may be what hangs: check that ssh to {via.name} works."
        return UnansweredError(message)

    @functools.cached_property
    def _tls_options(self) -> dict[str, Any]:
        return _pool_options(self._server.tls.context(), self._server.tls.server_name)

    def _new_pool(self, origin: Origin) -> urllib3.HTTPConnectionPool:
        """Create the pool for a node, with the TLS settings for that node or for its proxy."""
        self._refuse_untrusted(origin)
        proxy = self._proxy(origin)
        if origin.scheme == "unix":
            pool = urllib3.HTTPConnectionPool("localhost", maxsize=CONNECTIONS)
        else:
            options = {"maxsize": CONNECTIONS}
            if origin.scheme == "https":
                options |= self._tls_options
            elif proxy and proxy.origin.scheme == "https":
                options |= _pool_options(self._server.tls.proxy_context())
            pool = _manager(proxy).connection_from_host(origin.host, origin.port, origin.scheme, options)
        pool.ConnectionCls = self._connection_class(pool.ConnectionCls, origin, proxy)
        return pool

    def _connection_class(self, base: Any, origin: Origin, proxy: Address | None) -> Any:
        """Return a subclass of urllib3's connection that opens its socket our way, and raises our errors."""
        server, tunnel = self._server, self._tunnel
        the_proxy = f"the proxy {proxy.origin}" if proxy else ""
        # A request for an http address makes no TLS handshake but the one with an https proxy.
        tls_peer = the_proxy if origin.scheme == "http" else str(origin)

        class Connection(base):  # type: ignore[misc]
            """Connects to one node of Vault."""

            def _new_conn(self) -> socket.socket:
                """Open the socket. Every socket to Vault is opened here."""
                if tunnel:
                    return _open_through(tunnel, origin, self.timeout)
                return _open_unix(origin.host, self.timeout) if origin.scheme == "unix" else super()._new_conn()

            def _connect_tls_proxy(self, hostname: str, sock: socket.socket) -> ssl.SSLSocket:
                """Start TLS with an https proxy. Given a context of ours, urllib3 1 would not check the name."""
                context = server.tls.proxy_context()
                context.check_hostname = server.tls.verify
                try:
                    return context.wrap_socket(sock, server_hostname=hostname)
                except ssl.SSLError as error:
                    raise _tls_error(error, the_proxy) or error from None

            def connect(self) -> None:
                try:
                    super().connect()
                except FAILURES as error:
                    raise _tls_error(error, tls_peer) or _connect_error(error, server, origin, proxy) from None
                RAISE_IF_CANCELLED.get()()

        return Connection

    def _proxy(self, origin: Origin) -> Address | None:
        """Return the proxy through which a node is reached, if there is one."""
        if not self._server.use_proxy or origin.scheme == "unix":
            return None
        proxies = _environment_proxies(origin) | dict(self._server.proxies)
        keys = (f"{origin.scheme}://{origin.host}", origin.scheme, f"all://{origin.host}", "all")
        if not (url := next((proxies[key] for key in keys if key in proxies), "")):
            return None
        proxy = address.parse(url if "://" in url else f"http://{url}")
        if not proxy or proxy.origin.scheme == "unix":
            raise VaultError(
                f"The proxy for {origin} must look like http://HOST:PORT, https://HOST:PORT or socks5h://HOST:PORT. "
                "Check proxies, VAULT_PROXY_ADDR and HTTPS_PROXY."
            )
        if url in dict(self._server.proxies).values() and url not in map(os.environ.get, PROXY_VARIABLES):
            self._refuse_untrusted(proxy.origin)
        return proxy

    def _refuse_untrusted(self, origin: Origin) -> None:
        if self._server.trusted is not None and origin not in self._server.trusted:
            raise ForbiddenAddressError(
                f"{origin} is not in trusted_urls, so nothing was sent there. If it is yours, add it to "
                "ANSIBLE_HASHI_VAULT_TRUSTED_URLS or ansible.cfg. If not, find out what chose it."
            )


def _environment_proxies(origin: Origin) -> dict[str, str]:
    """Return the proxies that HTTPS_PROXY and NO_PROXY choose. Like the `vault` command, we use none for loopback."""
    if origin.is_loopback or not any(name.lower().endswith("_proxy") for name in os.environ):
        return {}
    return dict(get_environ_proxies(str(origin)))


def _pool_options(context: ssl.SSLContext, server_name: str = "") -> dict[str, Any]:
    return {"ssl_context": context, "cert_reqs": context.verify_mode, "server_hostname": server_name or None}


def _manager(proxy: Address | None) -> urllib3.PoolManager:
    """Return urllib3's factory of pools: for direct connections, for a SOCKS proxy or for an HTTP proxy."""
    if not proxy:
        return urllib3.PoolManager()
    if proxy.origin.scheme.startswith("socks"):
        require("socks")
        from urllib3.contrib.socks import SOCKSProxyManager

        user, _colon, password = proxy.user_and_password.partition(":")
        return SOCKSProxyManager(str(proxy.origin), user or None, password or None)
    return urllib3.ProxyManager(str(proxy.origin), proxy_headers=proxy.basic_auth("Proxy-Authorization"))


def _open_through(tunnel: Tunnel, origin: Origin, timeout: float) -> socket.socket:
    """Return a socket that the ssh host has connected to Vault."""
    from ..._ssh.tunnel import TunnelError

    try:
        return tunnel.connect(origin.host, origin.port, timeout)
    except TunnelError as error:
        raise UnsentError(str(error)) from None


def _open_unix(path: str, timeout: float) -> socket.socket:
    """Connect to a unix socket, which urllib3 cannot do by itself."""
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.connect(path)
    except OSError:
        connection.close()
        raise
    connection.settimeout(timeout)
    return connection


def _tls_error(error: Exception, peer: Origin | str) -> VaultError | None:
    """Return our error if TLS is what failed."""
    if _find(error, ssl.SSLCertVerificationError, urllib3.connection.CertificateError):  # type: ignore[attr-defined]
        cause = getattr(_find(error, ssl.SSLCertVerificationError), "verify_message", "a mismatch of names")
        return UntrustedError(
            f"TLS: the certificate of {peer} is not trusted ({cause}). Set ca_cert or VAULT_CACERT to the CA that "
            "signed it, and use an address that the certificate names, or VAULT_TLS_SERVER_NAME."
        )
    if _find(error, ssl.SSLError) and not _find(error, ssl.SSLEOFError):
        return VaultError(
            f"TLS with {peer} failed ({_cause(error)}). If that port speaks plain HTTP, use http://; if it asks for "
            "a client certificate, set client_cert and client_key.",
            reason="unreachable",
        )
    return None


def _connect_error(error: Exception, server: Server, origin: Origin, proxy: Address | None) -> VaultError:
    """Return our error for a connection that could not be opened."""
    is_given = origin == server.address.origin
    name = server.url if is_given else str(origin)
    if proxy:
        return UnsentError(
            f"No connection to {name} through the proxy {proxy.origin} ({_cause(error)}). Check proxies, HTTPS_PROXY "
            "and NO_PROXY, or set use_proxy to false."
        )
    check = "the address" if is_given else "that the node is running"
    return UnsentError(
        f"No connection to Vault at {name} ({_cause(error)}). Check {check}, and that the controller can reach it."
    )


def _chain(error: BaseException | None) -> list[BaseException]:
    """Return an error and its causes. urllib3 wraps the error that says what happened in several others."""
    return [error, *_chain(error.__cause__ or error.__context__)] if error else []


def _find(error: Exception, *kinds: type[BaseException]) -> BaseException | None:
    return next((link for link in _chain(error) if isinstance(link, kinds)), None)


def _cause(error: Exception) -> str:
    root = _chain(error)[-1]
    return str(getattr(root, "strerror", None) or root)[:200]
