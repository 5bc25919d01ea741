# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Everything that a run remembers about Vault. It lives in the broker's memory, and nowhere else."""

from __future__ import annotations

import dataclasses
import functools
import math
import threading
import time
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, TypeVar

from .._util.singleflight import Once, SingleFlight
from .._util.threads import run_in_parallel
from .auth.session import BACKGROUND_TIMEOUT, CLOSE_TIMEOUT, Session, leftover_warnings
from .config.credentials import Auth
from .config.settings import Server
from .errors import VaultError, is_cancellation
from .http.messages import Call, Reply
from .http.transport import ConsistencyIndex, Transport
from .mounts import Mounts
from .redaction import redact

if TYPE_CHECKING:
    from .._ssh.agent import Agent
    from .._ssh.tunnel import Tunnel

T = TypeVar("T")
SshProcess = TypeVar("SshProcess", bound="Agent | Tunnel")


@dataclasses.dataclass(eq=False, repr=False)
class Identity:
    """Holds what belongs to one set of credentials on one server. No identity sees what another has learnt."""

    transport: Transport
    session: Session
    mounts: Mounts = dataclasses.field(default_factory=Mounts)
    schemas: list[Any] = dataclasses.field(default_factory=list)
    """Vault's descriptions of its paths, which `resource/` collects."""

    def notice_write(self, path: str) -> None:
        """Forget what a write to this path may have made untrue."""
        self.session.notice_write(path)
        self.mounts.notice_write(path)
        if path.startswith(("sys/mounts/", "sys/auth/", "sys/remount", "sys/plugins/")):
            self.schemas = []


class RunState:
    """Keeps the logins, connections and caches that all the tasks of one run share, and cleans up when it ends."""

    def __init__(self) -> None:
        self.cache = ReadCache()
        self.single_flight = SingleFlight()
        self._lock = threading.RLock()
        self._objects: dict[Hashable, Any] = {}
        self._results = Once()
        self._identities: dict[tuple[Server, Auth], Identity] = {}
        self._ssh_processes: dict[Hashable, Agent | Tunnel] = {}
        self._exit_jobs: list[Callable[[], object]] = []

    def identity(self, server: Server, auth: Auth) -> Identity:
        """Return the identity for these settings, and create it on first use. It logs in when it first sends a call."""
        with self._lock:
            if not (identity := self._identities.get((server, auth))):
                transport = self.get_or_create(("transport", server), lambda: self._new_transport(server))
                session = Session(auth, functools.partial(transport.send, timeout=BACKGROUND_TIMEOUT))
                identity = self._identities[server, auth] = Identity(transport, session)
            return identity

    def get_or_create(self, key: Hashable, create: Callable[[], T]) -> T:
        """Return the run's object for a key. `create` runs under the run's lock, so it must not wait for anything."""
        with self._lock:
            if key not in self._objects:
                self._objects[key] = create()
            found: T = self._objects[key]
            return found

    def ssh_process(self, key: Hashable, create: Callable[[], SshProcess]) -> SshProcess:
        """Return the run's tunnel or agent for a key. It is closed last, since a revocation may need the tunnel."""
        self._ssh_processes[key] = process = self.get_or_create(key, create)
        return process

    def once(self, key: Hashable, work: Callable[[], T]) -> T:
        """Do some work once in this run, however many tasks ask, and return its result. A failure does not count."""
        return self._results.get(key, work, retry_if=is_cancellation)

    def at_exit(self, job: Callable[[], object]) -> None:
        """Run a job when the run ends, while its logins are still valid. A VaultError becomes a warning."""
        self._exit_jobs.append(job)

    def notice_write(self, path: str) -> None:
        """Forget what a write to this path may have made untrue, whichever identity has learnt it."""
        self.cache.notice_write(path)
        for identity in list(self._identities.values()):
            identity.notice_write(path)

    def close(self) -> list[str]:
        """Run the exit jobs, revoke the tokens, and stop the ssh processes. Return warnings about what is left.

        Jobs and revocations each run in parallel, so that a stalled Vault costs one timeout in all.
        """
        warnings: list[str] = []

        def run_job(job: Callable[[], object]) -> None:
            try:
                job()
            except VaultError as error:
                warnings.append(f"As the run ended: {error}")

        deadline = time.monotonic() + 2 * BACKGROUND_TIMEOUT
        run_in_parallel([functools.partial(run_job, job) for job in self._exit_jobs], deadline)

        sessions = [identity.session for identity in list(self._identities.values())]
        deadline = time.monotonic() + CLOSE_TIMEOUT
        run_in_parallel([functools.partial(session.close, deadline) for session in sessions], deadline)
        warnings += leftover_warnings(token for session in sessions for token in session.token_states())

        for process in list(self._ssh_processes.values()):
            process.close()
        return [redact(warning) for warning in warnings]

    def _new_transport(self, server: Server) -> Transport:
        """Return a transport for a server. All the routes to it share one index, and each `via` has one tunnel."""
        index = self.get_or_create(("index", server.location), ConsistencyIndex)
        if not (via := server.via):
            return Transport(server, index, None)
        from .._ssh.tunnel import Tunnel

        return Transport(server, index, self.ssh_process(("tunnel", via), lambda: Tunnel(via)))


