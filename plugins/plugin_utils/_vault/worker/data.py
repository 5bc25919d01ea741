# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Checks a play's `data` before it is sent as JSON, which would silently change some of it."""

from __future__ import annotations

import datetime
import re
from typing import Any

from ..._util.errors import GatehouseError

# Ansible converts `key=value` text to a dict. Beyond these plain words, it drops quotes and backslashes, and takes
# base64 for a key.
PLAIN_WORDS = re.compile(r"""([\w.-]+=[^\s,='"\\]+([ ,]+|$))+""")


def storable(args: dict[str, Any], unconverted: dict[str, Any]) -> dict[str, Any]:
    """Return a task's arguments with data that JSON can carry. `unconverted` are the arguments before validation."""
    data = unconverted.get("data")
    if isinstance(data, str) and not (data.startswith("{") or PLAIN_WORDS.fullmatch(data)):
        raise GatehouseError(
            "The option data is text, where a dict is needed. Give the value a key, as in data: {password: ...}, "
            "or check the variable that it comes from."
        )
    return args | {name: with_text_keys(args[name]) for name in ("data", "generate") if name in args}


def with_text_keys(value: Any) -> Any:
    """Return a value with all its keys as text. No error quotes a key, since a misplaced secret can be one."""
    if isinstance(value, list):
        return [with_text_keys(item) for item in value]
    if not isinstance(value, dict):
        return value
    keyed = {_text(key): with_text_keys(item) for key, item in value.items()}
    if len(keyed) < len(value):
        raise GatehouseError("Two keys of the data are the same as text, as 1 and '1' are. Leave out one of them.")
    return keyed


def _text(key: Any) -> str:
    """Return a key as it was written, or raise an error if YAML has lost that."""
    if isinstance(key, str) or type(key) in (int, datetime.date):
        return str(key)
    raise GatehouseError(
        "A key of the data is not text, and its spelling is lost: YAML reads on and no as booleans, and 1.10 as 1.1. "
        "Quote the key."
    )
