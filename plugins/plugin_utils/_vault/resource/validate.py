# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Finds the values that Vault is sure to refuse, so that check mode fails as the run would. In doubt, Vault decides."""

from __future__ import annotations

import re
from typing import Any

from ..errors import VaultError
from .schema import Field

# Seconds, days, or Go's units. Vault does not take days together with other units.
DURATION = re.compile(r"|[+-]?([\d.]+d?|([\d.]+(ns|us|µs|μs|ms|s|m|h))+)")
NUMBER = re.compile(r"|[+-]?(\d[\d_]*|0[xob][\da-f_]+|\d*\.?\d*(e[+-]?\d+)?)", re.IGNORECASE)
FLAGS = ("", "1", "t", "T", "true", "True", "TRUE", "0", "f", "F", "false", "False", "FALSE")


def refuse_invalid(field: Field, value: Any, subject: str) -> None:
    """Raise if a value does not fit its field's type."""
    if expected := _expected(field, value):
        raise VaultError(f"{subject} cannot take this value for {field.name}. Give {expected}.", status=400)


def _expected(field: Field, value: Any) -> str:
    """Return what the field takes if the value is something else, and otherwise nothing."""
    is_text, is_collection = isinstance(value, str), isinstance(value, (list, dict))
    if field.format == "duration":
        if is_collection or isinstance(value, bool) or (is_text and not DURATION.fullmatch(value)):
            return "seconds, or a duration such as 90m, 1h30m or 30d"
    elif field.type in ("integer", "number"):
        if is_collection or (is_text and not NUMBER.fullmatch(value)):
            return "a number"
    elif field.type == "boolean":
        if is_collection or (is_text and value not in FLAGS):
            return "true or false"
    elif field.format == "map":
        if not is_collection:
            return "a mapping"
    elif field.choices and is_text and value and value.lower() not in (str(each).lower() for each in field.choices):
        return f"one of: {', '.join(str(choice) for choice in field.choices if choice)}"
    return ""
