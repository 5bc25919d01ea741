# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Where a URL leads. It is parsed once, so that what is judged is what is connected to."""

from __future__ import annotations

import base64
import functools
import ipaddress
import re
import urllib.parse
from typing import NamedTuple

PORTS = {"http": 80, "https": 443, **dict.fromkeys(("socks4", "socks4a", "socks5", "socks5h"), 1080)}


class Origin(NamedTuple):
    scheme: str
    host: str
    """For a unix socket, its path."""
    port: int

    def __str__(self) -> str:
        if self.scheme == "unix":
            return f"unix://{self.host}"
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}" + f":{self.port}" * (self.port != PORTS[self.scheme])

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"


class Address(NamedTuple):
    origin: Origin
    target: str
    """The path and the query, URL-encoded."""
    user_and_password: str

    def basic_auth(self, header: str) -> dict[str, str]:
        login = self.user_and_password.encode()
        return {header: f"Basic {base64.b64encode(login).decode()}"} if login else {}


@functools.lru_cache(maxsize=256)
def parse(url: str) -> Address | None:
    try:
        parts = urllib.parse.urlsplit(url)
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port
    except ValueError:
        return None
    if parts.scheme == "unix" and parts.path and url.isprintable():
        return Address(Origin("unix", parts.netloc + parts.path, 0), "", "")
    if parts.scheme not in PORTS or port == 0 or not re.fullmatch(r"[\w.:%-]+", host):
        return None
    target = urllib.parse.quote(parts.path + f"?{parts.query}" * bool(parts.query), safe="/%?&=+:@,;")
    login = urllib.parse.unquote(f"{parts.username}:{parts.password or ''}") if parts.username else ""
    return Address(Origin(parts.scheme, host, port or PORTS[parts.scheme]), target, login)
