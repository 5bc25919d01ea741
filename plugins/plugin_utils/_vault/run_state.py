# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""All that a run remembers of Vault. It exists in memory only, and no identity sees another's part."""

from __future__ import annotations

import functools
import threading
import time
from collections.abc import Callable, Hashable, Iterable
from typing import Any

from .._ssh.agent import Agent
from .._ssh.tunnel import Tunnel, Via
from .auth import revocation
from .auth.held import BRIEF
from .auth.login import Wrapping
from .auth.methods import Auth
from .auth.session import Identity
from .cache import Cache
from .config.address import Origin
from .config.settings import Server
from .crowd import Crowd
from .errors import VaultError, redact
from .http.consistency import Index
from .http.transport import Transport


class Memory:
    def __init__(self) -> None:
        self.cache = Cache()
        self.crowd = Crowd()
        self.agent = Agent()
        self.held: dict[Hashable, Any] = {}
        """What engines keep for the run, whichever identity asks."""
        self.last_jobs: list[Callable[[], object]] = []
        """They are done when the run ends, while the logins still hold."""
        self._lock = threading.Lock()
        self._transports: dict[Server, Transport] = {}
        self._identities: dict[tuple[Server, Auth], Identity] = {}
        self._tunnels: dict[Via, Tunnel] = {}
        self._indexes: dict[Origin, Index] = {}
        self._wrappings: dict[tuple[Origin, Auth], Wrapping] = {}
        self._write_locks: dict[tuple[str, str], threading.Lock] = {}

    def recall(self, server: Server, auth: Auth) -> Identity:
        with self._lock:
            if server not in self._transports:
                index = self._indexes.setdefault(server.address.origin, Index())
                tunnel = self._tunnels.setdefault(server.via, Tunnel(server.via)) if server.via else None
                self._transports[server] = Transport(server, index, tunnel)
            if (server, auth) not in self._identities:
                self._identities[server, auth] = Identity(self._transports[server], auth)
            return self._identities[server, auth]

    def wrapping(self, server: Server, auth: Auth) -> Wrapping:
        """Logins that differ only in their way to one server share a wrapping token, since it opens once."""
        return self._wrappings.setdefault((server.address.origin, auth), Wrapping())

    def write_lock(self, server: Server, path: str) -> threading.Lock:
        """Return the lock by which this run's hosts take turns to change a secret."""
        return self._write_locks.setdefault((server.url, path), threading.Lock())

    def notice_write(self, path: str) -> None:
        self.cache.notice_write(path)
        for identity in list(self._identities.values()):
            identity.notice_write(path)

    def close(self) -> list[str]:
        """Return warnings of what is left behind."""
        warnings: list[str] = []

        def attempt(job: Callable[[], object]) -> None:
            try:
                job()
            except VaultError as error:
                warnings.append(f"As the run ended: {error}")

        _side_by_side((functools.partial(attempt, job) for job in self.last_jobs), time.monotonic() + 2 * BRIEF)
        identities = list(self._identities.values())
        deadline = time.monotonic() + revocation.PATIENCE
        _side_by_side((functools.partial(identity.close, deadline) for identity in identities), deadline)
        warnings += revocation.report([token for identity in identities for token in identity.tokens])
        for tunnel in list(self._tunnels.values()):
            tunnel.close()
        self.agent.close()
        return [redact(warning) for warning in warnings]


def _side_by_side(jobs: Iterable[Callable[[], object]], deadline: float) -> None:
    """A stalled Vault then costs one wait."""
    threads = [threading.Thread(target=job, daemon=True) for job in jobs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(deadline - time.monotonic())
