# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""One identity's token for the length of a run: obtained once, renewed, replaced when it is spent, and revoked."""

from __future__ import annotations

import contextlib
import math
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from ..errors import GoneError, RejectedError, VaultError
from ..http.messages import Call, Json
from ..http.transport import Transport
from ..mounts import Mounts
from . import revocation
from .held import BRIEF, Token
from .methods import Auth


class Identity:
    def __init__(self, transport: Transport, auth: Auth) -> None:
        self.transport = transport
        self.auth = auth
        self._current = None if auth.traits.body else Token(auth.token)
        self.tokens = [self._current] if self._current else []
        self.keeps_tokens = False
        self._token_lock = threading.Lock()
        self._login_lock = threading.Lock()
        self._failure: tuple[float, VaultError] | None = None
        self._closed = threading.Event()
        self.mounts = Mounts()
        self.schemas: list[Any] = []
        """What Vault has told this identity of its paths. It is forgotten when the run changes a mount."""

    @contextlib.contextmanager
    def lend(self, log_in: Callable[[], Json], *, spend: bool) -> Iterator[Token]:
        """Lend a token that is good for one more call, which `spend` counts against its uses."""
        with self._token_lock:
            if self._closed.is_set():
                raise VaultError("The run is ending.")
            if (last := self._current) and last.uses_left == 1:
                # A call that is under way may yet bring a lease, which the last use would revoke.
                with last.returned:
                    last.returned.wait_for(lambda: not last.borrowers)
            if not (self._current and self._current.usable):
                self._current = self._adopt(log_in()["auth"])
            token = self._current
            token.uses_left -= spend
            with token.returned:
                token.borrowers += 1
        try:
            yield token
        finally:
            with token.returned:
                token.borrowers -= 1
                token.returned.notify_all()

    def discard(self, token: Token) -> bool:
        """Give up a token that Vault no longer knows. Return whether another can be had."""
        if self.auth.traits.body:
            token.uses_left = 0
        return bool(self.auth.traits.body)

    def attempt(self, log_in: Callable[[], Json], asked_at: float) -> Json:
        """Log in, one caller at a time. Those who waited share a failure, rather than queue up for one timeout each."""
        with self._login_lock:
            if self._failure and asked_at < self._failure[0]:
                raise self._failure[1].saying(str(self._failure[1]))
            try:
                return log_in()
            except GoneError:
                raise
            except VaultError as error:
                if isinstance(error, RejectedError) and self.auth.traits.locks_out:
                    reason = "These credentials are not tried again in this run, because Vault would lock the account."
                    self._failure = (math.inf, error.saying(f"{error} {reason}"))
                else:
                    self._failure = (time.monotonic(), error)
                raise self._failure[1] from None

    def notice_write(self, path: str) -> None:
        """A play that changes the auth mount may have mended the account."""
        self.mounts.notice_write(path)
        if path.startswith(("sys/mounts/", "sys/auth/", "sys/remount", "sys/plugins/")):
            self.schemas = []
        if self.auth.mount and f"{path}/".removeprefix("sys/").startswith(f"auth/{self.auth.mount}/"):
            self._failure = None

    def _adopt(self, auth: Json) -> Token:
        lifetime = auth.get("lease_duration") or math.inf
        uses = auth.get("num_uses") or math.inf
        token = Token(
            auth["client_token"],
            auth.get("accessor"),
            lifetime,
            time.monotonic() + lifetime,
            uses,
            is_single_use=uses == 1,
            is_kept=auth.get("token_type") == "batch",
        )
        self.tokens.append(token)
        if auth.get("renewable") and lifetime < math.inf:
            threading.Thread(target=self._keep_alive, args=(token,), daemon=True).start()
        return token

    def _keep_alive(self, token: Token) -> None:
        """Renew at half-life, also while the play does other things: its secret ID may be good for only one login."""
        while not self._closed.wait(max((token.expires - time.monotonic()) / 2, 0.2)):
            with self._token_lock:
                if token.uses_left <= 1 or time.monotonic() > token.expires:
                    return
                token.uses_left -= 1
            asked_at = time.monotonic()
            with contextlib.suppress(VaultError):
                reply = self.transport.send(Call("POST", "auth/token/renew-self"), token.value, BRIEF)
                if reply.status in (400, 403):
                    return
                if granted := ((reply.body or {}).get("auth") or {}).get("lease_duration"):
                    token.expires = asked_at + granted
                    if granted < token.lifetime:
                        return  # It has reached its maximum.

    def close(self, deadline: float) -> None:
        self._closed.set()
        if self._token_lock.acquire(timeout=BRIEF):  # A login that is under way still yields a token to revoke.
            self._token_lock.release()
        for token in reversed(self.tokens):
            token.is_kept |= self.keeps_tokens
            revocation.give_back(self.transport, token, deadline)
