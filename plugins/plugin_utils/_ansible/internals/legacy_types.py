# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Restores the type of a value that a template has only copied, on cores before 2.19.

Those cores render every template to text and then guess its type, so a secret `"5432"` could be stored as a number. If
a template only names a value, in a variable or in what one of our lookups has returned, it is traced to that value.
Nothing is evaluated again, and the original is used only if Ansible's result is a rendering of it.
"""

from __future__ import annotations

import ast
import collections
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from jinja2 import nodes

from ..templates import LOOKUP_FUNCTIONS, UNKNOWN, item_of, referent, sole_expression

# These filters return a defined value as it is.
PASS_THROUGH = ("default", "d", "mandatory")


class _LookupCall(NamedTuple):
    """Holds one call of one of our lookups in this worker, and what it returned."""

    lookup: str
    arguments: dict[Any, Any]
    """The terms by position, and the keywords by name."""
    entries: list[Any]


_calls: collections.deque[_LookupCall] = collections.deque(maxlen=1024)


def remember(lookup: str, terms: list[Any], keywords: Mapping[str, Any], entries: list[Any]) -> None:
    """Record a lookup's result. A task's arguments are templated in the worker that runs it, so its action finds it."""
    _calls.appendleft(_LookupCall(lookup, {**dict(enumerate(terms)), **keywords}, entries))


def is_template(value: object) -> bool:
    """Tell whether an old core would evaluate a value: any text with Jinja's marks, unless it is marked unsafe."""
    return (
        isinstance(value, str)
        and any(mark in value for mark in ("{{", "{%", "{#"))
        and not hasattr(value, "__UNSAFE__")
    )


def retyped(value: Any, written: Any, variables: Mapping[str, Any]) -> Any:
    """Return `value`, which Ansible made of `written`, with each copied part replaced by its original."""
    if is_template(written):
        for source in _sources(sole_expression(written), variables):
            if (original := retyped(value, source, variables)) is not value:
                return original
        return value
    if isinstance(written, Mapping) and isinstance(value, Mapping):
        return {key: retyped(item, written.get(key, item), variables) for key, item in value.items()}
    if isinstance(written, (list, tuple)) and isinstance(value, list) and len(value) == len(written):
        return [retyped(item, source, variables) for item, source in zip(value, written)]
    return written if _renders_as(written, value) else value


def _renders_as(original: Any, value: Any) -> bool:
    """Tell whether an old core could have turned `original` into `value`."""
    if isinstance(value, str):
        return value == ("" if original is None else str(original))
    try:
        return bool(value == (ast.literal_eval(original) if isinstance(original, str) else original))
    except (ValueError, SyntaxError, TypeError):
        return False


def _sources(node: nodes.Node | None, variables: Mapping[str, Any]) -> Iterator[Any]:
    """Yield the values that an expression may stand for. There are several if it matches several calls of a lookup."""
    if isinstance(node, nodes.Filter) and node.name.removeprefix("ansible.builtin.") in PASS_THROUGH:
        yield from _sources(node.node, variables)
    elif isinstance(node, nodes.Call):
        yield from _results_of(node, variables)
    elif isinstance(node, (nodes.Getattr, nodes.Getitem)):
        key = node.attr if isinstance(node, nodes.Getattr) else referent(node.arg, variables)
        hosts = variables.get("hostvars", ()) if node.node == nodes.Name("hostvars", "load") else ()
        if isinstance(key, str) and key in hosts:
            yield variables["hostvars"].raw_get(key)
        for container in _containers(node.node, variables):
            if (item := item_of(container, key)) is not UNKNOWN:
                yield item
    elif (found := referent(node, variables)) is not UNKNOWN:
        yield found


def _containers(node: nodes.Node | None, variables: Mapping[str, Any]) -> Iterator[Any]:
    """Like `_sources`, but follow a source that is itself a template, so that an item can be taken from the result."""
    for source in _sources(node, variables):
        if is_template(source):
            yield from _containers(sole_expression(source), variables)
        else:
            yield source


def _results_of(call: nodes.Call, variables: Mapping[str, Any]) -> Iterator[Any]:
    """Yield the result of each recorded lookup whose arguments agree with those that can be read from this call."""
    function = getattr(call.node, "name", None)
    if function not in LOOKUP_FUNCTIONS or not call.args:
        return
    lookup, *terms = (referent(argument, variables) for argument in call.args)
    written = [*enumerate(terms), *((word.key, referent(word.value, variables)) for word in call.kwargs)]
    known = {name: argument for name, argument in written if not (argument is UNKNOWN or is_template(argument))}
    for made in _calls:
        if made.lookup == lookup and all(made.arguments.get(name, it) == it for name, it in known.items()):
            yield made.entries[0] if function == "lookup" and len(made.entries) == 1 else made.entries
