# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Single flight: when several threads need the same thing at once, one does the work and the others wait for it.

A plain lock would do that too. But when a server stalls, each thread would then wait for the timeouts of all the
threads before it.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future, wait
from typing import Any, TypeVar

T = TypeVar("T")


def _never(_error: Exception) -> bool:
    return False


def _succeeds(flight: Future[Any], retry_if: Callable[[Exception], bool]) -> bool:
    """Wait for another thread's work. Raise its error, or return False if `retry_if` picks that error."""
    try:
        flight.result()
    except Exception as error:
        if not retry_if(error):
            raise
        return False
    return True


class SingleFlight:
    """Tracks the work that is in flight, by key. It remembers nothing once the work has ended."""

    def __init__(self) -> None:
        self._flights: dict[Hashable, Future[Any]] = {}

    def run(self, key: Hashable, work: Callable[[], T], *, retry_if: Callable[[Exception], bool] = _never) -> T:
        """Return the result of `work`. If another thread is already at this key, share its result or its error.

        `retry_if` picks the errors that say nothing about this caller, such as the other thread's cancellation.
        After one of those, this thread starts again.
        """
        while True:
            own: Future[T] = Future()
            flight: Future[T] = self._flights.setdefault(key, own)
            if flight is own:
                return self._lead(key, own, work)
            if _succeeds(flight, retry_if):
                return flight.result()

    def run_in_turn(self, key: Hashable, work: Callable[[], T], *, retry_if: Callable[[Exception], bool] = _never) -> T:
        """Do the work once no other thread is at this key. Unlike `run`, share only the other thread's error."""
        own: Future[T] = Future()
        while (flight := self._flights.setdefault(key, own)) is not own:
            _succeeds(flight, retry_if)
        return self._lead(key, own, work)

    @contextlib.contextmanager
    def after_first(self, key: Hashable, timeout: float) -> Iterator[None]:
        """Let the first thread in at once. The others enter together when it has left, or after `timeout` seconds.

        Use this where the first thread fills a cache, which may or may not answer the others' questions.
        """
        own: Future[None] = Future()
        flight = self._flights.setdefault(key, own)
        if flight is not own:
            wait([flight], timeout)
        try:
            yield
        finally:
            if flight is own:
                del self._flights[key]
                own.set_result(None)

    def _lead(self, key: Hashable, flight: Future[T], work: Callable[[], T]) -> T:
        """Do the work, and hand its result or its error to the threads that wait for this flight."""
        try:
            result = work()
        except BaseException as error:
            del self._flights[key]
            flight.set_exception(error)
            raise
        del self._flights[key]
        flight.set_result(result)
        return result


class Once:
    """Computes each key's value once, and remembers it. An error reaches those who waited, and is not remembered."""

    def __init__(self) -> None:
        self._values: dict[Hashable, Any] = {}
        self._flights = SingleFlight()
        self._lock = threading.Lock()

    def get(self, key: Hashable, compute: Callable[[], T], *, retry_if: Callable[[Exception], bool] = _never) -> T:
        """Return the key's value, and compute it if there is none yet. `retry_if` is as for `SingleFlight.run`."""

        def look_up_or_compute() -> T:
            with self._lock:
                if key in self._values:
                    known: T = self._values[key]
                    return known
            value = compute()
            with self._lock:
                self._values[key] = value
            return value

        return self._flights.run(key, look_up_or_compute, retry_if=retry_if)

    def clear(self) -> None:
        """Forget every value."""
        with self._lock:
            self._values.clear()
