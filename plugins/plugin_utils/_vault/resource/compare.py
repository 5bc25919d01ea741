# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Compares a desired value with the current one, as Vault reads it back.

A schema gives a field's type, but not whether Vault sorts it, lower-cases it or resolves it to an ID. So between
"the same" and "different" there is a third answer, which only a write can settle.
"""

from __future__ import annotations

import base64
import contextlib
import enum
import ipaddress
import json
import re
import urllib.parse
from collections.abc import Iterable
from typing import Any

from ..._util import durations
from ..._util.json_values import Json
from .. import redaction
from .schema import Field

BOOLEANS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False, "": False}
UUID = re.compile(r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}")

# What Vault does with a value is not in the schema, so the field's name decides.
SETS = re.compile(r"^((dis)?allowed|bound)_|(policies|cidrs|_ids|_uris|usage)$")
SCRIPTS = re.compile(r"statements$")
POLICY_NAMES = re.compile(r"(token_|(dis)?allowed_)?policies")
MAPS_OF_TEXT = re.compile(r"metadata$|^default_(extensions|critical_options)$")
MAY_BE_BASE64 = re.compile(r"^(policy|template|bindings|aws_public_cert|generated_role_rules)$|_ldif$")
# What Vault adds to a list by itself.
IMPLIED = {
    "usage": "read-only",
    "allowed_headers": "Authorization|Content-Type|X-Requested-With"
    "|X-Vault-(AWS-IAM-Server-ID|MFA|No-Request-Forwarding|Policy-Override|Token|Wrap-Format|Wrap-TTL)",
}
SSH_KEY_TYPES = {"rsa": "ssh-rsa", "ed25519": "ssh-ed25519", "ec": "ecdsa-sha2-nistp"}


class Verdict(enum.IntEnum):
    """Says how a desired value relates to the current one. A greater verdict is a greater difference."""

    SAME = 0
    UNSURE = 1
    """The current value may be what Vault makes of the desired one."""
    DIFFERENT = 2


def to_send(field: Field, value: Any) -> Any:
    """Return a value in the form that Vault takes for this field."""
    if field.type == "string" and isinstance(value, (list, dict)):
        # Vault takes only text for a string, also where it reads that text as a list or as JSON.
        is_words = isinstance(value, list) and not any(isinstance(item, (list, dict)) for item in value)
        return ",".join(map(str, value)) if is_words else json.dumps(value)
    if field.type == "object" and MAPS_OF_TEXT.search(field.name) and isinstance(value, dict):
        # A POST turns each number and flag into text, but a PATCH refuses them.
        return {key: _as_vault_stores(item) for key, item in value.items()}
    if field.name == "allowed_headers" and isinstance(value, list):
        return [header for header in value if not re.fullmatch(IMPLIED[field.name], _text(header))]
    return value


def is_identical(one: Any, other: Any) -> bool:
    """Tell whether two values are the same JSON. To Python alone, true is 1."""
    return json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)


def compare(field: Field, desired: Any, current: Any) -> Verdict:
    """Tell whether writing the desired value would leave the field as it reads now."""
    if is_identical(desired, current):
        return Verdict.SAME
    if field.type == "string" and isinstance(current, dict):
        return _compare_documents(desired, current)
    if isinstance(current, list) and any(isinstance(item, dict) for item in current):
        return _compare_parsed(desired, current)
    if field.type == "object" or isinstance(current, dict):
        return _compare_maps(field, desired, current or {})
    if field.type == "array" or isinstance(current, list):
        return _compare_lists(field, desired, current)
    if field.format == "duration" and (seconds := _seconds(desired)) is not None:
        return _verdict(int(seconds) == int(_seconds(current) or 0))
    if field.name.endswith("_bits") and _seconds(desired) == 0 and current:
        return Verdict.UNSURE  # Zero asks for the default size.
    if isinstance(desired, str) and isinstance(current, str):
        if _is_known_form(field, desired.strip(), current.strip()):
            return Verdict.SAME
        if desired.strip() == current.strip():
            # Space around a document means nothing. Around a word it may, unless Vault trims it.
            return _verdict("\n" in desired + current, unsure=True)
    return _compare_scalars(desired, current)


def _verdict(same: bool, *, unsure: bool = False) -> Verdict:
    """Return SAME, or else UNSURE or DIFFERENT."""
    if same:
        return Verdict.SAME
    return Verdict.UNSURE if unsure else Verdict.DIFFERENT


def _worst(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, default=Verdict.SAME)


def _text(value: Any) -> str:
    """Return a value as text to compare: trimmed if it is text, and otherwise as JSON."""
    if value is None:
        return ""
    return value.strip() if isinstance(value, str) else json.dumps(value, sort_keys=True)


def _seconds(value: Any) -> float | None:
    """Return the number or the duration that a value stands for. An empty one is zero."""
    return durations.seconds_in(_text(value) or "0")


def _as_vault_stores(value: Any) -> Any:
    """Return a number or a flag as the text that Vault makes of it."""
    if isinstance(value, bool):
        return str(int(value))
    return str(value) if isinstance(value, (int, float)) else value


def _decoded(text: str) -> str | None:
    """Return the text that some base64 stands for, or None if it is no base64."""
    try:
        return base64.b64decode("".join(text.splitlines()), validate=True).decode().strip() or None
    except ValueError:
        return None


def _is_known_form(field: Field, desired: str, current: str) -> bool:
    """Tell whether the current text is what Vault is known to make of the desired one."""
    if field.is_lowercased:
        return desired.lower() == current
    if MAY_BE_BASE64.search(field.name):
        return _decoded(desired) == current
    if field.name == "connection_url":
        # Vault reads even a connection string as a URL: percent-encoded, and without the password of its user.
        without_password = redaction.replace_url_passwords(desired, "xxxxx")
        return without_password in (current, urllib.parse.unquote(current))
    if field.name == "issuer":
        return bool(re.fullmatch(rf"{re.escape(desired)}/v1/(.+/)?identity/oidc/provider/[^/]+", current))
    if field.name == "key_type" and desired in SSH_KEY_TYPES:
        return current.startswith(SSH_KEY_TYPES[desired])
    return False


def _compare_scalars(desired_value: Any, current_value: Any) -> Verdict:
    """Compare two single values as flags, numbers, durations or JSON, whichever they are, or else as text."""
    desired, current = _text(desired_value), _text(current_value)
    if desired == current:
        return Verdict.SAME
    if isinstance(current_value, bool) or isinstance(desired_value, bool):
        return _verdict(BOOLEANS.get(desired.lower()) == BOOLEANS.get(current.lower()))
    if isinstance(current_value, (int, float)) or durations.GO_PRINTS.fullmatch(current):
        return _verdict(_seconds(desired) == _seconds(current))
    with contextlib.suppress(ValueError, RecursionError):
        if current.startswith(("{", "[")) and is_identical(json.loads(desired), json.loads(current)):
            return Verdict.SAME
    # A password in an address is a secret like any other: Vault does not read it back.
    is_same = redaction.replace_url_passwords(desired, "xxxxx") == current
    return _verdict(is_same, unsure=_may_become(desired, current))


def _may_become(desired: str, current: str) -> bool:
    """Tell whether Vault may have decoded a text, changed its case, completed it, or resolved it to an ID."""
    if _decoded(desired) == current or urllib.parse.unquote(current) == desired:
        return True
    if len(desired.split()) != 1:
        return False
    is_recased = desired.lower() == current.lower() and (desired.islower() or current.islower())
    is_completed = current == f"{desired}/" or current.startswith(f"{desired}/v1/")
    return is_recased or is_completed or bool(UUID.fullmatch(current) and not UUID.fullmatch(desired))


def _items(value: Any, *, split: bool = True) -> list[Any]:
    """Return a value as a list. With `split`, commas separate the items of a text."""
    if isinstance(value, list):
        return value
    if not (text := _text(value)):
        return []
    return text.split(",") if split else [text]


def _compare_lists(field: Field, desired_value: Any, current_value: Any) -> Verdict:
    """Compare two lists. Their order counts, unless the field's name shows that it is a set."""
    if SCRIPTS.search(field.name):
        return _verdict([*map(_text, _items(desired_value, split=False))] == [*map(_text, _items(current_value))])
    desired, current = _items(desired_value), _items(current_value)
    in_order = _worst(map(_compare_scalars, desired, current)) if len(desired) == len(current) else Verdict.DIFFERENT
    # Some fields do not split a text at its commas.
    if in_order is Verdict.SAME or current == [_text(desired_value)]:
        return min(in_order, Verdict.UNSURE)

    members, current_members = _members(field, desired), _members(field, current)
    if SETS.search(field.name) and members == current_members:
        return Verdict.SAME
    # Vault may have lower-cased the items, dropped repeated ones, and sorted them.
    has_same_items = current_members in (members, {member.lower() for member in members})
    has_tidy_order = [*map(_text, current)] in (sorted(current_members), list(dict.fromkeys(map(_text, desired))))
    return min(in_order, _verdict(False, unsure=has_same_items and has_tidy_order))


