# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Lets us evaluate a template again without its Vault lookups writing, logging in or leasing a second time."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Iterator
from typing import Any

_answers: dict[Hashable, dict[Hashable, Any]] = {}
_replaying = False


@contextlib.contextmanager
def replaying() -> Iterator[None]:
    global _replaying
    before, _replaying = _replaying, True
    try:
        yield
    finally:
        _replaying = before


def answer(kind: Hashable, subject: Hashable, ask: Callable[[], Any]) -> Any:
    """Return what `ask` returns, or during a replay what it returned before.

    A subject can be random, and then another answer of its kind serves: a replay's value is never used.
    """
    earlier = _answers.setdefault(kind, {})
    if _replaying and earlier:
        return earlier.get(subject, next(reversed(earlier.values())))
    earlier[subject] = ask()
    return earlier[subject]
