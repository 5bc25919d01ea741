# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Combines the questions of many hosts into few calls to AWS, which limits how often it may be asked."""

from __future__ import annotations

import itertools
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import Any


class Batcher:
    """Collects the keys that threads ask for, and fetches up to `size` of them in one call.

    One call is in flight at a time, and the next starts `interval` seconds after it has ended.
    """

    def __init__(self, fetch: Callable[[list[str]], Mapping[str, Any]], *, size: int, interval: float) -> None:
        self._fetch, self._size, self._interval = fetch, size, interval
        self._lock = threading.Lock()
        self._waiting: dict[str, Future[Any]] = {}
        self._busy = False

    def get(self, key: str) -> Any:
        """Return the key's value, or None. The answer is never stale: it is from a call that starts after this one."""
        with self._lock:
            result = self._waiting.setdefault(key, Future())
            if not self._busy:
                self._busy = True
                threading.Thread(target=self._drain, daemon=True).start()
        return result.result()

    def _drain(self) -> None:
        """Fetch batch after batch, until no key is waiting."""
        while batch := self._next_batch():
            try:
                found = self._fetch(list(batch))
            except Exception as error:
                for result in batch.values():
                    result.set_exception(error)
            else:
                for key, result in batch.items():
                    result.set_result(found.get(key))
            time.sleep(self._interval)

    def _next_batch(self) -> dict[str, Future[Any]]:
        """Take the keys that have waited longest. If there are none, the next `get` must start a new thread."""
        with self._lock:
            keys = list(itertools.islice(self._waiting, self._size))
            self._busy = bool(keys)
            return {key: self._waiting.pop(key) for key in keys}
