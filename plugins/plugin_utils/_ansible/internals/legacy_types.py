# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Gives a copied value its type back, on cores that render every template to text and then guess.

A template that only names a value, in a variable or in what one of our lookups has returned, is traced to that value.
Nothing is evaluated again, and the original is used only if Ansible's result is a rendering of it.
"""

from __future__ import annotations

import ast
import collections
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from jinja2 import nodes

from ..templates import UNKNOWN, referent, sole_expression

PASS_THROUGH = ("default", "d", "mandatory")


class _Answer(NamedTuple):
    lookup: str
    arguments: dict[Any, Any]
    """The terms by position, and the keywords by name."""
    entries: list[Any]


_answers: collections.deque[_Answer] = collections.deque(maxlen=1024)


def remember(lookup: str, terms: list[Any], keywords: Mapping[str, Any], entries: list[Any]) -> None:
    """A task's arguments are templated in the worker that then runs it."""
    _answers.appendleft(_Answer(lookup, {**dict(enumerate(terms)), **keywords}, entries))


def is_template(value: object) -> bool:
    return (
        isinstance(value, str)
        and any(mark in value for mark in ("{{", "{%", "{#"))
        and not hasattr(value, "__UNSAFE__")
    )


def retyped(value: Any, written: Any, variables: Mapping[str, Any]) -> Any:
    if is_template(written):
        copies = (retyped(value, source, variables) for source in _sources(sole_expression(written), variables))
        return next((copy for copy in copies if copy is not value), value)
    if isinstance(written, Mapping) and isinstance(value, Mapping):
        return {key: retyped(item, written.get(key, item), variables) for key, item in value.items()}
    if isinstance(written, (list, tuple)) and isinstance(value, list) and len(value) == len(written):
        return [retyped(item, source, variables) for item, source in zip(value, written)]
    return written if _renders_as(written, value) else value


def _renders_as(original: Any, value: Any) -> bool:
    if isinstance(value, str):
        return value == ("" if original is None else str(original))
    try:
        return bool(value == (ast.literal_eval(original) if isinstance(original, str) else original))
    except (ValueError, SyntaxError, TypeError):
        return False


def _sources(node: nodes.Node | None, variables: Mapping[str, Any]) -> Iterator[Any]:
    """Yield what an expression may stand for: several, where a lookup's arguments do not tell its calls apart."""
    if isinstance(node, nodes.Filter) and node.name.removeprefix("ansible.builtin.") in PASS_THROUGH:
        yield from _sources(node.node, variables)
    elif isinstance(node, nodes.Call):
        yield from _answers_to(node, variables)
    elif isinstance(node, (nodes.Getattr, nodes.Getitem)):
        key = node.attr if isinstance(node, nodes.Getattr) else referent(node.arg, variables)
        hosts = variables.get("hostvars", ()) if node.node == nodes.Name("hostvars", "load") else ()
        if isinstance(key, str) and key in hosts:
            yield variables["hostvars"].raw_get(key)
        for whole in _wholes(node.node, variables):
            if (part := referent(nodes.Getitem(nodes.Const(whole), nodes.Const(key), "load"), {})) is not UNKNOWN:
                yield part
    elif (found := referent(node, variables)) is not UNKNOWN:
        yield found


def _wholes(node: nodes.Node | None, variables: Mapping[str, Any]) -> Iterator[Any]:
    for source in _sources(node, variables):
        yield from _wholes(sole_expression(source), variables) if is_template(source) else [source]


def _answers_to(call: nodes.Call, variables: Mapping[str, Any]) -> Iterator[Any]:
    function = getattr(call.node, "name", None)
    if function not in ("lookup", "query", "q") or not call.args:
        return
    lookup, *terms = (referent(argument, variables) for argument in call.args)
    written = [*enumerate(terms), *((word.key, referent(word.value, variables)) for word in call.kwargs)]
    known = {name: argument for name, argument in written if not (argument is UNKNOWN or is_template(argument))}
    for answer in _answers:
        if answer.lookup == lookup and all(answer.arguments.get(name, it) == it for name, it in known.items()):
            yield answer.entries[0] if function == "lookup" and len(answer.entries) == 1 else answer.entries
