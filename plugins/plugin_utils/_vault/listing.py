# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Makes a listing whole. A policy of OpenBao can cut one to a page, and nothing in the reply says so."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

from .errors import OversizeError, VaultError
from .http.messages import Call, Json

MOST_KEYS = 1_000_000


def whole(call: Call, fetch: Callable[[Call], Json], warn: Callable[[str], None]) -> Json:
    """Ask for what comes after the last key, until nothing does. Vault ignores that, and repeats its answer."""
    query = dict(call.query) | {"list": "true"}
    response = fetch(dataclasses.replace(call, query=tuple(query.items())))
    page = response.get("data") or {}
    if "limit" in query or not isinstance(page.get("keys"), list):
        return response
    keys, info, first = list(page["keys"]), dict(page.get("key_info") or {}), page
    while last := page.get("keys"):
        if len(keys) > MOST_KEYS:
            raise OversizeError(f"The listing of '{call.path}' is over the limit of {MOST_KEYS:,} keys.")
        after = query | {"after": str(last[-1])}
        try:
            page = fetch(dataclasses.replace(call, query=tuple(after.items()))).get("data") or {}
        except VaultError as error:
            # A policy may allow no parameters, and a token may have had just one use.
            if error.status != 403 or page is not first:
                raise
            warn(f"The token may not ask for a second page of '{call.path}', so on OpenBao keys may be missing.")
            break
        if not set(map(str, last)).isdisjoint(map(str, page.get("keys") or ())):
            break
        keys += page.get("keys") or ()
        info |= page.get("key_info") or {}
    return {**response, "data": {**first, "keys": keys, **({"key_info": info} if info else {})}}
