# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Tells which variables may have gone into a loop's items.

Ansible has evaluated the loop before a plugin runs, and to evaluate it again would repeat its lookups. So this reads
the templates' text, and errs towards naming too much.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from ansible.template import is_trusted_as_template

EXPRESSIONS = re.compile(r"\{[{%].*[%}]\}", re.DOTALL)
# A worker runs all items of one task on one host, and the loop's variables can be large.
_found: dict[str, set[str]] = {}


def variables_behind(task: Any, variables: Mapping[str, Any]) -> set[str]:
    """Return the variables that the task's loop names, directly or through the templates of others."""
    if task._uuid not in _found:
        names: set[str] = set()
        pending = [task.loop]
        while pending:
            new = {word for word in _words(pending.pop()) if word in variables} - names
            names |= new
            pending += [variables[name] for name in new - {"hostvars", "vars"}]
        _found[task._uuid] = names
    return _found[task._uuid]


def _words(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        if is_trusted_as_template(value) and (expressions := EXPRESSIONS.search(value)):
            yield from re.findall(r"\w+", expressions[0])
    elif isinstance(value, (Mapping, list, tuple)):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from _words(part)
