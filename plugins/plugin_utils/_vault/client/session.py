# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""A `requests` session that trusts, proxies and follows exactly what the settings say, and nothing from elsewhere."""

from __future__ import annotations

import functools
import os
import socket
import ssl
from typing import Any

import requests
import urllib3

from .errors import VaultError
from .settings import Server, Tls

# Stands for the socket of a unix:// address. The .invalid domain can never be a real host's.
SOCKET_URL = "http://socket.invalid"
CONNECTIONS = 64
HEADERS = {**requests.utils.default_headers(), "Accept-Encoding": "identity"}


class Session(requests.Session):
    def __init__(self, server: Server) -> None:
        super().__init__()
        self._adapter = _Adapter(server)
        self.mount("", self._adapter)

    def request(self, method: Any, url: Any, **given: Any) -> requests.Response:  # type: ignore[override]
        """Send just this, and leave the reply unread. A plain session adds ~/.netrc, cookies and redirects, slowly."""
        request = requests.PreparedRequest()
        request.prepare_method(method)
        request.prepare_url(url, None)
        request.prepare_headers({**HEADERS, **given["headers"]})
        request.prepare_body(None, None, given["json"])
        request.prepare_auth(None)  # A user and password in the URL are for a proxy in front of Vault.
        return self._adapter.send(request, stream=True, timeout=given["timeout"], proxies=given["proxies"])


class _Adapter(requests.adapters.HTTPAdapter):
    def __init__(self, server: Server) -> None:
        super().__init__(pool_maxsize=CONNECTIONS)
        self._server = server
        self._socket_pool = _SocketPool("localhost", maxsize=CONNECTIONS, path=server.url.removeprefix("unix://"))

    @functools.cached_property
    def _tls(self) -> dict[str, Any]:
        context = _context(self._server.tls)
        return {"ssl_context": context, "cert_reqs": context.verify_mode}

    def get_connection(self, url: Any, proxies: Any = None) -> Any:
        if url.startswith(f"{SOCKET_URL}/"):
            return self._socket_pool
        manager = self.poolmanager
        if proxy := requests.utils.select_proxy(url, proxies):
            manager = self.proxy_manager_for(proxy if "://" in proxy else f"http://{proxy}")
        return manager.connection_from_url(url, pool_kwargs=self._tls if url.startswith("https:") else None)

    def get_connection_with_tls_context(self, request: Any, verify: Any, proxies: Any = None, cert: Any = None) -> Any:
        """This is the name of `get_connection` in requests 2.32 and newer."""
        return self.get_connection(request.url, proxies)

    def cert_verify(self, conn: Any, url: Any, verify: Any, cert: Any) -> None:
        """requests would add the public authorities to those of our context."""


class _SocketConnection(urllib3.connection.HTTPConnection):
    def __init__(self, *args: Any, path: str, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._path = path

    def _new_conn(self) -> socket.socket:
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.connect(self._path)
        except OSError as error:
            connection.close()
            raise urllib3.exceptions.NewConnectionError(self, "no connection") from error
        return connection


class _SocketPool(urllib3.HTTPConnectionPool):
    ConnectionCls = _SocketConnection


def _context(tls: Tls) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if not tls.verify:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        elif tls.authorities:
            context.load_verify_locations(cadata=tls.authorities)
        else:
            bundle = (
                os.environ.get("REQUESTS_CA_BUNDLE")
                or os.environ.get("CURL_CA_BUNDLE")
                or requests.utils.DEFAULT_CA_BUNDLE_PATH
            )
            context.load_verify_locations(*((None, bundle) if os.path.isdir(bundle) else (bundle,)))
    except (OSError, TypeError) as error:
        raise VaultError(
            f"TLS: the CA certificates cannot be loaded ({error}). Check ca_cert or VAULT_CACERT."
        ) from None
    if tls.client_cert:
        try:
            # Without a password of ours, OpenSSL would prompt for an encrypted key's.
            context.load_cert_chain(tls.client_cert, tls.client_key or None, password="")
        except OSError as error:
            raise VaultError(
                f"TLS: the client certificate {tls.client_cert} and its key cannot be loaded ({error}). "
                "Both must be PEM in ASCII or UTF-8, they must belong together, and the key must not be encrypted."
            ) from None
    return context


def proxies_for(server: Server, url: str) -> dict[str, str]:
    if not server.use_proxy or url.startswith(SOCKET_URL):
        return {}
    return {**requests.utils.get_environ_proxies(url), **dict(server.proxies)}
