# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The base of the lookups that have a `default`."""

from __future__ import annotations

from typing import Any

from .lookup import VaultLookup


class DefaultingLookup(VaultLookup):
    def find(self, terms: list[Any], variables: dict[str, Any], options_given: dict[str, Any]) -> list[Any]:
        """The default stays here, since it can be anything, null included."""
        results = self.perform(self.items(terms, variables, {**options_given, "default": "default" in options_given}))
        return [result[str(self.entry)] if result else options_given["default"] for result in results]