def _members(field: Field, items: list[Any]) -> set[str]:
    """Return a list's items in one spelling each, without those that Vault adds by itself."""
    members = {text for text in map(_text, items) if not re.fullmatch(IMPLIED.get(field.name, ""), text)} - {""}
    if "cidr" in field.name:
        with contextlib.suppress(ValueError):
            return {str(ipaddress.ip_interface(member)) for member in members}
    # The names of Vault's policies and of HTTP headers have no case.
    if (POLICY_NAMES.match(field.name) and not field.is_foreign) or field.name == "allowed_headers":
        return {member.lower() for member in members}
    return members


def _mapping(value: Any, separator: str = "=") -> Json:
    """Return the mapping that a value stands for. Vault also takes a list of mappings, or of `key=value` texts."""
    if isinstance(value, dict):
        return value
    mapping = {}
    for item in _items(value, split=separator == ":"):
        mapping.update(item if isinstance(item, dict) else dict([_text(item).partition(separator)[::2]]))
    return mapping


def _compare_maps(field: Field, desired_value: Any, current: Any) -> Verdict:
    """Compare two mappings key by key. A key that only the current one has may have been added by Vault."""
    # A list that reads back as a mapping holds labels, such as `env:prod`.
    desired = _mapping(desired_value, ":" if field.type == "array" else "=")
    if not isinstance(current, dict):
        return Verdict.DIFFERENT
    desired = {key: value for key, value in field.default_keys.items() if desired and key in current} | desired
    if desired.keys() - current.keys() or (current and not desired):
        return Verdict.DIFFERENT
    # A free map may keep "1" and 1 apart, as a claim must, or store everything as text.
    is_free = field.format == "map" and not MAPS_OF_TEXT.search(field.name)

    def compare_entry(key: str) -> Verdict:
        if is_identical(desired[key], current[key]) or (not is_free and _as_vault_stores(desired[key]) == current[key]):
            return Verdict.SAME
        verdict = compare(Field(""), desired[key], current[key])
        is_size_list = field.name.endswith("_lengths")
        may_count = (is_free and not is_size_list) or (isinstance(desired[key], str) and isinstance(current[key], str))
        return max(verdict, Verdict.UNSURE) if may_count else verdict

    # Vault may have added the further keys.
    return _worst([*map(compare_entry, desired), _verdict(desired.keys() == current.keys(), unsure=True)])


