# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The part of the registry that delivery needs. The role's action hands it over, so delivery never imports it."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Protocol

Entry = Mapping[str, Any]
"""A secret or a certificate in a node's record, with the fields that docs/registry.md lists."""


class Recorder(Protocol):
    """Updates one node's record in the registry. In check mode it writes nothing."""

    def certificates(self) -> Sequence[Entry]:
        """Return the certificates that the record already shows."""

    def add(self, *, secrets: Sequence[Entry], certificates: Sequence[Entry]) -> bool:
        """Add the entries that the record lacks, and tell whether there were any. Raise if the node is withdrawn."""

    def mark_revoked(self, serial_numbers: Collection[str]) -> None:
        """Record that those certificates were revoked."""
