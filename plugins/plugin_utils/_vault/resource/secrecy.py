# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Which fields are secret. A schema marks only a few of them, so a field's name and its value count too."""

from __future__ import annotations

import re
from typing import Any

from ..redaction import HIDDEN
from .schema import Field

NAME = re.compile(
    r"(pass(word|wd|phrase)?|pwd|secret|token|jwt|credentials?|(?<!public_)key|hash|bundle|(role|secret)_id|(\b|_)pin)"
    r"(_(b64|base64|json|pem))?$|account(_json)?$",
    re.IGNORECASE,
)
IN_TEXT = re.compile(r"""(password|pwd|secret|token|identified by)\s*[='"]|PRIVATE KEY|:[^\s:]+@""", re.IGNORECASE)
PLACEHOLDER = re.compile(r"(:|(password|pwd|identified by)\W{1,3})\{\{password\}\}@?", re.IGNORECASE)


def is_secret(field: Field) -> bool:
    is_text = field.type in ("string", "") and field.format != "duration"
    return field.sensitive or (is_text and bool(NAME.search(field.name)))


def shown(field: Field, value: Any, placeholder: str = HIDDEN) -> Any:
    """Return the value with the placeholder for each secret in it."""
    if value in (None, "") or isinstance(value, bool):
        return value
    if is_secret(field) or (isinstance(value, str) and IN_TEXT.search(PLACEHOLDER.sub("", value))):
        return placeholder
    if isinstance(value, dict):
        return {key: shown(Field(key), item, placeholder) for key, item in value.items()}
    return [shown(Field(""), item, placeholder) for item in value] if isinstance(value, list) else value
