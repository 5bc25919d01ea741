# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Two ways for the broker's threads to share one call to AWS."""

from __future__ import annotations

import itertools
import threading
import time
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")


class Once:
    """Remembers each key's result. A failure reaches those who were waiting for it, and is then forgotten."""

    def __init__(self) -> None:
        self._results: dict[Hashable, tuple[Future[Any], str | None]] = {}

    def get(self, key: Hashable, compute: Callable[[], T], *, region: str | None = None) -> T:
        """`region` is where `compute` asks. Any region's answer will do, but its failure says nothing of another."""
        mine: Future[T] = Future()
        shared: Future[T]
        while True:
            shared, asked_in = self._results.setdefault(key, (mine, region))
            if shared is mine:
                try:
                    mine.set_result(compute())
                except Exception as error:
                    del self._results[key]
                    mine.set_exception(error)
            try:
                return shared.result()
            except Exception:
                if asked_in == region:
                    raise


class Batches:
    """Has one `fetch` under way at a time, `interval` seconds apart, for all the keys that gathered meanwhile."""

    def __init__(self, fetch: Callable[[list[str]], Mapping[str, Any]], *, size: int, interval: float) -> None:
        self._fetch, self._size, self._interval = fetch, size, interval
        self._lock = threading.Lock()
        self._waiting: dict[str, Future[Any]] = {}
        self._busy = False

    def get(self, key: str) -> Any:
        """Return what a fetch that starts after this call finds for the key, or None."""
        with self._lock:
            result = self._waiting.setdefault(key, Future())
            if not self._busy:
                self._busy = True
                threading.Thread(target=self._drain, daemon=True).start()
        return result.result()

    def _drain(self) -> None:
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
        with self._lock:
            keys = list(itertools.islice(self._waiting, self._size))
            self._busy = bool(keys)
            return {key: self._waiting.pop(key) for key in keys}
