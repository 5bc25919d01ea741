# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""A lookup that evaluates a variable may be called again by that variable's template, and has to know it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any


class ReentrancyGuard(list[Any]):
    """What this process is in the middle of, the innermost last."""

    @contextlib.contextmanager
    def during(self, entry: Any = None) -> Iterator[None]:
        self.append(entry)
        try:
            yield
        finally:
            self.pop()
