# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The base class of the Vault lookups."""

from __future__ import annotations

from collections.abc import Container
from typing import Any, ClassVar

from ansible.utils.display import Display

from ..._ansible.broker import prepare
from ..._ansible.lookup import Lookup
from ..._ansible.options import Options
from ..._util.errors import GatehouseError
from .request import perform, resolve, with_options

# These options decide who receives the credentials, so a keyword argument for one must not come from a fact.
ROUTE = ("url", "via", "proxies", "ca_cert", "ca_path", "validate_certs")


class VaultLookup(Lookup):
    """Sends one item to the broker for each path in its terms, and returns the results as its entries."""

    operation: ClassVar[str]
    """The lookup's row in `_vault/operations.py`."""
    entry: ClassVar[str | None] = None
    """If set, an entry is this key of a result, and not the whole result."""
    heeds_check_mode: ClassVar[bool] = True
    words: Container[str] = ()
    """The options that the current term gives as `NAME=value` words."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "operation" in vars(cls) and not cls._definitions_shared:
            # Ansible is about to parse this lookup's documentation, and the broker can load its service meanwhile.
            prepare("_vault")

    def find(self, terms: list[Any], variables: dict[str, Any], options_given: dict[str, Any]) -> list[Any]:
        """Run the operation, and return `default` for a missing secret, whose result is empty.

        The broker only learns that there is a default, since its value need not be JSON.
        """
        given = {**options_given, "default": True} if "default" in options_given else options_given
        results = self.perform(self.items(terms, variables, given))
        if not self.entry:
            return results
        return [result[self.entry] if result else options_given["default"] for result in results]

    def items(self, terms: list[Any], variables: dict[str, Any], given: dict[str, Any]) -> list[dict[str, Any]]:
        """Return an item for each term, or a single one if the lookup takes no terms."""
        if "_terms" not in self.option_definitions:
            if terms:
                Display().warning(f"The lookup {self.ansible_name} takes no terms, and ignores those given.")
            return [self.resolve(variables, given)]
        if not all(isinstance(term, (str, int)) for term in terms):
            raise GatehouseError(f"Each term of {self.ansible_name} is one path. To pass a list, write *paths.")
        item = self.resolve(variables, given)
        return [with_options(item, path=str(term)) for term in terms]

    def resolve(self, variables: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
        """Return an item with the lookup's settings and options."""
        options = Options(self._load_name, self._templar, variables, given)
        for name in ROUTE:
            if (value := options.given(name)) is not None:
                from ..._ansible.fact_guard.guard import Facts

                Facts(variables).check_keyword(self._load_name, options.spellings(name), value, name in self.words)
        return resolve(options)

    def perform(self, items: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """Return the operation's result for each item."""
        return perform(self.operation, items, check_mode=self.heeds_check_mode and self.in_check_mode())