@dataclasses.dataclass(eq=False, repr=False)
class _CacheEntry:
    """Holds one cached reply, and the time at which it was asked for."""

    reply: Reply | None = None
    fetched_at: float = -math.inf


class ReadCache:
    """Keeps the KV reads that `cache_ttl` allows to be used again within the run.

    Entries are grouped by the last segment of their path. That segment is all that the spellings of one secret share
    (data/, metadata/, another address or namespace), so a write by any identity drops them all. A read that is in
    flight at that moment fills an entry which is already dropped.
    """

    def __init__(self) -> None:
        self._by_name: dict[str, dict[Hashable, _CacheEntry]] = {}
        self._flights = SingleFlight()

    def read(self, identity: Identity, call: Call, ttl: int, timeout: int, fetch: Callable[[], Reply]) -> Reply:
        """Return the cached reply if it is younger than `ttl` seconds, or else the one that `fetch` gets."""
        entry = self._by_name.setdefault(_last_segment(call.path), {}).setdefault((identity, call), _CacheEntry())
        with self._flights.after_first(entry, timeout):
            if entry.reply and time.monotonic() - entry.fetched_at < ttl:
                return entry.reply
            asked_at = time.monotonic()
            reply = fetch()
            if reply.ok and reply.body and asked_at > entry.fetched_at:
                entry.reply, entry.fetched_at = reply, asked_at
            return reply

    def notice_write(self, path: str) -> None:
        """Drop the entries of a secret that was written. A write below sys/ can change a policy, so it drops all."""
        if path.startswith("sys/"):
            self._by_name.clear()
        self._by_name.pop(_last_segment(path), None)


def _last_segment(path: str) -> str:
    return path.rpartition("/")[2]


class EarlierPlans:
    """Remembers the mounts and writes that the run has planned. Operations find it at `Client.earlier_plans`.

    A later plan may need them before Vault has them, as in check mode or within one document of `vault_config`.
    """

    def __init__(self) -> None:
        self._mounts: set[str] = set()
        self._writes: set[str] = set()

    def add_mount(self, mount: str) -> None:
        """Note that a plan creates a mount, such as `pki` or `auth/sso`, so that paths below it can be planned too."""
        self._mounts.add(mount)

    def add_write(self, path: str) -> None:
        """Note that a plan writes to a path."""
        self._writes.add(path)

    def has_mount_of(self, path: str) -> bool:
        """Tell whether a plan creates the mount that a path lies in."""
        # The copy lets another thread add a mount meanwhile.
        return any(path.startswith(f"{mount}/") for mount in tuple(self._mounts))

    def has_write(self, path: str) -> bool:
        """Tell whether a plan writes to a path."""
        return path in self._writes
