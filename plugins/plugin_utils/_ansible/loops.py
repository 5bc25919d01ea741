# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Tells which variables may have gone into a loop's items.

Ansible has evaluated the loop before a plugin runs, and to evaluate it again would repeat its lookups. So this reads
the templates' text, and errs towards naming too much.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ansible.template import is_trusted_as_template

EXPRESSIONS = re.compile(r"\{[{%].*[%}]\}", re.DOTALL)
REFERENCE = re.compile(r"\{\{\s*(\w+)\s*\}\}")


class Sources(NamedTuple):
    """Variables' names. `by_key` is known only where the loop is written as a list of mappings."""

    of_all: set[str]
    by_key: dict[Any, set[str]]


# A worker runs all items of one task on one host, and the loop's variables can be large.
_found: dict[str, Sources] = {}


def sources_of_items(task: Any, variables: Mapping[str, Any]) -> Sources:
    if task._uuid not in _found:
        _found[task._uuid] = _sources(task, variables)
    return _found[task._uuid]


def _sources(task: Any, variables: Mapping[str, Any]) -> Sources:
    loop, followed = task.loop, set()
    while isinstance(loop, str) and (name := REFERENCE.fullmatch(loop)) and name[1] not in followed:
        followed.add(name[1])
        loop = variables.get(name[1])
    as_written = task.loop_with in (None, "items", "list") and isinstance(loop, list)
    if as_written and all(isinstance(entry, Mapping) for entry in loop):
        keys = {key for entry in loop for key in entry}
        return Sources(followed, {key: _named_in([entry.get(key) for entry in loop], variables) for key in keys})
    return Sources(_named_in(task.loop, variables), {})


def _named_in(value: Any, variables: Mapping[str, Any]) -> set[str]:
    """Return the variables that a value's templates name, directly or through the templates of others."""
    names: set[str] = set()
    pending = [value]
    while pending:
        new = {word for word in _words(pending.pop()) if word in variables} - names
        names |= new
        pending += [variables[name] for name in new - {"hostvars", "vars"}]
    return names


def _words(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        if is_trusted_as_template(value) and (expressions := EXPRESSIONS.search(value)):
            yield from re.findall(r"\w+", expressions[0])
    elif isinstance(value, (Mapping, list, tuple)):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from _words(part)
