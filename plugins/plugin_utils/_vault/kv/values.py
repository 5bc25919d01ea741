# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Pure functions on a secret's data: whether two are equal, whether KV can store it, and a diff that hides it."""

from __future__ import annotations

import json
from decimal import Decimal
from typing import Any

from ..._util.json_values import Json, depth, leaves
from ..errors import OversizeError, VaultError
from ..http.messages import DEEPEST
from ..http.transport import LARGEST_REPLY

# A secret must fit into the reply that reads it, beside Vault's envelope and the largest custom metadata.
LARGEST = LARGEST_REPLY - 64 * 1024
MOST_LEVELS = DEEPEST - 2


def same(one: Any, other: Any) -> bool:
    """Tell whether two values are equal as JSON. To Python, true is 1, and a large float is not its digits."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same, one, other))
    if {type(one), type(other)} == {int, float}:
        return Decimal(repr(one)) == Decimal(repr(other))
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


def storage_error(data: Any, path: str, kv_version: int | None) -> VaultError | None:
    """Return the reason why a secret could not be read back as it is, if there is one."""
    if depth(data) > MOST_LEVELS:
        return OversizeError(
            f"The secret for '{path}' is nested more than {MOST_LEVELS} levels deep, and could not be read again. "
            "Store such a value as text."
        )
    text = json.dumps(data)
    # Vault's JSON spells each of these as six characters.
    if len(text) + 5 * sum(map(text.count, "<>&")) > LARGEST:
        return OversizeError(
            f"The secret for '{path}' is too large to be read again: as JSON, with its metadata, it is over the limit "
            f"of {LARGEST_REPLY >> 20} MiB. Split it into several secrets."
        )
    if kv_version == 2 and any(isinstance(leaf, int) and not _is_stored_exactly(leaf) for leaf in leaves(data)):
        return VaultError(
            f"KV version 2 would round an integer in the data for '{path}', as it is beyond 2^53. Quote it."
        )
    return None


def check_storable(data: Any, path: str, kv_version: int | None) -> None:
    """Refuse a secret that could not be read back as it is."""
    if error := storage_error(data, path, kv_version):
        raise error


def diff(path: str, before: Json | None, after: Json | None) -> Json:
    """Return a diff for Ansible that shows which keys change, and no values."""

    def outline(side: Json, other: Json, label: str) -> str:
        kept = {key for key in side.keys() & other.keys() if same(side[key], other[key])}
        return "".join(f"{key}: ({'unchanged' if key in kept else label})\n" for key in sorted(side))

    old, new = before or {}, after or {}
    return headed(path, {"before": outline(old, new, "old value"), "after": outline(new, old, "new value")})


def headed(path: str, sides: Json) -> Json:
    """Return a diff with the path as the header of both its sides."""
    return {**sides, "before_header": path, "after_header": path}


def with_destruction_note(headed_diff: Json) -> Json:
    """Return a diff that also says that the secret's history is lost. Its keys alone would not show that."""
    return {**headed_diff, "prepared": f"{headed_diff['before_header']}: every version is destroyed\n"}


def _is_stored_exactly(number: int) -> bool:
    """Tell whether KV version 2 gives an integer back. It stores a float, and prints one from 1e21 with an exponent."""
    return abs(number) < 10**21 and Decimal(repr(float(number))) == number
