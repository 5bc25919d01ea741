# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""One request's options, with their late fallbacks in the environment, and the files that they name."""

from __future__ import annotations

import ast
import codecs
import json
import os
from collections.abc import Mapping
from typing import Any

from .errors import VaultError

# What editors, `echo` and copy and paste leave around a value.
PADDING = "\ufeff \t\r\n"
LARGEST_FILE = 4 * 1024 * 1024


class Sources:
    def __init__(self, options: Mapping[str, Any], task_environment: Mapping[str, str]) -> None:
        self._options = options
        self._task_environment = task_environment

    def get(self, option: str, *fallbacks: str) -> Any:
        """Return the option, or else the first of these environment variables that is set. Empty counts as set."""
        value = self._options.get(option)
        for environment in (self._task_environment, os.environ):
            for name in fallbacks:
                if value is None:
                    value = environment.get(name)
        return value

    def text(self, option: str, *fallbacks: str) -> str:
        return str(self.get(option, *fallbacks) or "").strip(PADDING)

    def path(self, option: str, *fallbacks: str) -> str:
        path = self.text(option, *fallbacks)
        return path and os.path.abspath(os.path.expanduser(path))


def as_mapping(value: Any) -> dict[str, Any] | None:
    """Return a mapping, which the environment and ansible.cfg can give only as JSON, Python or `key=value` text."""
    if isinstance(value, str):
        if not value.lstrip().startswith("{"):
            pairs = [word.partition("=") for word in value.replace(",", " ").split()]
            return (
                {key: item for key, _, item in pairs}
                if all(is_pair and ":" not in key for key, is_pair, _ in pairs)
                else None
            )
        for parse in (json.loads, ast.literal_eval):
            try:
                value = parse(value.strip())
                break
            except (ValueError, SyntaxError, TypeError, RecursionError):
                continue
    return value if isinstance(value, dict) else None


def read_text(path: str, what: str) -> str:
    """Return a small file's text, however it was saved. Windows PowerShell writes UTF-16."""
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
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if is_utf16 else "utf-8", errors="replace").replace("\r\n", "\n").strip(PADDING)
