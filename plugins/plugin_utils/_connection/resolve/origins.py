# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Where a value was written down, in words.

The origin that Ansible's configuration manager reports names the last hand that a value passed through: a user from
ansible.cfg shows as a keyword. The private `Origin` tag on the untemplated value has the truth.
"""

from __future__ import annotations

from typing import Any

from ansible import constants as C
from ansible import context

from ..._ansible import core
from ..setting import UNSET, Setting

# A keyword that the playbook leaves out takes a command-line option, whose default is a setting of ansible-core.
COMMAND_LINE = {
    "become": ("--become", "DEFAULT_BECOME"),
    "become_method": ("--become-method", "DEFAULT_BECOME_METHOD"),
    "become_user": ("--become-user", None),
    "connection": ("--connection", "DEFAULT_TRANSPORT"),
    "private_key_file": ("--private-key", "DEFAULT_PRIVATE_KEY_FILE"),
    "remote_user": ("--user", "DEFAULT_REMOTE_USER"),
    "timeout": ("--timeout", "DEFAULT_TIMEOUT"),
}


def place(value: object, fact: object = None) -> str:
    """Return where an untemplated value stands, as the end of a phrase. Booleans carry no tags."""
    path, line, is_command_line = core.origin(value)
    if path:
        return f"at {path}:{line}" if line else f"in {path}"
    if is_command_line:
        return "from --extra-vars"
    return "from a fact that the host returned" if fact is not None and fact == value else "(file unknown)"


def command_line(name: str) -> Setting:
    """Return what a command-line option holds, whether or not it was given."""
    flag, default = COMMAND_LINE.get(name, (f"--{name.replace('_', '-')}", None))
    value = context.CLIARGS.get(name)
    fallback = core_setting(default) if default else UNSET
    if value is None or (value == fallback.value and not core.origin(value).is_command_line):
        return fallback
    return Setting(value, (f"command line {flag}",))


def core_setting(name: str) -> Setting:
    value, origin = C.config.get_config_value_and_origin(name)
    return Setting(value, configured(origin, C.config.get_configuration_definition(name)))


def configured(origin: str, definition: dict[str, Any], option: str = "") -> tuple[str, ...]:
    """Reword the origin of a value that is neither a variable nor a keyword."""
    kind, _, name = origin.partition(": ")
    if origin == "default":
        return (f"default {option}" if option.endswith("_args") else "default",)
    if kind == "env":
        return (f"environment {name}",)
    if kind == "cli":
        return command_line(name).source
    if origin == C.config.get_config_value("CONFIG_FILE"):
        entries = [(entry.get("section", "defaults"), entry["key"]) for entry in definition.get("ini", [])]
        section, key = [entry for entry in entries if C.config._parsers[origin].has_option(*entry)][-1]
        return (f"[{section}] {key} in {origin}",)
    return ("unknown",)
