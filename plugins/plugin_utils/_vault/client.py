# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The client through which every operation talks to Vault."""

from __future__ import annotations

import contextlib
import dataclasses
import re
import threading
import time
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, TypeVar

from .._broker.caller import NOBODY, Caller, runs_in_broker
from .._util.json_values import Json
from . import diagnosis, paths, redaction
from .adapter import Adapter
from .auth import methods
from .auth.session import Seen, revoke_token, whose_token
from .config.credentials import Auth
from .config.settings import Settings
from .errors import CancelledError, CheckModeStop, OversizeError, VaultError
from .http import retries
from .http.messages import Call, Reply
from .mounts import Mount
from .run_state import EarlierPlans, RunState

T = TypeVar("T")

MOST_KEYS = 1_000_000
ROTATION = r"/rotate(-[a-z]+)?(/|$)"


@dataclasses.dataclass(eq=False, repr=False)
class Notes:
    """Collects what a request tells the worker beside its results, also when it fails."""

    warnings: list[str] = dataclasses.field(default_factory=list)
    secrets: list[str] = dataclasses.field(default_factory=list)
    """The values that Ansible is to mask."""


class Client:
    """Sends the calls of one request, with that request's settings and with the run's shared login.

    It enforces check mode, so an operation needs no branch for that: the first write raises `CheckModeStop`.
    """

    def __init__(self, settings: Settings, run: RunState, notes: Notes, caller: Caller, *, check_mode: bool) -> None:
        self.settings = settings
        self.run = run
        self.check_mode = check_mode
        self.started_at = time.monotonic()
        self._notes, self._caller = notes, caller
        self._identity = run.identity(settings.server, settings.auth)
        if not settings.revoke_token:
            self._identity.session.keep_tokens()
        self.mask_values(settings.credentials)

    # Sending

    def adapter(self, *, cached: bool = False, is_query: bool = False) -> Adapter:
        """Return the adapter for hvac's classes, as in `KvV2(client.adapter())`. Their methods then return a `Reply`.

        With `cached`, a read may come from the cache. `is_query` marks a POST that only reads.
        """
        send = self.send_cached if cached else self.send
        return Adapter(lambda call: send(dataclasses.replace(call, is_query=True) if is_query else call))

    def send(self, call: Call) -> Reply:
        """Send a call with the identity's token, and return the reply whatever its status. A bad token raises."""
        self.stop_in_check_mode(call)
        self.wait(0)
        if self.check_mode:
            call = dataclasses.replace(call, is_probe=True)
        try:
            if call.path in paths.UNAUTHENTICATED:
                return self.send_with_token(call, self.settings.auth.token)
            if call.writes and re.search(ROTATION, call.path):
                return self._send_rotation(call)
            return self._identity.session.send(call, self)
        finally:
            if call.writes:
                self.run.notice_write(call.path)

    def _send_rotation(self, call: Call) -> Reply:
        """Let one host at a time rotate a credential. Otherwise Vault would log in with a password it has replaced."""
        # This lock has a name of its own, because the task may already hold the lock of the path.
        with self.write_lock(f"rotation at {call.path}"):
            return self._identity.session.send(call, self)

    def send_cached(self, call: Call) -> Reply:
        """Send the read of a KV secret, unless `cache_ttl` allows an earlier reply to be used."""
        ttl, timeout = self.settings.cache_ttl, self.settings.timeout
        if ttl <= 0:
            return self.send(call)
        return self.run.cache.read(self._identity, call, ttl, timeout, lambda: self.send(call))

    def send_read(self, call: Call) -> Reply:
        """Send a read of any path. Only a KV secret is cached: other reads can issue something new each time."""
        is_cacheable = self.settings.cache_ttl > 0 and call.verb == "read" and self.kv_version_of(call.path)
        return self.send_cached(call) if is_cacheable else self.send(call)

    def accept(self, reply: Reply, kv_version: int | None = None) -> Json:
        """Return a good reply's body, or raise the diagnosis. `kv_version` is what the caller took the mount for."""
        if reply.ok and reply.body is not None:
            return reply.body
        if reply.status == 204 and reply.call.writes:
            return {}
        raise diagnosis.explain(self, reply, kv_version)

    def fetch(self, call: Call) -> Json:
        """Send a call and return Vault's response, or raise the reason why there is none."""
        return self.accept(self.send(call))

    def fetch_if_present(self, call: Call) -> Json | None:
        """Send a call and return Vault's response, or None if the path does not exist."""
        reply = self.send(call)
        return None if reply.is_absent else self.accept(reply)

    def list_all(self, call: Call) -> Json:
        """List the path of a GET, and return one response with every key. An empty listing raises AbsentError.

        A policy of OpenBao can cut a listing to one page, and nothing in the reply says so. So we ask for what comes
        after the last key, until nothing does. Vault has no pages, and repeats its answer.
        """
        query = dict(call.query) | {"list": "true"}
        response = self.fetch(dataclasses.replace(call, query=tuple(query.items())))
        first = page = response.get("data") or {}
        if "limit" in query or not isinstance(first.get("keys"), list):
            return response
        keys, info = [*first["keys"]], dict(first.get("key_info") or {})
        while previous := page.get("keys"):
            if len(keys) > MOST_KEYS:
                raise OversizeError(f"The listing of '{call.path}' is over the limit of {MOST_KEYS:,} keys.")
            after = dataclasses.replace(call, query=tuple((query | {"after": str(previous[-1])}).items()))
            page = self._next_page(after, is_second=page is first)
            if not set(map(str, previous)).isdisjoint(map(str, page.get("keys") or ())):
                break
            keys += page.get("keys") or ()
            info |= page.get("key_info") or {}
        return {**response, "data": {**first, "keys": keys, **({"key_info": info} if info else {})}}

    def _next_page(self, call: Call, *, is_second: bool) -> Json:
        """Return the data of a further page of a listing. It is empty after the last page."""
        try:
            reply = self.send(call)
            return {} if reply.is_not_found else self.accept(reply).get("data") or {}
        except VaultError as error:
            # A policy may allow no parameters, and a token may have had just one use.
            if error.status != 403 or not is_second:
                raise
        self.warn(f"The token may not ask for a second page of '{call.path}', so on OpenBao keys may be missing.")
        return {}

    def stop_in_check_mode(self, call: Call) -> None:
        """End the operation if check mode meets a write. Its result is then the one in its row of `operations`."""
        if self.check_mode and call.writes:
            raise CheckModeStop

    # What the run knows

    def shared(self, key: Hashable, create: Callable[[], T]) -> T:
        """Return the object that the run keeps for a key on this server, however a task spells the server's address.

        Two `via` hosts may reach the same Vault at one address, or two Vaults, as at 127.0.0.1. Put `via` into the key
        of what is true of one Vault only. Leave it out of a lock's key, so that the lock holds in both cases.
        """
        return self.run.get_or_create((self.settings.server.location, key), create)

    def mount_of(self, path: str) -> Mount | Reply:
        """Return the mount that a path lies in, or else the reply in which Vault refused to tell."""
        return self._identity.mounts.find(path, self.send)

    def kv_version_of(self, path: str) -> int | None:
        """Return the KV version of a path's mount. None means another engine, or that Vault did not tell."""
        if path in paths.UNAUTHENTICATED:
            return None
        mount = self.mount_of(path)
        return mount.kv_version if isinstance(mount, Mount) else None

    @property
    def schemas(self) -> list[Any]:
        """The descriptions of paths that this identity has collected."""
        return self._identity.schemas

    @property
    def earlier_plans(self) -> EarlierPlans:
        """What the run has planned in this namespace of this server so far, with any identity."""
        return self.shared(("earlier plans", self.settings.server.namespace), EarlierPlans)

    @property
    def may_miss_earlier_plans(self) -> bool:
        """Whether an earlier task may have planned what this one cannot see, as in check mode without the broker."""
        return self.check_mode and not runs_in_broker()

    # Tokens

    def log_in(self) -> Json:
        """Log in afresh for a token that the user keeps, and return Vault's response."""
        return self._identity.session.log_in_for_user(self)

    def token_reaches_vault(self, token: str, accessor: str) -> bool:
        """Tell whether Vault sees this token when we send it. A proxy can put its own token in its place."""
        return whose_token(self.send_with_token, token, accessor) is not Seen.ANOTHER

    def revoke_token(self, token: str, accessor: str) -> None:
        """Revoke a token that an operation has created, even if its task has ended. Raise if it is still valid."""
        revoke_token(self.for_cleanup().send_with_token, token, accessor)

    def send_login(self) -> Json:
        """Send the login for the session. Operations call `log_in`, which protects the account from a lockout."""
        settings, secret_id = self.settings, None
        if settings.auth.is_wrapped:
            # A wrapping token opens once, so all the routes to one server share the secret ID in it.
            key = ("unwrap", settings.server.location, settings.auth)
            secret_id = self.run.once(key, lambda: methods.unwrap_secret_id(settings, self.send_with_token))
        return methods.log_in(settings, self.send_with_token, secret_id)

    def send_with_token(self, call: Call, token: str) -> Reply:
        """Send a call for the session, with retries. Operations call `send`, which also enforces check mode."""
        settings = self.settings

        def attempt(sent: Call = call) -> Reply:
            return self._identity.transport.send(sent, token, settings.timeout, lambda: self.is_cancelled)

        def announce(cause: str) -> None:
            if settings.warn_of_retries:
                self.warn(f"Trying '{call.path}' again: {cause}")

        if call.path == "auth/token/lookup-self":
            self.mask_values([token])  # The reply shows the token.
        reply = retries.send(attempt, call, settings.retries, settings.timeout, announce=announce, sleep=self.wait)
        if reply.body and not call.is_login:
            self.mask_values(redaction.credentials_in(reply.body))
        diagnosis.refuse_misleading(settings, reply)
        if warning := diagnosis.unfinished_warning(reply):
            self.warn(warning)
        return reply

    # Other clients

    def with_token(self, token: str) -> Client:
        """Return a client that sends with another token. That token is neither renewed nor revoked for you."""
        settings = dataclasses.replace(self.settings, auth=Auth.of_token(token))
        return Client(settings, self.run, self._notes, self._caller, check_mode=self.check_mode)

    def for_cleanup(self) -> Client:
        """Return a client that sends even in check mode or after its task has ended, as undoing something must."""
        return Client(self.settings, self.run, self._notes, NOBODY, check_mode=False)

    def on_behalf_of(self, others: Iterable[Client]) -> Client:
        """Return a client that is cancelled as soon as its own task, or the task of one of the others, has ended."""
        callers = Caller.any_of([self._caller, *(other._caller for other in others)])
        return Client(self.settings, self.run, self._notes, callers, check_mode=self.check_mode)

    # Waiting

    @property
    def is_cancelled(self) -> bool:
        """Whether the task has timed out or was interrupted."""
        return self._caller.goes_within(0)

    def wait(self, seconds: float) -> None:
        """Sleep, but raise CancelledError as soon as the task has ended."""
        if self._caller.goes_within(seconds):
            raise CancelledError

    @contextlib.contextmanager
    def write_lock(self, path: str) -> Iterator[None]:
        """Hold the run's lock for a path, so that its hosts take turns to change it."""
        lock = self.shared(("write lock", path), threading.Lock)
        while not lock.acquire(timeout=1):
            self.wait(0)
        try:
            yield
        finally:
            lock.release()

    # Notes for the worker

    def warn(self, message: str) -> None:
        """Have the worker show a warning."""
        self._notes.warnings.append(message)

    def warn_of_empty_segments(self, path: str) -> None:
        """Warn if a path has an empty segment, which `paths.join` leaves out."""
        if paths.has_empty_segment(path):
            self.warn(
                f"The path '{path}' has an empty segment, which is left out. Check the variable that it is built from, "
                "or remove the spare slash."
            )

    def mask_values(self, values: Iterable[str]) -> None:
        """Have Ansible mask these values, whatever the setting `mask` says."""
        self._notes.secrets.extend(values)

    def mask_data(self, data: Any) -> None:
        """Have Ansible mask those values in the data that the setting `mask` chooses."""
        self.mask_values(redaction.in_data(data, self.settings.mask))
