# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What an operation talks to Vault through: one request's settings, joined to what the run remembers."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from ..._broker.caller import NOBODY, Caller
from . import diagnosis, mounts, retries, sensitive
from .auth import Auth
from .calls import Call, Json, Reply
from .errors import GoneError, HeldBackError, VaultError
from .identity import Token
from .memory import Memory
from .settings import Settings

T = TypeVar("T")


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
        self._identity, self._mounts = memory.recall(settings.server, settings.auth)
        self._asked_at = time.monotonic()
        self.hide(settings.credentials)

    def using(self, token: str) -> Client:
        """Return a client that sends with another token. That one is neither renewed nor revoked for you."""
        settings = dataclasses.replace(self.settings, auth=Auth("token", "", (("token", token),)))
        return Client(settings, self.memory, self._notes, self._caller, check_mode=self.check_mode)

    def regardless(self) -> Client:
        """Return a client that sends even in check mode or after the caller has gone, as undoing something must."""
        return Client(self.settings, self.memory, self._notes, NOBODY, check_mode=False)

    @property
    def caller_is_gone(self) -> bool:
        return self._caller.goes_within(0)

    def wait(self, seconds: float) -> None:
        """Pause, but end the operation as soon as nobody waits for it."""
        if self._caller.goes_within(seconds):
            raise GoneError("The task has ended, so nothing more is sent for it.")

    def at_end(self, job: Callable[[Client], object]) -> None:
        """Have a job done when the run ends, while the login still holds."""
        self.memory.last_jobs.append(lambda: job(self.regardless()))

    def memo(self, key: Hashable, find: Callable[[], T]) -> T:
        """Return what `find` returned for this identity and key. It is forgotten when the run changes a mount."""
        memos = self._identity.memos
        with self.memory.crowd.after_the_first((self._identity, key), 0 if key in memos else self.settings.timeout):
            if key not in memos:
                memos[key] = find()
        found: T = memos[key]
        return found

    def list(self, call: Call) -> Json:
        """Return the answer to a GET as a listing, with every key in it. An empty one raises AbsentError."""
        return self.fetch(dataclasses.replace(call, query=(*call.query, ("list", "true"))))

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
            if reply.status == 403 and self._is_unknown(token, reply):
                if self._identity.discard(token):
                    token, reply = self._send_once(call)
                if reply.status == 403 and self._is_unknown(token, reply):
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
        return self._mounts.find(path, self.send)

    def kv_version_of(self, path: str) -> int | None:
        mount = self.mount_of(path)
        return mount.kv_version if isinstance(mount, mounts.Mount) else None

    def mask(self, data: Any) -> None:
        """Hide those of the values that the option `mask` chooses."""
        self.hide(sensitive.in_data(data, self.settings.mask))

    def _send(self, call: Call, token: str) -> Reply:
        self.wait(0)
        reply = retries.send(self._identity.transport, call, token, self.settings, self.warn, self.wait)
        if reply.body and not call.is_login:
            self.hide(sensitive.credentials_in(reply.body))
        return reply

    def _send_once(self, call: Call) -> tuple[Token, Reply]:
        with self._identity.lend(self.log_in, spend=not call.path.startswith(mounts.ENDPOINT)) as token:
            if call.path == "auth/token/lookup-self":
                self.hide([token.value])
            reply = self._send(call, token.value)
            if reply.ok and reply.body:
                self._note_dependants(token, call, reply.body)
        return token, reply

    def _log_in(self) -> Json:
        call = self.settings.auth.login_call()
        reply = self._send(call, "")
        if not reply.ok or reply.body is None:
            raise diagnosis.failed_login(self.settings, call, reply)
        if not (reply.body.get("auth") or {}).get("client_token"):
            raise VaultError(f"The login at '{call.path}' gave no token. One that needs MFA cannot be used here.")
        return reply.body

    def _is_unknown(self, token: Token, denial: Reply) -> bool:
        if not token.value or "permission denied" not in denial.complaint:
            return False
        if "invalid token" in denial.complaint:
            return True
        # Older servers say the same for a bad token and a denial. This endpoint needs no policy and spends no use.
        return token.uses_left > 0 and self._send(Call("GET", mounts.ENDPOINT), token.value).status == 403

    def _note_dependants(self, token: Token, call: Call, body: Json) -> None:
        auth = body.get("auth") or {}
        if not (auth or body.get("wrap_info") or body.get("lease_id")):
            return
        token.has_dependants = True
        seconds = (
            body.get("lease_duration")
            if body.get("lease_id")
            else not auth.get("orphan") and auth.get("lease_duration")
        )
        # The margin keeps two equal lifetimes that began moments apart from counting.
        if seconds and time.monotonic() + seconds > token.expires + token.lifetime / 20:
            self.warn(
                f"What '{call.path}' issued lasts {seconds} seconds, but Vault revokes it together with the login that "
                f"fetched it, which ends sooner: it was issued for {token.lifetime:.0f} seconds. "
                "Raise the token_ttl of the login's role."
            )
