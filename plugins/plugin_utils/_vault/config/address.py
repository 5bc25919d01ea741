# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Parses URLs. Each is parsed once, so that the address which we check is the one that we connect to."""

from __future__ import annotations

import base64
import functools
import ipaddress
import re
import urllib.parse
from typing import NamedTuple

PORTS = {"http": 80, "https": 443, **dict.fromkeys(("socks4", "socks4a", "socks5", "socks5h"), 1080)}


class Origin(NamedTuple):
    """Names a server by its scheme, host and port."""

    scheme: str
    host: str
    """For a unix socket, its path."""
    port: int

    def __str__(self) -> str:
        if self.scheme == "unix":
            return f"unix://{self.host}"
        host = f"[{self.host}]" if ":" in self.host else self.host
        port = "" if self.port == PORTS[self.scheme] else f":{self.port}"
        return f"{self.scheme}://{host}{port}"

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"


class Address(NamedTuple):
    """Holds the parts of a URL."""

    origin: Origin
    target: str
    """The path and the query, URL-encoded."""
    user_and_password: str

    def basic_auth(self, header: str) -> dict[str, str]:
        """Return the header that carries the URL's user and password, if it has any."""
        login = self.user_and_password.encode()
        return {header: f"Basic {base64.b64encode(login).decode()}"} if login else {}


@functools.lru_cache(maxsize=256)
def parse(url: str) -> Address | None:
    """Return the parts of a URL, or None if it is not one that we can connect to."""
    try:
        parts = urllib.parse.urlsplit(url)
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port
    except ValueError:
        return None
    if parts.scheme == "unix" and parts.path and url.isprintable():
        return Address(Origin("unix", parts.netloc + parts.path, 0), "", "")
    if parts.scheme not in PORTS or port == 0 or not re.fullmatch(r"[\w.:%-]+", host):
        return None
    query = f"?{parts.query}" if parts.query else ""
    target = urllib.parse.quote(parts.path + query, safe="/%?&=+:@,;")
    login = urllib.parse.unquote(f"{parts.username}:{parts.password or ''}") if parts.username else ""
    return Address(Origin(parts.scheme, host, port or PORTS[parts.scheme]), target, login)
