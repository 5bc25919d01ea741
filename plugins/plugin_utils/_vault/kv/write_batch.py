# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Batches the changes that a run's hosts make to one secret, so that fifty merges cost a few writes and not fifty.

Each change waits in the secret's queue, on its own thread. The thread at the head of the queue takes a batch: its own
change, and each one behind it that can share a write. It reads the secret once, applies the changes in order, and
writes once. Each change gets the outcome that it would have had alone, at its place in the queue.
"""

from __future__ import annotations

import dataclasses
import math
import random
import threading
import time
from collections.abc import Sequence
from typing import NamedTuple

from ..._util.json_values import Json
from ..client import Client
from ..errors import CancelledError, OversizeError, VaultError
from . import store
from .desired_state import DesiredState

# Each conflict shows that another writer got through. So a change gives up only after this many, even past `timeout`.
MIN_CONFLICTS = 64
# One host's data can cause these statuses. The batch is then split, so that the other hosts do not fail with it.
DATA_REFUSED = (400, 413, 500)


class Outcome(NamedTuple):
    """Holds a secret's data before and after one change."""

    before: Json | None
    after: Json | None
    stored: store.Stored
    """What the whole batch has left, so it includes the changes of other hosts."""


@dataclasses.dataclass(eq=False)
class Change:
    """Tracks one task's change until it has an outcome."""

    client: Client
    desired: DesiredState
    arrived_at: float = dataclasses.field(default_factory=time.monotonic)
    max_batch_size: float = math.inf
    conflicts: int = 0
    outcome: Outcome | VaultError | None = None


def apply(client: Client, place: store.Place, desired: DesiredState) -> Outcome:
    """Make one task's change, in a batch with those that wait at the same time."""
    queue = client.shared(("write queue", place.path), WriteQueue)
    change = Change(client, desired)
    queue.process(change, place)
    if isinstance(change.outcome, Outcome):
        return change.outcome
    raise change.outcome or VaultError(
        f"Other writers kept '{place.path}' busy for {client.settings.timeout} seconds, and this change was not made. "
        "Check Vault's health, or raise timeout.",
        reason="conflict",
    )


class WriteQueue:
    """Holds the changes that wait for one secret, and lets one batch be written at a time."""

    def __init__(self) -> None:
        self._condition = threading.Condition()
        self._waiting: list[Change] = []
        self._batch: list[Change] = []
        """The changes that are being written."""
        self._answered_at = 0.0
        self._batch_seconds = 0.0
        """How long the last batch took."""

    def process(self, change: Change, place: store.Place) -> None:
        """Return when the change has an outcome, or has waited too long. Meanwhile this thread may write batches."""
        with self._condition:
            self._waiting.append(change)
        try:
            while batch := self._next_batch(change):
                self._write(batch, place)
        finally:
            with self._condition:
                self._waiting.remove(change)
                if not self._waiting:
                    self._batch_seconds = 0
                self._condition.notify_all()

    def _next_batch(self, change: Change) -> list[Change]:
        """Return the batch that this thread is to write. It is empty once the change has an outcome, or gives up."""
        timeout = change.client.settings.timeout
        with self._condition:
            if not self._wait_for_head(change, timeout):
                return []
            if change.conflicts >= MIN_CONFLICTS and time.monotonic() > change.arrived_at + timeout:
                return []
            self._wait_for_latecomers(timeout)
            self._batch = select_batch(self._waiting)
            return self._batch

    def _wait_for_head(self, change: Change, timeout: float) -> bool:
        """Wait until the change heads the queue. Return False if it gets an outcome first, or if the queue stalls."""
        while True:
            if change in self._batch:
                self._condition.wait()
            elif change.outcome:
                return False
            elif self._waiting[0] is change:
                return True
            else:
                seconds_left = max(self._answered_at, change.arrived_at) + timeout - time.monotonic()
                if seconds_left <= 0:
                    return False
                self._condition.wait(seconds_left)

    def _wait_for_latecomers(self, timeout: float) -> None:
        """Pause while changes keep arriving. Ansible starts its forks one by one, and a slow write is worth saving.

        The pause scales with the last write's duration, so a fast Vault hardly waits. It ends once nothing has arrived
        for half of that duration. It lasts at most four times that duration, and at most a quarter of the timeout.
        """
        deadline = time.monotonic() + min(4 * self._batch_seconds, timeout / 4)
        while (pause := min(self._waiting[-1].arrived_at + self._batch_seconds / 2, deadline) - time.monotonic()) > 0:
            self._condition.wait(pause)

    def _write(self, batch: list[Change], place: store.Place) -> None:
        """Write one batch, note how long Vault took, and wake the threads that wait."""
        started_at = time.monotonic()
        try:
            if write_batch(batch, place):
                self._answered_at = time.monotonic()
                self._batch_seconds = self._answered_at - started_at
        finally:
            with self._condition:
                self._batch = []
                self._condition.notify_all()


