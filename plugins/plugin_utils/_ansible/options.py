# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Resolves options by Ansible's own precedence, but from variables that are templated, and never a host's facts."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any

from ansible import constants as C
from ansible.errors import AnsibleError
from ansible.module_utils.parsing.convert_bool import boolean
from ansible.parsing.quoting import unquote
from ansible.plugins.loader import lookup_loader
from ansible.utils.display import Display

from .._util.errors import GatehouseError
from .internals.versions import ansible_cfg, is_template, might_be_fact, native

TYPES = {"int": "an integer", "bool": "true or false", "dict": "a mapping", "list": "a list"}
# A variable's template may call the very lookup that is reading it, which must then take it for unset.
_being_read: set[str] = set()


class Options:
    """The options that are defined for the lookup `plugin`, where `given` holds the keyword or task arguments."""

    def __init__(self, plugin: str, templar: Any, variables: Mapping[str, Any], given: Mapping[str, Any]) -> None:
        self.definitions: dict[str, Any] = C.config.get_configuration_definitions("lookup", plugin)
        self.variables = variables
        self._plugin, self.templar, self._given = plugin, templar, given

    def spellings(self, name: str) -> tuple[str, ...]:
        return (name, *self.definitions[name].get("aliases", ()))

    def given(self, name: str) -> Any:
        found = (native(self._given[spelling]) for spelling in self.spellings(name) if spelling in self._given)
        return next((value for value in found if value is not None), None)

    def values(self, names: Iterable[str]) -> dict[str, Any]:
        found = {name: self.explicit(name) for name in names}
        return {
            name: self.definitions[name].get("default") if value is None else value for name, value in found.items()
        }

    def explicit(self, name: str) -> Any:
        """Return the value that the user has set in any of the option's sources, or None."""
        definition = self.definitions[name]
        given = self.given(name) if self._given else None
        found = (given, "") if given is not None else self._variable(definition) or configured(definition)
        # Most options are set nowhere, and asking Ansible about each would double a lookup's cost.
        if not found:
            return None
        value, source = found
        try:
            if definition.get("type") == "bool":
                # Ansible takes any other word for false, so a slip in validate_certs would turn the check off.
                return None if value == "" else boolean(value)
            direct = {name: value} if given is not None or source in self.variables else {}
            if (
                direct
                and type(value).__name__ == definition.get("type")
                and value in definition.get("choices", [value])
            ):
                return value
            return C.config.get_config_value(name, plugin_type="lookup", plugin_name=self._plugin, direct=direct)
        except (AnsibleError, AttributeError, OverflowError, TypeError, ValueError):
            choices = ", ".join(definition.get("choices", ()))
            wanted = f"one of {choices}" if choices else TYPES.get(definition["type"], "text")
            # A longer value could be a credential that was put in the wrong place.
            shown = f" It is {value!r}." if source and source not in self.variables and len(value) <= 20 else ""
            raise GatehouseError(
                f"The option {name}{source and f' (from {source})'} must be {wanted}.{shown}"
            ) from None

    def _variable(self, definition: Mapping[str, Any]) -> tuple[Any, str] | None:
        """Return the value and name of the option's strongest variable that is set. The others are not evaluated."""
        for source in reversed(definition.get("vars", ())):
            name = source["name"]
            if name in self.variables and name not in _being_read:
                _being_read.add(name)
                try:
                    value = self._read(name)
                finally:
                    _being_read.discard(name)
                if value is not None:
                    return value.strip() if isinstance(value, str) and "choices" in definition else value, name
        return None

    def _read(self, name: str) -> Any:
        value = self.variables[name]
        if isinstance(value, (str, int)) and not (is_template(value) or might_be_fact(self.variables, name)):
            return native(value)
        from .fact_guard.guard import read_variable

        return read_variable(self.templar, self.variables, name)


def load_lookup(name: str, templar: Any) -> Any:
    """A short name is one of ours."""
    name = name if "." in name else f"gatehouse.core.{name}"
    if not (plugin := lookup_loader.get(name, templar=templar)):
        raise GatehouseError(f"There is no lookup named {name}. `ansible-doc -t lookup -l` lists them.")
    return plugin


def configured(definition: Mapping[str, Any]) -> tuple[str, str] | None:
    """Return an option's text in the controller's environment or ansible.cfg, which no play can change, and where."""
    for source in reversed(definition.get("env", ())):
        if source["name"] in os.environ:
            return os.environ[source["name"]], f"the environment variable {source['name']}"
    found = in_ansible_cfg(definition)
    return found and (unquote(found[0]), found[1])


def in_ansible_cfg(definition: Mapping[str, Any]) -> tuple[str, str] | None:
    if not (definition.get("ini") and (found := ansible_cfg())):
        return None
    file, ini = found
    for source in reversed(definition["ini"]):
        section, key = source.get("section", "defaults"), source["key"]
        if ini.has_option(section, key):
            return ini.get(section, key, raw=True), f"[{section}] {key} in {file}"
    return None


def spellings(options: Mapping[str, Any]) -> dict[str, str]:
    """Return each name under which a documented option can be given, with that option."""
    return {name: key for key, spec in options.items() for name in (key, *spec.get("aliases", ())) if key[0] != "_"}


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the nearest known name, with a leading space, or nothing if none is near."""
    import difflib

    nearest = difflib.get_close_matches(name, list(known), n=1, cutoff=0.5)
    return f" Did you mean '{nearest[0]}'?" if nearest else ""


def warn_of_misspelt_variables(variables: Iterable[str], prefix: str, known: set[str]) -> None:
    """`known` are the names that may follow the prefix."""
    for name in {name.removeprefix(prefix) for name in variables if name.startswith(prefix)} - known:
        advice = suggestion(name, known).replace("'", f"'{prefix}", 1)
        Display().warning(f"The variable {prefix}{name} is no setting, and is ignored.{advice}")
