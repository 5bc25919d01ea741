# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Reads the options that connection and become plugins declare, and asks Ansible for their configured values."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

from ansible import constants as C
from ansible.errors import AnsibleError
from ansible.plugins import loader

from ..._ansible.internals.versions import native
from ..setting import Setting
from . import origins

# The executor passes these three as keywords, after the play context has looked for them in variables.
CONTEXT_KEYWORDS = ("timeout", "password", "become_pass")
PLAYBOOK_KEYWORDS = ("remote_user", "port", "become_user", "become_exe", "become_flags")


class Option(NamedTuple):
    """Describes one option of a plugin.

    `plugin` is its kind and name, or two Nones for a setting of ansible-core itself.
    """

    plugin: tuple[str, str] | tuple[None, None]
    name: str
    definition: dict[str, Any]
    variables: tuple[str, ...]
    """From the strongest to the weakest."""
    keyword: str | None


class Plugin(NamedTuple):
    """Describes a connection or become plugin.

    `flags` maps options to command-line flags, for kubectl and its relatives.
    """

    name: str
    options: dict[str, Option]
    flags: Mapping[str, str]


@functools.cache
def load_plugin(kind: str, name: str) -> Plugin | None:
    """Return a plugin's options, or None if it is not installed.

    No instance is made, since many plugins demand their program or library for that.
    """
    plugins = getattr(loader, f"{kind}_loader")
    # Mitogen's strategy patches the loader object to hand out its own plugins, most of which declare no options.
    found, load_context = type(plugins).get_with_context(plugins, name, class_only=True)
    if found is None:
        return None
    definitions = C.config.get_configuration_definitions(kind, found._load_name)
    return Plugin(
        name=str(load_context.resolved_fqcn or name).removeprefix("ansible.builtin.").removeprefix("mitogen_"),
        options={option: _option((kind, found._load_name), option, definitions[option]) for option in definitions},
        flags=getattr(found, "connection_options", {}),
    )


def _option(plugin: tuple[str, str] | tuple[None, None], name: str, definition: dict[str, Any]) -> Option:
    keywords = [*(entry["name"] for entry in definition.get("keyword", [])), name, *definition.get("aliases", [])]
    keyword = next((word for word in keywords if word in CONTEXT_KEYWORDS + PLAYBOOK_KEYWORDS), None)
    variables = tuple(entry["name"] for entry in reversed(definition.get("vars") or []))
    return Option(plugin, name, definition, variables, keyword)


INTERPRETER = _option((None, None), "INTERPRETER_PYTHON", C.config.get_configuration_definition("INTERPRETER_PYTHON"))


def checked(option: Option, value: Any) -> Any:
    """Return a value in the option's type. Ansible is asked only if it is not, since that is slow for a large fleet."""
    if (option.definition.get("type"), type(value)) in _USUAL_TYPES and "choices" not in option.definition:
        return value
    return native(_ask(option, direct={option.name: value})[0])


_USUAL_TYPES = {("string", str), ("str", str), ("integer", int), ("int", int)}
_configured: dict[tuple[object, str], Setting] = {}


def below_keywords(option: Option) -> Setting:
    """Return an option's value from the command line, the environment, ansible.cfg or its default.

    That is the same for every host. A value that Ansible refuses is returned as it was written, and marked as broken.
    """
    key = (option.plugin, option.name)
    if key not in _configured:
        try:
            value, origin = _ask(option)
        except AnsibleError:  # It is invalid, or else it is required and unset.
            return origins.written(option.definition)
        if origin == "default" and value == "inventory_hostname":
            value = None  # Plugins write this for a default that the play context fills in.
        _configured[key] = Setting(native(value), origins.configured(origin, option.definition, option.name))
    return _configured[key]


def _ask(option: Option, **given: Any) -> tuple[Any, str]:
    """Return an option's value and origin from Ansible's configuration manager."""
    kind, name = option.plugin
    answer: tuple[Any, str] = C.config.get_config_value_and_origin(option.name, None, kind, name, **given)
    return answer
