# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""KV reads that `cache_ttl` allows to be used again within the run."""

from __future__ import annotations

import dataclasses
import math
import time
from collections.abc import Callable, Hashable

from .crowd import Crowd
from .http.messages import Call, Reply


@dataclasses.dataclass(eq=False)
class _Entry:
    reply: Reply | None = None
    fetched_at: float = -math.inf


class Cache:
    """Entries are filed under the last part of their path.

    That part is all that the spellings of one secret share (data/, metadata/, another address or namespace), so a
    write by any identity finds them all. A read that is under way then fills an entry that is already dropped.
    """

    def __init__(self) -> None:
        self._by_name: dict[str, dict[Hashable, _Entry]] = {}
        self._crowd = Crowd()

    def read(self, identity: Hashable, call: Call, ttl: int, timeout: int, fetch: Callable[[], Reply]) -> Reply:
        entry = self._by_name.setdefault(_name(call.path), {}).setdefault((identity, call), _Entry())
        with self._crowd.after_the_first(entry, timeout):
            if entry.reply and time.monotonic() - entry.fetched_at < ttl:
                return entry.reply
            asked_at = time.monotonic()
            reply = fetch()
            if reply.ok and reply.body and asked_at > entry.fetched_at:
                entry.reply, entry.fetched_at = reply, asked_at
            return reply

    def notice_write(self, path: str) -> None:
        if path.startswith("sys/"):
            self._by_name.clear()
        self._by_name.pop(_name(path), None)


def _name(path: str) -> str:
    return path.rpartition("/")[2]
