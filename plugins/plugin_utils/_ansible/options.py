# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Resolves a plugin's options in Ansible's order: arguments, variables, the environment, ansible.cfg, the default.

Ansible's own `set_options` does not serve. It leaves variables untemplated, takes a host's facts for variables, and
resolves every option, which would double a lookup's cost.
"""

from __future__ import annotations

import functools
import os
import re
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

TYPE_NAMES = {"int": "an integer", "bool": "true or false", "dict": "a mapping", "list": "a list"}
# An invalid value is quoted only up to this length. A longer one could be a credential that was put in the wrong place.
LONGEST_QUOTED = 20
COMMENT_ADVICE = (
    "Ansible keeps that as part of the value in the vars section of an INI inventory. "
    "Put the comment on a line of its own."
)
# A variable's template may call the very lookup that is reading it. That inner call must take the variable for unset.
_being_read: set[str] = set()


class InvalidOption(GatehouseError):
    """Reports a value of the wrong type, or outside the choices."""


class Options:
    """Resolves the options of the lookup `plugin` on demand. `given` holds its keyword arguments, or a task's."""

    def __init__(self, plugin: str, templar: Any, variables: Mapping[str, Any], given: Mapping[str, Any]) -> None:
        self.definitions: dict[str, Any] = C.config.get_configuration_definitions("lookup", plugin)
        self.variables = variables
        self._plugin, self.templar, self._given = plugin, templar, given

    def spellings(self, name: str) -> tuple[str, ...]:
        """Return an option's name and its aliases."""
        return (name, *self.definitions[name].get("aliases", ()))

    def given(self, name: str) -> Any:
        """Return the option's value among the arguments, or None."""
        for spelling in self.spellings(name):
            if spelling in self._given and (value := native(self._given[spelling])) is not None:
                return value
        return None

    def values(self, names: Iterable[str]) -> dict[str, Any]:
        """Return the value of each of these options, which is its default if the user has set none."""
        found = {}
        for name in names:
            value = self.explicit(name)
            found[name] = self.definitions[name].get("default") if value is None else value
        return found

    def explicit(self, name: str) -> Any:
        """Return the value that the user has set in any of the option's sources, or None."""
        definition = self.definitions[name]
        given = self.given(name) if self._given else None
        found = (given, "") if given is not None else self._variable(definition) or configured(definition)
        if not found:
            return None
        value, source = found
        try:
            return self._converted(name, value, is_configured=bool(source) and source not in self.variables)
        except (AnsibleError, AttributeError, OverflowError, TypeError, ValueError):
            raise self._invalid(name, value, source) from None

    def _converted(self, name: str, value: Any, *, is_configured: bool) -> Any:
        """Return a value in the option's type. `is_configured` says that it is from the environment or ansible.cfg."""
        definition = self.definitions[name]
        if definition.get("type") == "bool":
            # Ansible takes any other word for false, so a slip in validate_certs would turn the check off.
            return None if value == "" else boolean(value)
        if is_configured:
            # Ansible finds it again, since a relative path in ansible.cfg depends on where that file is.
            return C.config.get_config_value(name, plugin_type="lookup", plugin_name=self._plugin)
        if type(value).__name__ == definition.get("type") and value in definition.get("choices", [value]):
            return value
        return C.config.get_config_value(name, plugin_type="lookup", plugin_name=self._plugin, direct={name: value})

    def _invalid(self, name: str, value: Any, source: str) -> GatehouseError:
        """Return the error for a bad value. It quotes only a short one from the environment or ansible.cfg."""
        definition = self.definitions[name]
        choices = ", ".join(definition.get("choices", ()))
        wanted = f"one of {choices}" if choices else TYPE_NAMES.get(definition["type"], "text")
        message = f"The option {name} (from {source}) must be" if source else f"The option {name} must be"
        message += f" {wanted}."
        if source and source not in self.variables and len(value) <= LONGEST_QUOTED:
            message += f" It is {value!r}."
        return InvalidOption(message)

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
                # A password may hold anything.
                if isinstance(value, str) and ends_in_comment(value) and not name.endswith("_password"):
                    Display().warning(f"The variable {name} seems to end in a comment. {COMMENT_ADVICE}")
                if isinstance(value, str) and "choices" in definition:
                    value = value.strip()
                if value is not None:
                    return value, name
        return None

    def _read(self, name: str) -> Any:
        """Return a variable's value. A plain one needs no check for facts, whose code most workers thus never load."""
        value = self.variables[name]
        if isinstance(value, (str, int)) and not (is_template(value) or might_be_fact(self.variables, name)):
            return native(value)
        from .fact_guard.guard import read_variable

        return read_variable(self.templar, self.variables, name)


def ends_in_comment(text: str) -> bool:
    """Tell whether a value has white space before a # or a ;, as a comment in an INI inventory does."""
    # The first test saves nearly every worker from compiling the pattern.
    return ("#" in text or ";" in text) and bool(re.search(r"\s[#;]", text))


def load_lookup(name: str, templar: Any) -> Any:
    """Return an instance of a lookup. A name without a collection is one of ours."""
    name = name if "." in name else f"gatehouse.core.{name}"
    if not (plugin := lookup_loader.get(name, templar=templar)):
        raise GatehouseError(f"There is no lookup named {name}. `ansible-doc -t lookup -l` lists them.")
    return plugin


def configured(definition: Mapping[str, Any]) -> tuple[str, str] | None:
    """Return an option's text in the controller's environment or ansible.cfg, and its place. No play can change it."""
    for source in reversed(definition.get("env", ())):
        if source["name"] in os.environ:
            return os.environ[source["name"]], f"the environment variable {source['name']}"
    found = in_ansible_cfg(definition)
    return found and (unquote(found[0]), found[1])


def in_ansible_cfg(definition: Mapping[str, Any]) -> tuple[str, str] | None:
    """Return an option's raw text in ansible.cfg and its place, or None."""
    for source in reversed(definition.get("ini", ())):
        if entry := _ansible_cfg_entries().get((source.get("section", "defaults"), source["key"].lower())):
            return entry
    return None


@functools.cache
def _ansible_cfg_entries() -> dict[tuple[str, str], tuple[str, str]]:
    """Return the text and the place of each entry in ansible.cfg, by its section and key."""
    if not (found := ansible_cfg()):
        return {}
    file, parser = found
    return {
        (section, key): (text, f"[{section}] {key} in {file}")
        for section in parser.sections()
        for key, text in parser.items(section, raw=True)
    }


def spellings(options: Mapping[str, Any]) -> dict[str, str]:
    """Return each name under which a documented option can be given, with that option."""
    return {name: key for key, spec in options.items() for name in (key, *spec.get("aliases", ())) if key[0] != "_"}


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the nearest known name, with a leading space, or nothing if none is near."""
    import difflib

    nearest = difflib.get_close_matches(name, list(known), n=1, cutoff=0.5)
    return f" Did you mean '{nearest[0]}'?" if nearest else ""


def warn_of_misspelt_variables(variables: Iterable[str], prefix: str, known: set[str]) -> None:
    """Warn of each variable that begins with the prefix and does not go on with one of the `known` names."""
    for name in {name.removeprefix(prefix) for name in variables if name.startswith(prefix)} - known:
        advice = suggestion(name, known).replace("'", f"'{prefix}", 1)
        Display().warning(f"The variable {prefix}{name} is no setting, and is ignored.{advice}")
