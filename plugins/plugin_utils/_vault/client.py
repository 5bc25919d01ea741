# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What an operation talks to Vault through: one request's settings, joined to what the run remembers."""

from __future__ import annotations

import contextlib
import dataclasses
import time
from collections.abc import Iterable, Iterator
from typing import Any

from .._broker.caller import NOBODY, Caller
from . import diagnosis, listing, mounts, redaction
from .auth import dependants, login
from .auth.held import Token
from .auth.methods import Auth
from .config import token_source
from .config.settings import Settings
from .errors import GoneError, HeldBackError
from .http import retries
from .http.messages import Call, Json, Reply
from .run_state import Memory


@dataclasses.dataclass
class Notes:
    """What a request has to tell the worker beside its results, also when it fails."""

    warnings: list[str] = dataclasses.field(default_factory=list)
    secrets: list[str] = dataclasses.field(default_factory=list)


class Client:
    def __init__(self, settings: Settings, memory: Memory, notes: Notes, caller: Caller, *, check_mode: bool) -> None:
        self.settings = settings
        self.memory = memory
        self.check_mode = check_mode
        self._notes, self._caller = notes, caller
        self.warn = notes.warnings.append
        self.hide = notes.secrets.extend
        self._identity = memory.recall(settings.server, settings.auth)
        self._asked_at = time.monotonic()
        self._identity.keeps_tokens |= not settings.revoke_token
        self.hide(settings.credentials)

    def using(self, token: str) -> Client:
        """Return a client that sends with another token. That one is neither renewed nor revoked for you."""
        settings = dataclasses.replace(self.settings, auth=Auth("token", "", (("token", token),)))
        return Client(settings, self.memory, self._notes, self._caller, check_mode=self.check_mode)

    def regardless(self) -> Client:
        """Return a client that sends even in check mode or after the caller has gone, as undoing something must."""
        return Client(self.settings, self.memory, self._notes, NOBODY, check_mode=False)

    def on_behalf_of(self, others: Iterable[Client]) -> Client:
        """Return a client that stops as soon as its own caller or one of theirs has gone."""
        callers = Caller.any_of([self._caller, *(other._caller for other in others)])
        return Client(self.settings, self.memory, self._notes, callers, check_mode=self.check_mode)

    @property
    def caller_is_gone(self) -> bool:
        return self._caller.goes_within(0)

    def wait(self, seconds: float) -> None:
        """Pause, but end the operation as soon as nobody waits for it."""
        if self._caller.goes_within(seconds):
            raise GoneError

    @contextlib.contextmanager
    def turn(self, path: str) -> Iterator[None]:
        """Wait until no other host of this run is changing the path."""
        lock = self.memory.write_lock(self.settings.server, path)
        while not lock.acquire(timeout=1):
            self.wait(0)
        try:
            yield
        finally:
            lock.release()

    @property
    def schemas(self) -> list[Any]:
        return self._identity.schemas

    def list(self, call: Call) -> Json:
        """Return the answer to a GET as a listing, with every key in it. An empty one raises AbsentError."""
        return listing.whole(call, self._page, self.warn)

    def fetch(self, call: Call) -> Json:
        """Return Vault's answer to a call, or raise the reason why there is none."""
        return self.accept(call, self.send(call))

    def accept(self, call: Call, reply: Reply, kv_version: int | None = None) -> Json:
        """Return a good reply's body. `kv_version` is what the caller took the mount for."""
        if reply.ok and reply.body is not None:
            return reply.body
        if reply.status == 204 and call.writes:
            return {}
        raise diagnosis.explain(self, call, reply, kv_version)

    def read_kv(self, call: Call) -> Reply:
        if self.settings.cache_ttl <= 0:
            return self.send(call)
        ttl, timeout = self.settings.cache_ttl, self.settings.timeout
        return self.memory.cache.read(self._identity, call, ttl, timeout, lambda: self.send(call))

    def send(self, call: Call) -> Reply:
        """Send a call with the identity's token. A token that Vault has dropped is replaced; a denial stands."""
        self.hold_back(call)
        try:
            token, reply = self._send_once(call)
            if reply.lease_was_taken_back and not token.is_single_use and self._identity.discard(token):
                token, reply = self._send_once(call)
            is_unknown = self._is_unknown(token, reply)
            if is_unknown and self._identity.discard(token):
                token, reply = self._send_once(call)
                is_unknown = self._is_unknown(token, reply)
            if is_unknown or (self.settings.auth.lack and reply.status == 403):
                token_source.helpers_tokens.clear()
                raise diagnosis.bad_token(self.settings)
        finally:
            if call.writes:
                self.memory.notice_write(call.path)
        return reply

    def hold_back(self, call: Call) -> None:
        """In check mode, end the operation at a write. Its result is then the one that its row has planned."""
        if self.check_mode and call.writes:
            raise HeldBackError

    def log_in(self) -> Json:
        """Log in afresh, and return Vault's response."""
        return self._identity.attempt(self._log_in, self._asked_at)

    def mount_of(self, path: str) -> mounts.Mount | Reply:
        return self._identity.mounts.find(path, self.send)

    def kv_version_of(self, path: str) -> int | None:
        mount = self.mount_of(path)
        return mount.kv_version if isinstance(mount, mounts.Mount) else None

    def mask(self, data: Any) -> None:
        """Hide those of the values that the option `mask` chooses."""
        self.hide(redaction.in_data(data, self.settings.mask))

    def _page(self, call: Call) -> Json:
        """The end of a listing is no mistake, so it needs no diagnosis."""
        reply = self.send(call)
        is_over = "after" in dict(call.query) and reply.status == 404 and (reply.body or {}).get("errors") == []
        return {} if is_over else self.accept(call, reply)

    def _send(self, call: Call, token: str) -> Reply:
        def attempt() -> Reply:
            return self._identity.transport.send(call, token, self.settings.timeout, lambda: self.caller_is_gone)

        def pause(cause: str, seconds: float) -> None:
            if self.settings.warn_of_retries:
                self.warn(f"Trying '{call.path}' again: {cause}")
            self.wait(seconds)

        reply = retries.send(attempt, call, self.settings.retries, self.settings.timeout, pause)
        if reply.body and not call.is_login:
            self.hide(redaction.credentials_in(reply.body))
        if mistake := diagnosis.wrong_address(self.settings, reply):
            raise mistake
        return reply

    def _send_once(self, call: Call) -> tuple[Token, Reply]:
        self.wait(0)
        with self._identity.lend(self.log_in, spend=not call.path.startswith(mounts.ENDPOINT)) as token:
            if call.path == "auth/token/lookup-self":
                self.hide([token.value])
            reply = self._send(dataclasses.replace(call, is_probe=True) if self.check_mode else call, token.value)
            if reply.ok and reply.body and dependants.exist_in(call, reply.body):
                self._note_dependants(token, call, reply.body)
        return token, reply

    def _log_in(self) -> Json:
        settings, secret_id = self.settings, None
        if settings.auth.is_wrapped:
            secret_id = login.unwrap(settings, self._send, self.memory.wrapping(settings.server, settings.auth))
        return login.log_in(settings, self._send, secret_id)

    def _is_unknown(self, token: Token, reply: Reply) -> bool:
        return token.is_unknown(reply, lambda call: self._send(call, token.value))

    def _note_dependants(self, token: Token, call: Call, body: Json) -> None:
        if body.get("lease_id") and (call.is_probe or self.check_mode or self.caller_is_gone):
            token.unwanted_leases.append(body["lease_id"])
            when = "to see whether it exists" if call.is_probe else "in check mode"
            self.warn(f"Reading '{call.path}' issues a credential, even {when}. It is revoked as the run ends.")
            return
        token.has_dependants = True
        if warning := dependants.warning(token, call, body):
            self.warn(warning)
