# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Remembers what a run has rotated, so that `rotate: true` replaces a thing once, however many hosts or tasks ask."""

from __future__ import annotations

from ..client import Client


class Rotation:
    """Tracks the rotation of the fields of one KV secret, in the run's state.

    A field counts as rotated once a task has confirmed that. It also counts if it holds a value that this run has
    proposed for it. That covers a write whose reply was lost, and hosts that reach one Vault by different addresses.
    """

    def __init__(self, client: Client, path: str) -> None:
        server = client.settings.server
        self._confirmed: set[str] = client.run.get_or_create(
            ("rotated fields", server.address.origin, server.namespace, path), set
        )
        self._proposed: list[tuple[str, object]] = client.run.get_or_create(("rotated values", path), list)

    def is_due(self, field: str, current: object) -> bool:
        """Tell whether a field, which now has the value `current`, has yet to be rotated in this run."""
        return field not in self._confirmed and (field, current) not in self._proposed

    def propose(self, field: str, value: str) -> None:
        """Note a field's new value, before it is written."""
        self._proposed.append((field, value))

    def confirm(self, *fields: str) -> None:
        """Note that these fields are rotated, whatever is written to them later."""
        self._confirmed.update(fields)
