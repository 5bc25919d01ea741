# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Provides hvac's API classes, and the adapter that lets them send through our client. No other file imports hvac.

hvac builds the path and the body of a request. Deadlines, retries, redirects, size limits, check mode and the token
stay with us, below this adapter.
"""

from __future__ import annotations

import urllib.parse
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .http.messages import Call
from .paths import join

__all__ = [
    "Adapter", "Capabilities", "Database", "Identity", "KvV1", "KvV2", "LeaseApi", "Pki", "Ssh", "TokenApi",
    "auth_methods",
]  # fmt: skip

# Ansible's tools import every file of a collection without third-party packages, and that must not fail. No request
# meets the placeholders: `service.py` first requires hvac, and explains how to install it if it is missing.
try:
    from hvac.adapters import Adapter as HvacAdapter
    from hvac.api import auth_methods
    from hvac.api.auth_methods import Token as TokenApi
    from hvac.api.secrets_engines import Database, Identity, KvV1, KvV2, Pki, Ssh
    from hvac.api.system_backend import Capabilities
    from hvac.api.system_backend import Lease as LeaseApi
except ImportError:
    if not TYPE_CHECKING:
        globals().update(dict.fromkeys([*__all__, "HvacAdapter"], object))

# Vault treats PUT as POST, and a GET with `list=true` as LIST. Not every proxy passes on the other spellings.
METHODS = {"get": "GET", "list": "GET", "post": "POST", "put": "POST", "patch": "PATCH", "delete": "DELETE"}


class Adapter(HvacAdapter):  # type: ignore[type-arg]  # It is generic only in hvac's stubs.
    """Turns each request of an hvac class, such as `KvV2(adapter)`, into a `Call`, and hands it to `send`.

    The hvac method returns what `send` returns. For `Client.adapter()` that is a `Reply` of any status, which
    `Client.accept` turns into Vault's response or into an error.

    Two things are up to the caller. It checks each name with `paths.join`, since an empty one would vanish from the
    path. And it quotes each name for a method that does not use `hvac.utils.format_url`, or a `%` would be misread.
    """

    def __init__(self, send: Callable[[Call], object]) -> None:
        # The base class would create a session of the requests library, which we never use.
        self._send = send

    def request(
        self, method: str, url: str, headers: object = None, raise_exception: bool = True, **kwargs: Any
    ) -> Any:
        """Send the request that hvac has built."""
        path = join(urllib.parse.unquote(url.removeprefix("/").removeprefix("v1/")))
        query = [(name, str(value)) for name, value in (kwargs.get("params") or {}).items() if value is not None]
        if method == "list":
            query.append(("list", "true"))
        return self._send(Call(METHODS[method], path, kwargs.get("json"), tuple(query), kwargs.get("wrap_ttl")))

    def get_login_token(self, response: object) -> str:
        """Give hvac no token to keep. The session owns the run's token."""
        return ""
