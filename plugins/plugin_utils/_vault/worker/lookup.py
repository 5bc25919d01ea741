# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The base of the Vault lookups."""

from __future__ import annotations

from collections.abc import Container
from typing import Any, ClassVar

from ansible.utils.display import Display

from ..._ansible.broker import prepare
from ..._ansible.lookup import Lookup
from ..._ansible.options import Options
from ..._util.errors import GatehouseError
from .request import perform, resolve, with_options

# These decide who receives the credentials.
ROUTE = ("url", "via", "proxies", "ca_cert", "ca_path", "validate_certs")


class VaultLookup(Lookup):
    """Its terms, if it has any, are paths. Its entries are the results of an operation, or their key `entry`."""

    operation: ClassVar[str]
    entry: ClassVar[str | None] = None
    heeds_check_mode: ClassVar[bool] = True
    words: Container[str] = ()
    """The options that the current term itself gives."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "operation" in vars(cls) and not cls._definitions_shared:
            # Ansible is about to parse this lookup's documentation, and the broker can load its service meanwhile.
            prepare("_vault")

    def find(self, terms: list[Any], variables: dict[str, Any], options_given: dict[str, Any]) -> list[Any]:
        """A `default` stays here, since it can be anything, null included. An empty result calls for it."""
        given = options_given | ({"default": True} if "default" in options_given else {})
        results = self.perform(self.items(terms, variables, given))
        if not self.entry:
            return results
        return [result[self.entry] if result else options_given["default"] for result in results]

    def items(self, terms: list[Any], variables: dict[str, Any], given: dict[str, Any]) -> list[dict[str, Any]]:
        if "_terms" not in self.option_definitions:
            if terms:
                Display().warning(f"The lookup {self.ansible_name} takes no terms, and ignores those given.")
            return [self.resolve(variables, given)]
        if not all(isinstance(term, (str, int)) for term in terms):
            raise GatehouseError(f"Each term of {self.ansible_name} is one path. To pass a list, write *paths.")
        item = self.resolve(variables, given)
        return [with_options(item, path=str(term)) for term in terms]

    def resolve(self, variables: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
        options = Options(self._load_name, self._templar, variables, given)
        for name in ROUTE:
            if (value := options.given(name)) is not None:
                from ..._ansible.fact_guard.guard import Facts

                Facts(variables).check_keyword(self._load_name, options.spellings(name), value, name in self.words)
        return resolve(options)

    def perform(self, items: list[dict[str, Any]]) -> list[dict[str, Any]]:
        return perform(self.operation, items, check_mode=self.heeds_check_mode and self.in_check_mode())
