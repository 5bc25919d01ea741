# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Writes a policy's rules as HCL. Equal rules give equal text, whatever their order."""

from __future__ import annotations

import json
import re
from typing import Any

from ..errors import VaultError

CAPABILITIES = ("create", "read", "update", "patch", "delete", "list")


def policy(rules: Any) -> str:
    if not rules or not isinstance(rules, (str, dict)):
        raise VaultError("vault_policy needs rules: HCL text, or a mapping of paths to capabilities.")
    if isinstance(rules, str):
        return rules
    # Before 2.19, Ansible turns a policy in JSON into a mapping.
    if rules.keys() == {"path"} and isinstance(rules["path"], dict) and "capabilities" not in rules["path"]:
        return policy(rules["path"])
    return "\n".join(_rule(path, rules[path]) for path in sorted(rules))


def _rule(path: str, rule: Any) -> str:
    settings = rule if isinstance(rule, dict) else {"capabilities": rule}
    words = settings.get("capabilities")
    words = re.findall(r"[^\s,]+", words) if isinstance(words, str) else words
    if not (words and isinstance(words, list) and all(isinstance(word, str) for word in words)):
        raise VaultError(f"The rule for '{path}' needs a list of capabilities, such as [read, list] or [deny].")
    ordered = [word for word in CAPABILITIES if word in words] + sorted(set(words) - set(CAPABILITIES))
    lines = [f"  capabilities = {_value(ordered)}\n"]
    for name in sorted(settings.keys() - {"capabilities"}):
        lines.append(f"  {name if name.isidentifier() else _value(name)} = {_value(settings[name])}\n")
    return f"path {_value(path)} {{\n{''.join(lines)}}}\n"


def _value(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_value(key)} = {_value(value[key])}' for key in sorted(value))}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    # Within ${...}, HCL reads quotes and backslashes by other rules.
    return json.dumps(value, ensure_ascii=False).replace("${", "\\u0024{")
