# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Turns a request's options into frozen settings. Two requests share a login when `server` and `auth` are equal."""

from __future__ import annotations

import dataclasses
import os
import re
import urllib.parse
from typing import Any

from .auth import Auth, auth_from
from .errors import VaultError
from .sources import Sources, as_mapping, read_text

Pairs = tuple[tuple[str, str], ...]

HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
TRUE = ("1", "true", "t", "yes", "y", "on")


@dataclasses.dataclass(frozen=True)
class Tls:
    verify: bool
    authorities: str
    """The text of `ca_cert` or `ca_path`; empty for the default authorities."""
    client_cert: str
    client_key: str
    client_stamp: tuple[int, ...]
    """Tells the client's files from those that a play puts in their place."""


@dataclasses.dataclass(frozen=True)
class Server:
    url: str
    namespace: str
    tls: Tls
    proxies: Pairs = dataclasses.field(repr=False)
    use_proxy: bool
    headers: Pairs = dataclasses.field(repr=False)


@dataclasses.dataclass(frozen=True)
class Settings:
    server: Server
    auth: Auth
    timeout: int
    retries: Any
    warn_of_retries: bool
    validate_token: bool
    cache_ttl: int
    mask: str

    @property
    def credentials(self) -> list[str]:
        urls = (self.server.url, *(url for _, url in self.server.proxies))
        passwords = [found[1] for url in urls if (found := re.search(r"://[^/:]*:([^/]*)@", url))]
        return [*self.auth.secrets, *passwords, *(value for _, value in self.server.headers)]


def settings_from(sources: Sources) -> Settings:
    url = _url(sources.text("url", "VAULT_ADDR"))
    auth = auth_from(sources)
    timeout = sources.get("timeout")
    if timeout is not None and timeout <= 0:
        raise VaultError("The option timeout must be a positive number of seconds.")
    namespace = sources.text("namespace", "VAULT_NAMESPACE")
    if not namespace.isprintable():
        raise VaultError("The Vault namespace holds a line break or a control character.")
    return Settings(
        server=Server(
            url=url,
            namespace=namespace,
            tls=_tls(sources, url, auth),
            proxies=_proxies(sources.get("proxies", "VAULT_PROXY_ADDR", "VAULT_HTTP_PROXY")),
            use_proxy=sources.get("use_proxy"),
            headers=_headers(sources.get("headers")),
        ),
        auth=auth,
        timeout=timeout or 30,
        retries=sources.get("retries"),
        warn_of_retries=sources.get("retry_action") == "warn",
        validate_token=sources.get("token_validate"),
        cache_ttl=sources.get("cache_ttl"),
        mask=sources.get("mask"),
    )


def _url(url: str) -> str:
    if not url:
        raise VaultError(
            "Vault's address is not set. Set the environment variable VAULT_ADDR, the variable "
            "ansible_hashi_vault_url or the option url, to an address such as https://vault.example.com:8200."
        )
    try:
        parts = urllib.parse.urlsplit(url)
        usable = (
            parts.path
            if parts.scheme == "unix"
            else parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        )
    except ValueError:
        usable = False
    if not usable or parts.query or parts.fragment:
        # Anything else could hold a password, or be a token that was put into the wrong variable.
        shown = f" '{url}'" if re.fullmatch(r"[\w.-]+:\d+/?|\S*://[^?#@]*", url) else ""
        raise VaultError(f"Vault's address{shown} must look like https://HOST:PORT, http://HOST:PORT or unix:///PATH.")
    return url.rstrip("/")


def _tls(sources: Sources, url: str, auth: Auth) -> Tls:
    verify = sources.get("validate_certs")
    if verify is None:
        verify = sources.text("", "VAULT_SKIP_VERIFY").lower() not in TRUE

    cert, key = sources.path("client_cert", "VAULT_CLIENT_CERT"), sources.path("client_key", "VAULT_CLIENT_KEY")
    if auth.method == "cert":
        if sources.path("cert_auth_public_key"):
            cert, key = sources.path("cert_auth_public_key"), sources.path("cert_auth_private_key")
        if not cert or not url.startswith("https:"):
            raise VaultError("auth_method cert needs an https address, cert_auth_public_key and cert_auth_private_key.")
    if key and not cert:
        raise VaultError("A client key is set without its certificate. Set client_cert or VAULT_CLIENT_CERT too.")
    stamp = tuple(
        hash(read_text(path, what)) for path, what in ((cert, "client certificate"), (key, "client key")) if path
    )
    return Tls(verify, _authorities(sources) if verify else "", cert, key, stamp)


def _authorities(sources: Sources) -> str:
    path = (
        sources.path("ca_cert")
        or sources.path("ca_path")
        or sources.path("ca_cert", "VAULT_CACERT")
        or sources.path("ca_path", "VAULT_CAPATH")
    )
    if not path:
        return ""
    # Like Vault's own client, this takes every file of a directory: their names need not be hashes.
    files = sorted(os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names)
    texts = [read_text(file, "CA file") for file in (filter(os.path.isfile, files) if os.path.isdir(path) else [path])]
    found = re.findall(r"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----", "\n".join(texts))
    if not found:
        raise VaultError(
            f"{path} holds no PEM certificate. Point ca_cert or VAULT_CACERT at the CA that signed Vault's."
        )
    return "\n".join(found)


def _proxies(value: Any) -> Pairs:
    proxies = as_mapping(value or {})
    if proxies is None and isinstance(value, str) and not value.lstrip().startswith("{"):
        proxies = dict.fromkeys(("http", "https"), value.strip())
    if proxies is None:
        raise VaultError("The option proxies must be a URL, or a mapping of http and https to URLs.")
    return tuple(sorted((str(scheme), str(url or "")) for scheme, url in proxies.items()))


def _headers(value: Any) -> Pairs:
    headers = as_mapping(value or {})
    if headers is None:
        raise VaultError("The option headers must be a mapping of names to values.")
    pairs = tuple(sorted((str(name), str(text).strip()) for name, text in headers.items()))
    if not all(HEADER_NAME.fullmatch(name) and text.isascii() and text.isprintable() for name, text in pairs):
        raise VaultError("The option headers holds a name or a value that HTTP does not allow, such as a line break.")
    return pairs
