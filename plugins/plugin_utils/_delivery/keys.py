# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Chooses the size of a new TLS key."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._util.errors import GatehouseError

# The first size of each type is its default.
KEY_SIZES = {"rsa": (2048, 3072, 4096, 8192), "ec": (256, 384, 521)}


def check_key_bits(plugin: str, options: Mapping[str, Any]) -> None:
    """Raise an error if a certificate's `key_bits` does not suit its `key_type`."""
    key_type, key_bits = options["key_type"], options["key_bits"]
    if key_bits is not None and key_bits not in KEY_SIZES[key_type]:
        sizes = "; ".join(f"{name} takes {', '.join(map(str, bits))}" for name, bits in KEY_SIZES.items())
        raise GatehouseError(f"{plugin}: key_bits {key_bits} does not suit key_type {key_type}: {sizes}.")


def key_bits_for(options: Mapping[str, Any], role: Mapping[str, Any]) -> int:
    """Return `key_bits`, or else the PKI role's size, or else the default. `role` is empty if it cannot be read."""
    sizes = KEY_SIZES[options["key_type"]]
    role_has_a_size = role.get("key_type") == options["key_type"] and role.get("key_bits") in sizes
    return int(options["key_bits"] or (role["key_bits"] if role_has_a_size else sizes[0]))
