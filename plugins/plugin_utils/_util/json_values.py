# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Helpers for the nested dicts and lists that JSON is read into."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

Json = dict[str, Any]


def given(options: Mapping[str, Any], names: Iterable[str]) -> Json:
    """Return those of the named entries that are present and not None."""
    return {name: options[name] for name in names if options.get(name) is not None}


def same_json(one: Any, other: Any) -> bool:
    """Tell whether two values are equal as JSON. To Python, true is 1, and a large float is not its digits."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same_json(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same_json, one, other))
    if {type(one), type(other)} == {int, float}:
        from decimal import Decimal

        return Decimal(repr(one)) == Decimal(repr(other))
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


def depth(value: Any) -> int:
    """Return how many levels of dicts and lists a value has. It does not recurse, so any depth is safe."""
    levels, level = 0, [value]
    while level := [child for parent in level for child in _children(parent)]:
        levels += 1
    return levels


def leaves(value: Any) -> Iterator[Any]:
    """Yield every value in a structure that is neither a dict nor a list."""
    if isinstance(value, (dict, list)):
        for child in _children(value):
            yield from leaves(child)
    else:
        yield value


def _children(value: Any) -> Iterable[Any]:
    if isinstance(value, dict):
        return value.values()
    return value if isinstance(value, list) else ()
