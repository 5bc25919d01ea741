# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Says in words where a value was set: in which file and line, or by which option.

Ansible's configuration manager reports only the last step that a value took, so a user from ansible.cfg shows as a
keyword. The untemplated value itself knows where it was written.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ansible import constants as C
from ansible import context

from ..._ansible.internals.task import parents
from ..._ansible.internals.variables import Origin, loaded_files, origin
from ..._ansible.options import in_ansible_cfg
from ..setting import UNSET, Setting

# For each keyword, the command-line option that it falls back to, and the setting of ansible-core behind that.
COMMAND_LINE = {
    "become": ("--become", "DEFAULT_BECOME"),
    "become_method": ("--become-method", "DEFAULT_BECOME_METHOD"),
    "become_user": ("--become-user", None),
    "connection": ("--connection", "DEFAULT_TRANSPORT"),
    "private_key_file": ("--private-key", "DEFAULT_PRIVATE_KEY_FILE"),
    "remote_user": ("--user", "DEFAULT_REMOTE_USER"),
    "timeout": ("--timeout", "DEFAULT_TIMEOUT"),
}


def place(value: object, fact: object = None, found: Iterator[Origin] | None = None) -> str:
    """Return where an untemplated value was written, as the end of a phrase such as "variable x at FILE:LINE".

    If the value does not know, the first of `found` is used. `fact` is the host's fact of the same name, if any.
    """
    path, line, is_command_line = origin(value)
    if found and not (path or is_command_line or isinstance(value, bool)):  # One `true` cannot be told from another.
        path, line, is_command_line = next(found, (None, None, False))
    if path:
        return f"at {path}:{line}" if line else f"in {path}"
    if is_command_line:
        return "from --extra-vars"
    return "from a fact that the host returned" if fact is not None and fact == value else "(file unknown)"


def of_keyword(task: Any, name: str, value: object, below: str = "") -> Iterator[Origin]:
    """Yield the places where a task, its parents or its play have this very value, directly or under `below`.

    Before 2.19, only text in YAML knows its place. So the place of a number is that of its key.
    """
    if not task:
        return
    for holder in (task, *parents(task), task.get_play()):
        written = holder.get_ds()
        yield from _of_key(written.get(below) if below and isinstance(written, Mapping) else written, name, value)


def of_variable(manager: Any, task: Any, host: Any, name: str, value: object) -> Iterator[Origin]:
    """Yield the places that may have set a variable: extra variables, the playbook, variable files, the inventory."""
    if manager.extra_vars.get(name) is value:
        yield from (*_of_key(manager.extra_vars, name, value), Origin(is_command_line=True))
    yield from of_keyword(task, name, value, "vars")
    owners = [host, *sorted(host.get_groups(), key=lambda group: -group.depth)] if host else []
    for path, content in reversed(loaded_files(manager).items()):
        whose = re.search(r"/(?:host|group)_vars/([^/]+?)(?:\.ya?ml|\.json)?(?:/|$)", path)
        if not whose or any(owner.name == whose[1] for owner in owners):
            yield from _of_key(content, name, value)
    for owner in (owner for owner in owners if owner.vars.get(name) is value):
        yield from _of_key(owner.vars, name, value)
        if (file := Path(host.vars.get("inventory_file") or "")).is_file():
            text, title = file.read_text(errors="replace"), re.escape(owner.name)
            ini = rf"^\[{title}:vars\](.*\n(?!\[))+?[ \t]*{name}\s*=|^[ \t]*{title}[ \t:].*\b{name}="
            yield from (Origin(str(file), text.count("\n", 0, it.end()) + 1) for it in re.finditer(ini, text, re.M))


def _of_key(mapping: object, name: str, value: object) -> list[Origin]:
    """Return the origin of a mapping's key, if the mapping has this very value under it."""
    keys = mapping if isinstance(mapping, Mapping) and mapping.get(name) is value else ()
    return [origin(key) for key in keys if key == name and origin(key)[0]]


def command_line(name: str) -> Setting:
    """Return what a command-line option holds, whether or not it was given."""
    flag, default = COMMAND_LINE.get(name, (f"--{name.replace('_', '-')}", None))
    value = context.CLIARGS.get(name)
    fallback = core_setting(default) if default else UNSET
    if value is None or (value == fallback.value and not origin(value)[2]):
        return fallback
    return Setting(value, (f"command line {flag}",))


def core_setting(name: str) -> Setting:
    """Return one of ansible-core's own settings, with its source."""
    value, source = C.config.get_config_value_and_origin(name)
    return Setting(value, configured(source, C.config.get_configuration_definition(name)))


def configured(origin: str, definition: dict[str, Any], option: str = "") -> tuple[str, ...]:
    """Return our words for the origin that Ansible reports for a value that is neither a variable nor a keyword."""
    kind, _colon, name = origin.partition(": ")
    if origin == "default":
        return (f"default {option}" if option.endswith("_args") else "default",)
    if kind == "env":
        return (f"environment {name}",)
    if kind == "cli":
        return command_line(name).source
    entry = _ini_entry(definition) if origin == C.config.get_config_value("CONFIG_FILE") else UNSET
    return entry.source or ("unknown",)


def written(definition: dict[str, Any]) -> Setting:
    """Return an option's raw text in the environment or ansible.cfg, marked as broken since Ansible refused it."""
    names = [entry["name"] for entry in definition.get("env", []) if entry["name"] in os.environ]
    found = Setting(os.environ[names[-1]], (f"environment {names[-1]}",)) if names else _ini_entry(definition)
    return found._replace(broken=found is not UNSET)


def _ini_entry(definition: dict[str, Any]) -> Setting:
    return Setting(found[0], found[1:]) if (found := in_ansible_cfg(definition)) else UNSET
