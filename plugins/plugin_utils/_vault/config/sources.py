# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""One request's options, with their late fallbacks in the environment, and the files that they name."""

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
def _controllers() -> dict[str, str]:
    """The broker's environment never changes, and to search it would be a tenth of a read's cost."""
    return {name: os.environ[name] for name in VARIABLES if name in os.environ}


class Sources:
    def __init__(self, options: Mapping[str, Any], task_environment: Mapping[str, str]) -> None:
        self._options = options
        self.warnings: list[str] = []
        found = _controllers() | dict(task_environment)
        # As for the `vault` command, an empty variable is not set.
        self.environment = {name: value for name, value in found.items() if value.strip(PADDING)}

        address, other = self.text("url", "ADDR", "AGENT_ADDR"), self.environment.get("BAO_ADDR")
        if other and other.strip(PADDING).rstrip("/") != address.rstrip("/"):
            # These variables, BAO_TOKEN among them, are meant for another server.
            self.environment = {name: value for name, value in self.environment.items() if not name.startswith("BAO_")}
            if "url" not in options:
                self.warnings.append("VAULT_ADDR and BAO_ADDR differ. VAULT_ADDR is used, and no BAO_* variable is.")

    def variable(self, *names: str) -> str:
        """Return the full name of the first of these variables of the command that is set, or nothing."""
        for prefix in ("VAULT_", "BAO_"):
            for name in names:
                if prefix + name in self.environment:
                    return prefix + name
        return ""

    def get(self, option: str, *fallbacks: str) -> Any:
        value = self._options.get(option)
        return self.environment.get(self.variable(*fallbacks)) if value is None and fallbacks else value

    def name(self, option: str, *fallbacks: str) -> str:
        """Return what a message calls the source of `get`'s value."""
        return ("" if option in self._options else self.variable(*fallbacks)) or f"The option {option}"

    def text(self, option: str, *fallbacks: str) -> str:
        return str(self.get(option, *fallbacks) or "").strip(PADDING)

    def flag(self, variable: str) -> bool:
        return self.text("", variable).lower() in TRUE

    def path(self, option: str, *fallbacks: str) -> str:
        path = self.text(option, *fallbacks)
        if "\0" in path:
            raise VaultError(f"{self.name(option, *fallbacks)} holds a null character, which no file's name has.")
        return path and os.path.abspath(os.path.expanduser(path))


def as_mapping(value: Any) -> dict[str, Any] | None:
    """Return a mapping, which the environment and ansible.cfg can give only as JSON, Python or `key=value` text."""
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
    if os.path.exists(path) and not os.path.isfile(path):
        raise VaultError(f"The {what} {path} is not a regular file.")
    try:
        with open(path, "rb") as file:
            data = file.read(LARGEST_FILE)
    except OSError as error:
        # A certificate or key that was given in place of its file's name stays out of the message.
        name = "given" if "\n" in path else path
        raise VaultError(
            f"The {what} {name} cannot be read: {error.strerror}. The option takes a path on the controller."
        ) from None
    return data.decode(json.detect_encoding(data), errors="replace").strip(PADDING)
