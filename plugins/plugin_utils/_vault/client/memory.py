# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""All that a run remembers of Vault. It exists in memory only, and no identity sees another's part."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterable

from .auth import Auth
from .cache import Cache
from .crowd import Crowd
from .identity import BRIEF, Identity
from .mounts import Mounts
from .settings import Server
from .transport import Transport


class Memory:
    def __init__(self) -> None:
        self.cache = Cache()
        self.crowd = Crowd()
        self.last_jobs: list[Callable[[], object]] = []
        self._lock = threading.Lock()
        self._transports: dict[Server, Transport] = {}
        self._identities: dict[tuple[Server, Auth], tuple[Identity, Mounts]] = {}
        self._write_locks: dict[tuple[str, str], threading.Lock] = {}

    def recall(self, server: Server, auth: Auth) -> tuple[Identity, Mounts]:
        with self._lock:
            if server not in self._transports:
                self._transports[server] = Transport(server)
            if (server, auth) not in self._identities:
                self._identities[server, auth] = (Identity(self._transports[server], auth), Mounts())
            return self._identities[server, auth]

    def write_lock(self, server: Server, path: str) -> threading.Lock:
        """Return the lock by which this run's hosts take turns to change a secret."""
        return self._write_locks.setdefault((server.url, path), threading.Lock())

    def notice_write(self, path: str) -> None:
        self.cache.notice_write(path)
        for identity, mounts in list(self._identities.values()):
            identity.notice_write(path)
            mounts.notice_write(path)

    def close(self) -> None:
        _side_by_side(self.last_jobs)
        _side_by_side(identity.close for identity, _mounts in list(self._identities.values()))


def _side_by_side(jobs: Iterable[Callable[[], object]]) -> None:
    """A stalled Vault then costs one wait."""
    threads = [threading.Thread(target=job, daemon=True) for job in jobs]
    deadline = time.monotonic() + 2 * BRIEF
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(deadline - time.monotonic())
