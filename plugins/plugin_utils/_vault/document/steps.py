# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What planning yields: the steps to take, or else the mistakes that forbid any."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import TypeVar

from ..errors import VaultError
from ..resource.reconcile import Change
from .entries import Entry
from .reading import concerns_every_path, results_or_errors

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclasses.dataclass(frozen=True)
class Step:
    """Holds one planned change, and the function that carries it out."""

    change: Change
    apply: Callable[[], Change]
    """Writes, and returns what has really changed."""
    unchecked: Entry | None = None
    """The step's entry, if its mount is yet to be created. It is then planned again before it is applied."""


class Mistakes:
    """Collects the mistakes of a document, so that one run reports them all."""

    def __init__(self) -> None:
        self._found: list[tuple[str, VaultError]] = []

    def add(self, where: str, error: VaultError | str) -> None:
        """Note a mistake. `where` points to its entry."""
        self._found.append((where, VaultError(error) if isinstance(error, str) else error))

    def attempt(self, where: str, work: Callable[[], Result]) -> Result | None:
        """Return the result of some work, or note its error and return None."""
        try:
            return work()
        except VaultError as error:
            if concerns_every_path(error):
                raise
            self.add(where, error)
            return None

    def collect(
        self, work: Callable[[Item], Result], items: Sequence[Item], where: Callable[[Item], str]
    ) -> list[Result]:
        """Do the work for all items in parallel. Note its errors, and return the results of the other items."""
        results = []
        for item, outcome in zip(items, results_or_errors(work, items)):
            if isinstance(outcome, VaultError):
                self.add(where(item), outcome)
            else:
                results.append(outcome)
        return results

    def raise_if_any(self, consequence: str) -> None:
        """Raise one error that lists every mistake. It has their reason and status, where they all agree."""
        if not self._found:
            return
        lines = dict.fromkeys(f"- {where}: {error}" for where, error in self._found)
        count = "1 mistake" if len(lines) == 1 else f"{len(lines)} mistakes"
        causes = {(error.reason, error.status) for _where, error in self._found}
        reason, status = causes.pop() if len(causes) == 1 else (None, None)
        raise VaultError("\n".join([f"The document has {count}, {consequence}:", *lines]), reason=reason, status=status)
