# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Turns a request's options into frozen settings. Two requests share a login when `server` and `auth` are equal."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import math
import re
from typing import TYPE_CHECKING, Any

from .. import redaction
from ..errors import VaultError
from . import address
from .address import Address, Origin
from .credentials import Auth, auth_from
from .sources import Sources, as_mapping, fits_a_header
from .tls import Tls, tls_from

# Ansible's tools import this file without third-party packages. For a request, `service.py` has required them.
with contextlib.suppress(ImportError):
    from urllib3 import Retry

if TYPE_CHECKING:
    from ..._ssh.tunnel import Via

Pairs = tuple[tuple[str, str], ...]

HEADER_NAME = r"(?ai)(?!(?:content-length|transfer-encoding)$)[\w!#$%&'*+.^`|~-]+"
LONGEST_TIMEOUT = 10_000_000

BACKOFF = 0.3
DEFAULT_STATUSES = (412, 429)
TRANSIENT_STATUSES = (412, 429, 500, 502, 503)
# The arguments of `Retry` that are lists, with the type of their items. The others are numbers or booleans.
RETRY_LISTS = {
    "status_forcelist": int,
    "allowed_methods": str,
    "method_whitelist": str,
    "remove_headers_on_redirect": str,
}


@dataclasses.dataclass(frozen=True, repr=False)
class Server:
    """Says where Vault is and how to reach it. Requests share connections only if this is equal."""

    url: str = dataclasses.field(compare=False)
    """The address as it was spelt, for messages."""
    address: Address
    namespace: str
    """The namespace without a slash at either end. Vault takes `admin` and `admin/` for the same one."""
    tls: Tls
    proxies: Pairs
    use_proxy: bool
    headers: Pairs
    follows_redirects: bool
    via: Via | None
    trusted: frozenset[Origin] | None
    """The setting trusted_urls, or None if any address is allowed."""

    @property
    def location(self) -> tuple[Origin, str]:
        """The URL's scheme, host, port and path. The path counts, since a gateway may choose a Vault by it."""
        return self.address.origin, self.address.target


@dataclasses.dataclass(frozen=True, repr=False)
class Settings:
    """Holds all the settings of one request, checked and typed."""

    server: Server
    auth: Auth
    timeout: int
    retries: Retry
    warn_of_retries: bool
    validate_token: bool
    revoke_token: bool
    cache_ttl: int
    mask: str

    @property
    def credentials(self) -> list[str]:
        """The values among the settings that no output may show."""
        urls = (self.server.url, *dict(self.server.proxies).values())
        passwords = [password for url in urls for password in redaction.passwords_in_urls(url)]
        return [*self.auth.secrets, *passwords, *dict(self.server.headers).values()]


def settings_from(sources: Sources) -> Settings:
    """Read and check all the settings of a request."""
    server = _server(sources)
    retries = sources.get("retries", "MAX_RETRIES")
    if retries is None or retries == "":
        policy = _default_retry_policy(is_tunnelled=bool(server.via))
    else:
        policy = _retry_policy(retries, sources.name("retries", "MAX_RETRIES"))
    return Settings(
        server=server,
        auth=auth_from(sources, server.url),
        timeout=_timeout(sources),
        retries=policy,
        warn_of_retries=sources.get("retry_action") == "warn",
        validate_token=sources.get("token_validate"),
        revoke_token=sources.get("revoke_token"),
        cache_ttl=sources.get("cache_ttl"),
        mask=sources.get("mask"),
    )


def _server(sources: Sources) -> Server:
    """Read and check the settings that say where Vault is, and how to reach it."""
    url = sources.text("url", "ADDR", "AGENT_ADDR").rstrip("/")
    where = _address(url)
    namespace = sources.text("namespace", "NAMESPACE").strip("/")
    if not fits_a_header(namespace):
        raise VaultError("The Vault namespace holds a line break, a control character or one that is not ASCII.")
    logs_in = sources.get("auth_method") == "cert"
    tls = tls_from(sources, logs_in=logs_in)
    if logs_in and not (tls.client_cert and where.origin.scheme == "https"):
        raise VaultError("auth_method cert needs an https address, cert_auth_public_key and cert_auth_private_key.")
    via = _via(sources, where, tls)
    return Server(
        url=url,
        address=where,
        namespace=namespace,
        tls=tls,
        proxies=_proxies(sources),
        use_proxy=sources.get("use_proxy") and not via,
        headers=_headers(sources),
        follows_redirects=not sources.flag("DISABLE_REDIRECTS"),
        via=via,
        trusted=_trusted(sources.get("trusted_urls")),
    )


def _trusted(urls: list[str] | None) -> frozenset[Origin] | None:
    """Return the servers that trusted_urls allows, or None if it is unset."""
    if urls is None:
        return None
    if not all(map(address.parse, urls)):
        raise VaultError("Each entry of trusted_urls must look like https://HOST:PORT or unix:///PATH.")
    return frozenset(where.origin for where in map(address.parse, urls) if where)


def _address(url: str) -> Address:
    """Parse Vault's address, and refuse one that is missing or is no URL."""
    if not url:
        raise VaultError(
            "Vault's address is not set. Set the environment variable VAULT_ADDR, the variable "
            "ansible_hashi_vault_url or the option url, to an address such as https://vault.example.com:8200."
        )
    where = address.parse(url)
    if not where or where.origin.scheme not in ("http", "https", "unix") or re.search("[?#]", url):
        # Anything else could hold a password, or be a token that was put into the wrong variable.
        shown = f" '{url}'" if re.fullmatch(r"[\w.-]+:\d+|\S*://[^?#@]*", url) else ""
        raise VaultError(f"Vault's address{shown} must look like https://HOST:PORT, http://HOST:PORT or unix:///PATH.")
    return where


