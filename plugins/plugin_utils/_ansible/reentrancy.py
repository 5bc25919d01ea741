# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Lets a lookup notice that it has been called again, by the template of a variable which it is evaluating."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any


class ReentrancyGuard(list[Any]):
    """Lists the work that this process has begun and not ended, with the innermost last."""

    @contextlib.contextmanager
    def during(self, entry: Any = None) -> Iterator[None]:
        """Keep an entry in the list for the length of a `with` block."""
        self.append(entry)
        try:
            yield
        finally:
            self.pop()
