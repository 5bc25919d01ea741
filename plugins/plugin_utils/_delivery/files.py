# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Where a host's files go, and the mistakes in that which would do harm."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping, Sequence
from typing import Any

from .._util.errors import GatehouseError

Place = dict[str, Any]

# Read as the decimal numbers that they are, these would let the group write.
MEANT_AS_OCTAL = (400, 440, 444, 500)


def place(wanted: Mapping[str, Any], prefix: str = "") -> Place:
    """With the prefix `key_`, return the place of a certificate's key."""
    dest, mode = wanted[f"{prefix}dest"], wanted[f"{prefix}mode"]
    return {"dest": dest, "owner": wanted["owner"], "group": wanted["group"], "mode": mode}


def check_places(asker: str, secrets: Sequence[Mapping[str, Any]], certificate: Mapping[str, Any] | None) -> None:
    places = [*map(place, secrets), *([place(certificate), place(certificate, "key_")] if certificate else [])]
    taken = set()
    for dest, mode in ((each["dest"], each["mode"]) for each in places):
        if not posixpath.basename(dest):
            raise GatehouseError(f"{asker}: dest '{dest}' names no file. Give the file's whole path.")
        if posixpath.normpath(dest) in taken:
            raise GatehouseError(
                f"{asker}: two files have the dest {dest}, where one would replace the other. Give each its own."
            )
        if isinstance(mode, int) and (mode > 0o777 or mode in MEANT_AS_OCTAL):
            raise GatehouseError(f"{asker}: the mode of {dest} is the decimal number {mode}. Quote it, as in '0640'.")
        taken.add(posixpath.normpath(dest))
