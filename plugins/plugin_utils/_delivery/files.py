# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Says where a host's files go, and refuses destinations and modes that would do harm."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping, Sequence
from typing import Any

from .._util.errors import GatehouseError

Place = dict[str, Any]
"""A file on a host: its `dest`, `owner`, `group` and `mode`."""

# YAML reads these as decimal numbers, and as such they would let the group write.
MEANT_AS_OCTAL = (400, 440, 444, 500)


def place(options: Mapping[str, Any]) -> Place:
    """Return the place of a secret or a certificate, from its options."""
    return {name: options[name] for name in ("dest", "owner", "group", "mode")}


def key_place(options: Mapping[str, Any]) -> Place:
    """Return the place of a certificate's private key."""
    return {**place(options), "dest": options["key_dest"], "mode": options["key_mode"]}


def check_places(plugin: str, secrets: Sequence[Mapping[str, Any]], *certificates: Mapping[str, Any] | None) -> None:
    """Raise an error unless each file has a path of its own and a plausible mode."""
    places = [place(secret) for secret in secrets]
    for certificate in filter(None, certificates):
        places += [place(certificate), key_place(certificate)]

    taken = set()
    for file in places:
        dest, mode = file["dest"], file["mode"]
        if not posixpath.basename(dest):
            raise GatehouseError(f"{plugin}: dest '{dest}' names no file. Give the file's whole path.")
        if posixpath.normpath(dest) in taken:
            raise GatehouseError(
                f"{plugin}: two files have the dest {dest}, where one would replace the other. Give each its own."
            )
        if isinstance(mode, int) and (mode > 0o777 or mode in MEANT_AS_OCTAL):
            raise GatehouseError(f"{plugin}: the mode of {dest} is the decimal number {mode}. Quote it, as in '0640'.")
        taken.add(posixpath.normpath(dest))
