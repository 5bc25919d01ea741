# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Lets us evaluate a template again without its Vault lookups writing, logging in or leasing a second time."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Iterator
from typing import Any

_answers: dict[Hashable, dict[frozenset[Hashable], Any]] = {}
_replaying = False


@contextlib.contextmanager
def replaying() -> Iterator[None]:
    global _replaying
    before, _replaying = _replaying, True
    try:
        yield
    finally:
        _replaying = before


def answer(kind: Hashable, items: list[dict[str, Any]], ask: Callable[[], Any]) -> Any:
    """Return what `ask` returns, or during a replay what it returned before for these sets of options.

    An option can be random, and then the answer to the most similar question serves: the template needs only its shape.
    """
    earlier = _answers.setdefault((kind, len(items)), {})
    question: frozenset[Hashable] = frozenset(
        (index, name, repr(value)) for index, item in enumerate(items) for name, value in item.items()
    )
    if _replaying and earlier:
        return earlier[min(earlier, key=lambda other: len(other ^ question))]
    earlier[question] = ask()
    return earlier[question]