def _via(sources: Sources, where: Address, tls: Tls) -> Via | None:
    """Return the ssh host through which Vault is reached. The worker has worked out its ssh command."""
    if not (given := sources.get("via")):
        return None
    from ..._ssh.tunnel import Via

    via = Via(**{**given["ssh"], "options": tuple(given["ssh"]["options"])})
    if where.origin.scheme == "unix":
        raise VaultError(f"A unix:// address cannot be reached via {via.name}. Use http or https, or leave via empty.")
    if given["by_play"] and sources.get("trusted_urls") and not (where.origin.scheme == "https" and tls.verify):
        raise VaultError(
            f"With trusted_urls set, the play may choose {via.name} as via only for an https address whose certificate "
            "is checked: that host could read the credentials. Use https, or set via in the environment or ansible.cfg."
        )
    return via


def _timeout(sources: Sources) -> int:
    """Return the timeout in seconds. The option is a number, and VAULT_CLIENT_TIMEOUT is a duration."""
    timeout = sources.get("timeout", "CLIENT_TIMEOUT")
    if isinstance(timeout, str):
        from ..._util.durations import seconds_in

        seconds = seconds_in(timeout.strip())
        timeout = -1 if seconds is None else math.ceil(seconds) or None
    if timeout is not None and not 0 < timeout <= LONGEST_TIMEOUT:
        raise VaultError(
            f"{sources.name('timeout', 'CLIENT_TIMEOUT')} must be a positive number of seconds, "
            f"of at most {LONGEST_TIMEOUT:,}."
        )
    return int(timeout or 30)


def _proxies(sources: Sources) -> Pairs:
    """Return pairs of a scheme and its proxy. A single URL stands for both http and https."""
    value = sources.get("proxies", "PROXY_ADDR", "HTTP_PROXY")
    proxies = as_mapping(value or {})
    if proxies is None and isinstance(value, str) and not value.lstrip().startswith("{"):
        proxies = dict.fromkeys(("http", "https"), value.strip())
    if proxies is None:
        name = sources.name("proxies", "PROXY_ADDR", "HTTP_PROXY")
        raise VaultError(f"{name} must be a URL, or a mapping of http and https to URLs.")
    return tuple(sorted((str(scheme), str(url or "")) for scheme, url in proxies.items()))


def _headers(sources: Sources) -> Pairs:
    """Return the user's extra headers, with the one that carries VAULT_MFA."""
    headers, name = as_mapping(sources.get("headers", "HEADERS") or {}), sources.name("headers", "HEADERS")
    if headers is None:
        raise VaultError(f"{name} must be a mapping of names to values.")
    pairs = {str(header).title(): str(text).strip() for header, text in headers.items()}
    if not all(re.fullmatch(HEADER_NAME, header) and fits_a_header(text) for header, text in pairs.items()):
        raise VaultError(f"{name} holds a name or a value that HTTP does not allow, such as a line break.")
    if mfa := sources.text("", "MFA"):
        if not fits_a_header(mfa):
            raise VaultError(f"{sources.name('', 'MFA')} holds a character that HTTP does not allow.")
        pairs.setdefault("X-Vault-Mfa", mfa)
    return tuple(sorted(pairs.items()))


@functools.lru_cache(maxsize=256, typed=True)
def _shared_retry(**arguments: Any) -> Retry:
    """Return the same `Retry` object whenever the arguments are equal.

    Hosts share a write only if their settings are equal, and two `Retry` objects never are: the class has no `__eq__`.
    """
    return Retry(**arguments)


def _default_retry_policy(*, is_tunnelled: bool) -> Retry:
    """Return the policy for when `retries` is unset. A read that a tunnel drops is sent again, through a new one."""
    reads = int(is_tunnelled)
    return _shared_retry(total=5, connect=0, read=reads, status_forcelist=DEFAULT_STATUSES, backoff_factor=BACKOFF)


def _retry_policy(retries: Any, name: str) -> Retry:
    """Turn the setting `retries` into urllib3's policy. `name` names the setting in an error."""
    if re.fullmatch(r"[0-9]{1,9}", str(retries).strip()):
        return _shared_retry(total=int(retries), status_forcelist=TRANSIENT_STATUSES, backoff_factor=BACKOFF)
    problem = "must be a count of 0 or more, or a mapping of arguments for urllib3's Retry"
    if (mapping := as_mapping(retries)) is not None:
        try:
            return _shared_retry(**{key: _retry_argument(key, mapping[key], name) for key in sorted(mapping)})
        except (TypeError, ValueError):
            problem = (
                "has a key that urllib3's Retry does not take. The usual are total, backoff_factor and status_forcelist"
            )
    raise VaultError(f"{name} {problem}.")


def _retry_argument(key: str, value: Any, name: str) -> Any:
    """Return one argument of `Retry` in its type. `Retry` itself checks none, and would fail in mid-request."""
    if key in RETRY_LISTS:
        kind = RETRY_LISTS[key]
        if not value or (isinstance(value, (list, tuple, set)) and all(isinstance(item, kind) for item in value)):
            return tuple(value or ())
        raise VaultError(f"{name} needs a list of {'numbers' if kind is int else 'words'} for {key}.")
    if key == "history":
        raise TypeError
    # In `key=value` text, numbers arrive as strings.
    if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", str(value)):
        return float(value)
    if str(value).lower() in ("true", "false"):
        return str(value).lower() == "true"
    if value is None and not key.startswith(("backoff", "retry_after")):
        return None
    raise VaultError(f"{name} needs a number of 0 or more for each count and time, and true or false for each switch.")