def _compare_documents(desired: Any, current: Json) -> Verdict:
    """Compare JSON text with the structure that Vault has made of it, in which it has filled in the blanks."""

    def without_blanks(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: without_blanks(item) for key, item in value.items() if item}
        return value

    with contextlib.suppress(ValueError, RecursionError):
        return _verdict(without_blanks(json.loads(_text(desired) or "{}")) == without_blanks(current))
    return Verdict.DIFFERENT


def _compare_parsed(desired: Any, current: list[Any]) -> Verdict:
    """Compare a list with the records that Vault has made of its items.

    An item can be text such as `name:a,type:b`, or a document that Vault has wrapped in a record.
    """
    items = _items(desired, split=False)
    with contextlib.suppress(ValueError, RecursionError):
        items = _items(json.loads(desired)) if isinstance(desired, str) else items

    def is_made_of(item: Any, record: Any) -> bool:
        forms = [record, *record.values()] if isinstance(record, dict) else [record]
        return any(is_identical(_mapping(item, ":"), form) for form in forms)

    if len(items) != len(current):
        return Verdict.DIFFERENT
    # Vault may also have added defaults to each record.
    words, current_words = (set(re.findall(r"[\w*]+", _text(value))) for value in (items, current))
    return _verdict(all(map(is_made_of, items, current)), unsure=words <= current_words)