def select_batch(waiting: Sequence[Change]) -> list[Change]:
    """Return the first change, and those that can share its write. Equal settings mean the same login."""
    head, batch = waiting[0], []
    for change in waiting:
        is_alike = change.client.settings == head.client.settings
        if is_alike and not change.outcome and change.desired.can_share_a_write_with(head.desired):
            batch.append(change)
        if len(batch) >= head.max_batch_size:
            break
    return batch


def write_batch(batch: Sequence[Change], place: store.Place) -> bool:
    """Read once and write at most once. Return whether Vault has answered.

    A change that is left without an outcome joins a later batch.
    """
    try:
        current = read_current(batch[0].client, place, batch[0].desired)
        if steps := _plan(batch, current):
            _commit(steps, place, current)
    except CancelledError as error:
        for change in batch:
            if change.client.is_cancelled:
                change.outcome = error
    except VaultError as error:
        undecided = [change for change in batch if not change.outcome]
        should_split = len(undecided) > 1 and (error.status in DATA_REFUSED or isinstance(error, OversizeError))
        for change in undecided:
            if should_split:
                change.max_batch_size = len(undecided) // 2
            else:
                change.outcome = error
        return error.reason != "unreachable"
    return True


def read_current(client: Client, place: store.Place, desired: DesiredState) -> store.Stored:
    """Read the secret that a desired state is compared with."""
    if desired.state == "destroyed":
        return store.read_to_destroy(client, place)
    return store.read(client, place)


class _Step(NamedTuple):
    """Holds the secret's data before and after one change of a batch."""

    change: Change
    before: Json | None
    after: Json | None


def _plan(batch: Sequence[Change], current: store.Stored) -> list[_Step]:
    """Return a step for each change that needs the write. The others get their outcome now."""
    steps, data = [], current.data
    for change in batch:
        if change.desired.is_met_by(current.data):
            change.outcome = Outcome(current.data, current.data, current)
            continue
        try:
            after = change.desired.applied_to(data, change.client)
        except VaultError as error:
            change.outcome = error
        else:
            steps.append(_Step(change, data, after))
            data = after
    return steps


def _commit(steps: Sequence[_Step], place: store.Place, current: store.Stored) -> None:
    """Write what the last step leaves. If another run has written first, count a conflict for each change."""
    *others, last = steps
    client = last.change.client.on_behalf_of(step.change.client for step in others)
    stored: store.Stored | None = store.Stored(None, None)
    if last.after is not None:
        stored = store.write(client, place, last.after, current)
    elif last.change.desired.state == "destroyed":
        store.destroy(client, place)
    else:
        store.delete(client, place)

    if stored:
        for step in steps:
            step.change.outcome = Outcome(step.before, step.after, stored)
    else:
        for step in steps:
            step.change.conflicts += 1
        client.wait(random.uniform(0, 0.1))
