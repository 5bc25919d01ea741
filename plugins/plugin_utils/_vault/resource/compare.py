# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Compares a value as it is given with the value that Vault reads back.

A schema gives a field's type, but not whether Vault sorts it, lower-cases it or resolves it to an ID. So between
the same and different there is a third answer, which only a write can settle.
"""

from __future__ import annotations

import contextlib
import enum
import ipaddress
import json
import re
from collections.abc import Iterable
from typing import Any

from .schema import Field

UNITS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600, "d": 86400}
SPAN = re.compile(rf"(\d+(?:\.\d+)?)({'|'.join(sorted(UNITS, key=len, reverse=True))})")
AS_GO_PRINTS_A_DURATION = re.compile(r"(\d+h)?(\d+m)?[\d.]+m?s")
BOOLEANS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False, "": False}
UUID = re.compile(r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}")
URL_PASSWORD = re.compile(r"(://[^:/@]*:).*@")

# The schema calls each of these an array, so their names decide.
SETS = re.compile(r"^((dis)?allowed|bound)_|(policies|cidrs|_ids|_uris|usage)$")
SCRIPTS = re.compile(r"statements$")
# What Vault adds to a list by itself.
IMPLIED = {"usage": "read-only", "allowed_headers": "X-Vault-.*|X-Requested-With|Content-Type|Authorization"}


class Verdict(enum.IntEnum):
    SAME = 0
    UNSURE = 1
    """Vault may have made what it holds of what is given."""
    DIFFERENT = 2


def to_send(field: Field, value: Any) -> Any:
    """Vault takes only text for a string, also where it reads that text as a list or as JSON."""
    if field.type != "string" or not isinstance(value, (list, dict)):
        return value
    is_words = isinstance(value, list) and not any(isinstance(item, (list, dict)) for item in value)
    return ",".join(map(str, value)) if is_words else json.dumps(value)


def compare(field: Field, given: Any, held: Any) -> Verdict:
    if field.type == "string" and isinstance(held, dict):
        return _documents(given, held)
    if field.type == "array" or isinstance(held, list):
        return _lists(field.name, given, held)
    if field.type == "object" or isinstance(held, dict):
        return _maps(field, given, held or {})
    if field.format == "duration" and (seconds := _seconds(given)) is not None:
        return _verdict(int(seconds) == int(_seconds(held) or 0))
    if field.name.endswith("_bits") and _seconds(given) == 0 and held:
        return Verdict.UNSURE
    return _scalars(given, held)


def _verdict(same: bool, *, unsure: bool = False) -> Verdict:
    return Verdict.SAME if same else Verdict.UNSURE if unsure else Verdict.DIFFERENT


def _worst(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, default=Verdict.SAME)


def _text(value: Any) -> str:
    return "" if value is None else value.strip() if isinstance(value, str) else json.dumps(value, sort_keys=True)


def _seconds(value: Any) -> float | None:
    """Read a number, or a duration."""
    text = _text(value) or "0"
    if re.fullmatch(r"-?\d{1,30}(\.\d+)?", text):
        return float(text) if "." in text else int(text)
    if len(text) > 64 or SPAN.sub("", text):
        return None
    return sum(float(amount) * UNITS[unit] for amount, unit in SPAN.findall(text))


def _scalars(given: Any, held: Any) -> Verdict:
    ours, its = _text(given), _text(held)
    if ours == its:
        return Verdict.SAME
    if isinstance(held, bool) or isinstance(given, bool):
        return _verdict(BOOLEANS.get(ours.lower()) == BOOLEANS.get(its.lower()))
    if isinstance(held, (int, float)) or AS_GO_PRINTS_A_DURATION.fullmatch(its):
        return _verdict(_seconds(given) == _seconds(held))
    with contextlib.suppress(ValueError, RecursionError):
        if its.startswith(("{", "[")) and json.loads(ours) == json.loads(its):
            return Verdict.SAME
    # A password in an address is a secret like any other: Vault does not read it back.
    return _verdict(URL_PASSWORD.sub(r"\1xxxxx@", ours) == its, unsure=_may_become(ours, its))


def _may_become(ours: str, its: str) -> bool:
    """Vault changes the case of some names, completes some paths, and resolves some names to IDs."""
    if len(ours.split()) != 1:
        return False
    is_recased = ours.lower() == its.lower() and (ours.islower() or its.islower())
    is_completed = its == f"{ours}/" or its.startswith(f"{ours}/v1/")
    return is_recased or is_completed or bool(UUID.fullmatch(its) and not UUID.fullmatch(ours))


def _items(value: Any, *, split: bool = True) -> list[Any]:
    if isinstance(value, list):
        return value
    text = _text(value)
    return [] if not text else text.split(",") if split else [text]


def _lists(name: str, given: Any, held: Any) -> Verdict:
    if SCRIPTS.search(name):
        return _verdict([*map(_text, _items(given, split=False))] == [*map(_text, _items(held))])
    ours, its = _items(given), _items(held)
    in_order = _worst(map(_scalars, ours, its)) if len(ours) == len(its) else Verdict.DIFFERENT
    if in_order is Verdict.SAME or its == [_text(given)]:
        return min(in_order, Verdict.UNSURE)

    members, held_members = _members(name, ours), _members(name, its)
    if SETS.search(name) and members == held_members:
        return Verdict.SAME
    is_tidied = held_members in (members, {member.lower() for member in members})
    in_place = list(dict.fromkeys(map(_text, ours)))
    is_tidied &= [*map(_text, its)] in (sorted(held_members), in_place)
    return min(in_order, _verdict(False, unsure=is_tidied))


def _members(name: str, items: list[Any]) -> set[str]:
    members = {text for text in map(_text, items) if not re.fullmatch(IMPLIED.get(name, ""), text)} - {""}
    if "cidr" in name:
        with contextlib.suppress(ValueError):
            return {str(ipaddress.ip_interface(member)) for member in members}
    return {member.lower() for member in members} if re.match(r"(token_|(dis)?allowed_)?policies", name) else members


def _maps(field: Field, given: Any, held: Any) -> Verdict:
    if not isinstance(given, dict):
        given = dict(_text(pair).partition("=")[::2] for pair in _items(given, split=False))
    if not isinstance(held, dict) or given.keys() != held.keys():
        return Verdict.DIFFERENT

    def entry(key: str) -> Verdict:
        # A free map may keep "1" and 1 apart, as a claim must, or store all as text.
        is_retyped = field.format == "map" and isinstance(given[key], str) != isinstance(held[key], str)
        return max(compare(Field(""), given[key], held[key]), _verdict(not is_retyped, unsure=True))

    return _worst(map(entry, given))


def _documents(given: Any, held: dict[str, Any]) -> Verdict:
    """Compare JSON text with the structure that Vault has made of it, in which it has filled in the blanks."""

    def filled(value: Any) -> Any:
        return {key: filled(item) for key, item in value.items() if item} if isinstance(value, dict) else value

    with contextlib.suppress(ValueError, RecursionError):
        return _verdict(filled(json.loads(_text(given) or "{}")) == filled(held))
    return Verdict.DIFFERENT
