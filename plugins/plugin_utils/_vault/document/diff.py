# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Writes a list of changes as a plan for people to read. Its marks are those of a diff, which a forge colours."""

from __future__ import annotations

import collections
import difflib
import json
from collections.abc import Iterator
from typing import Any

from ..resource.reconcile import Change

MARKS = {"create": "+", "update": "~", "remove": "-"}
CONTEXT_LINES = 2


def render(changes: list[Change]) -> str:
    """Return a paragraph for each change, and then the three counts."""
    paragraphs = ["\n".join(map(_printable, _lines(change))) for change in changes]
    counts = collections.Counter(str(change.action) for change in changes)
    total = ", ".join(f"{counts[action]} to {action}" for action in MARKS)
    return "\n\n".join([*paragraphs, f"Plan: {total}.\n"])


def _lines(change: Change) -> Iterator[str]:
    """Yield the lines of one change: its action and path, its note, and each field before and after."""
    yield f"{MARKS[str(change.action)]} {change.action} {change.path}"
    if change.note:
        yield f"#     {change.note}"
    for name in {**change.before, **change.after}:
        before, after = change.before.get(name), change.after.get(name)
        if all(side is None or isinstance(side, str) for side in (before, after)) and "\n" in f"{before}{after}":
            yield f"      {name}:"
            yield from _text_lines(before or "", after or "")
            continue
        if name in change.before:
            yield f"-     {name}: {_value(before)}"
        if name in change.after:
            yield f"+     {name}: {_value(after)}"


def _text_lines(before: str, after: str) -> Iterator[str]:
    """Yield the lines in which two texts differ, with a few around them."""
    lines = list(difflib.unified_diff(before.splitlines(), after.splitlines(), n=CONTEXT_LINES, lineterm=""))
    # The first three lines are headers, and each later header stands where equal lines are left out.
    for line in lines[3:]:
        yield "        ..." if line.startswith("@@") else f"{line[0]}       {line[1:]}".rstrip()


def _value(value: Any) -> str:
    return value if isinstance(value, str) and value.strip() else json.dumps(value, ensure_ascii=False)


def _printable(line: str) -> str:
    """Escape control characters. With those, a name in Vault could forge a line of the plan, or hide one."""
    if line.isprintable():
        return line
    return "".join(char if char.isprintable() or char == "\t" else repr(char)[1:-1] for char in line)
