# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Runs work on background threads. Idle threads are reused, since starting one is a good part of a request's cost.

Python's own thread pool does not suit `start` and `within`: it queues work behind a stalled server, and waits for
that work at exit.
"""

from __future__ import annotations

import os
import queue
import threading
import time
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TypeVar

T = TypeVar("T")
Item = TypeVar("Item")
Job = Callable[[], None]

_idle: list[queue.SimpleQueue[Job]] = []
os.register_at_fork(after_in_child=_idle.clear)


def start(job: Job) -> None:
    """Begin a job at once, however many others are running."""
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = queue.SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), daemon=True).start()
    inbox.put(job)


def _serve(inbox: queue.SimpleQueue[Job]) -> None:
    """Run each job that arrives in this thread's inbox, and offer the thread for another in between."""
    while True:
        inbox.get()()
        _idle.append(inbox)


def within(seconds: float, work: Callable[[], T]) -> T:
    """Return what `work` returns, or raise TimeoutError and leave it to its thread.

    A socket's timeout starts anew with every byte, so a trickling reply would outlast it.
    """
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    start(run)
    if not wait([outcome], seconds).done:
        raise TimeoutError
    return outcome.result()


def run_in_parallel(jobs: Iterable[Callable[[], object]], deadline: float) -> None:
    """Run all jobs at once, and wait for them until `deadline`, a value of `time.monotonic`."""
    threads = [threading.Thread(target=job, daemon=True) for job in jobs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(deadline - time.monotonic())


def map_in_parallel(function: Callable[[Item], T], items: Collection[Item], most_at_once: int) -> list[T]:
    """Return the function's result for each item, in order. The first error cancels the calls that have not begun."""
    if len(items) < 2:
        return [function(item) for item in items]
    pool = ThreadPoolExecutor(most_at_once)
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)
