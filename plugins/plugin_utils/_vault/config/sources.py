# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Reads raw settings: from a request's options, from the `vault` command's variables, and from files."""

from __future__ import annotations

import ast
import functools
import json
import os
from collections.abc import Mapping
from typing import Any

from ..errors import VaultError
from ..names import VARIABLES

# What editors, `echo` and copy and paste leave around a value.
PADDING = "\ufeff \t\r\n"
LARGEST_FILE = 4 * 1024 * 1024
TRUE = ("1", "true", "t", "yes", "y", "on")


@functools.cache
def _controller_environment() -> dict[str, str]:
    """Return our variables in the broker's environment. It never changes, and a search costs a tenth of a read."""
    return {name: os.environ[name] for name in VARIABLES if name in os.environ}


class Sources:
    """Looks a setting up in a request's options, then in the task's environment, then in the controller's.

    Each method takes the option's name, and then the variables to fall back on, without their VAULT_ or BAO_ prefix.
    """

    def __init__(self, options: Mapping[str, Any], task_environment: Mapping[str, str]) -> None:
        self._options = options
        self.warnings: list[str] = []
        found = _controller_environment() | dict(task_environment)
        # As for the `vault` command, an empty variable is not set.
        self.environment = {name: value for name, value in found.items() if value.strip(PADDING)}

        address, other = self.text("url", "ADDR", "AGENT_ADDR"), self.environment.get("BAO_ADDR")
        if other and other.strip(PADDING).rstrip("/") != address.rstrip("/"):
            # These variables, BAO_TOKEN among them, are meant for another server.
            self.environment = {name: value for name, value in self.environment.items() if not name.startswith("BAO_")}
            if "url" not in options:
                self.warnings.append("VAULT_ADDR and BAO_ADDR differ. VAULT_ADDR is used, and no BAO_* variable is.")

    def variable(self, *names: str) -> str:
        """Return the full name of the first of these variables that is set, or an empty string."""
        for prefix in ("VAULT_", "BAO_"):
            for name in names:
                if prefix + name in self.environment:
                    return prefix + name
        return ""

    def get(self, option: str, *fallbacks: str) -> Any:
        """Return a setting as it was given, or None."""
        value = self._options.get(option)
        return self.environment.get(self.variable(*fallbacks)) if value is None and fallbacks else value

    def name(self, option: str, *fallbacks: str) -> str:
        """Return the option or variable that a setting came from, for an error message."""
        return ("" if option in self._options else self.variable(*fallbacks)) or f"The option {option}"

    def text(self, option: str, *fallbacks: str) -> str:
        """Return a setting as text without surrounding white space. It is empty if the setting is unset."""
        return str(self.get(option, *fallbacks) or "").strip(PADDING)

    def flag(self, variable: str) -> bool:
        """Tell whether a variable is set to true."""
        return self.text("", variable).lower() in TRUE

    def path(self, option: str, *fallbacks: str) -> str:
        """Return a setting as an absolute path. It is empty if the setting is unset."""
        path = self.text(option, *fallbacks)
        if "\0" in path:
            raise VaultError(f"{self.name(option, *fallbacks)} holds a null character, which no file's name has.")
        return os.path.abspath(os.path.expanduser(path)) if path else ""


def fits_a_header(text: str) -> bool:
    """Tell whether text can be sent as the value of an HTTP header."""
    return text.isascii() and text.isprintable()


def as_mapping(value: Any) -> dict[str, Any] | None:
    """Return a value as a mapping, or None. The environment and ansible.cfg give JSON, Python or `key=value` text."""
    if isinstance(value, str):
        if not value.lstrip().startswith("{"):
            pairs = [word.partition("=") for word in value.replace(",", " ").split()]
            is_mapping = all(equals and ":" not in key for key, equals, _item in pairs)
            return {key: item for key, _equals, item in pairs} if is_mapping else None
        for parse in (json.loads, ast.literal_eval):
            try:
                value = parse(value.strip())
                break
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                continue
    return value if isinstance(value, dict) else None


def read_text(path: str, what: str) -> str:
    """Return the text of a small file that a setting names. `what` names the file in an error."""
    if os.path.exists(path) and not os.path.isfile(path):
        raise VaultError(f"The {what} {path} is not a regular file.")
    try:
        with open(path, "rb") as file:
            data = file.read(LARGEST_FILE + 1)
    except OSError as error:
        # A certificate or key that was given in place of its file's name stays out of the message.
        name = "given" if "\n" in path else path
        raise VaultError(
            f"The {what} {name} cannot be read: {error.strerror}. The option takes a path on the controller."
        ) from None
    if len(data) > LARGEST_FILE:
        raise VaultError(
            f"The {what} {path} is over the limit of {LARGEST_FILE >> 20} MiB. Check that it is the right file."
        )
    return data.decode(json.detect_encoding(data), errors="replace").strip(PADDING)
