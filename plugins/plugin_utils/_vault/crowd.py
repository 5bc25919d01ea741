# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Lets hosts that want the same answer at once wait for the first of them.

A lock would do that too, but where Vault stalls, each host would wait for the timeouts of all before it.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Hashable, Iterator


class Crowd:
    def __init__(self) -> None:
        self._firsts: dict[Hashable, threading.Event] = {}

    @contextlib.contextmanager
    def after_the_first(self, question: Hashable, patience: float) -> Iterator[None]:
        """The first caller enters at once. The others enter together when it has left, or after `patience` seconds."""
        done = threading.Event()
        if (first := self._firsts.setdefault(question, done)) is not done:
            first.wait(patience)
        try:
            yield
        finally:
            if first is done:
                del self._firsts[question]
                done.set()
