# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""A token's life, from the login to its revocation.

`Session` alone changes the state of a login's token. Every token that we revoke goes through `revoke_token`.

Revoking a token also revokes its leases and child tokens, and so does spending its last use. We call those the token's
dependants.
"""

from __future__ import annotations

import contextlib
import dataclasses
import enum
import math
import random
import re
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any, Protocol, TypeVar

from ..._util.json_values import Json
from ..._util.singleflight import SingleFlight
from .. import diagnosis, mounts
from ..adapter import Adapter, TokenApi
from ..config.credentials import METHODS, Auth, tokens_from_helpers
from ..config.settings import Settings
from ..errors import CancelledError, LoginRejectedError, VaultError, is_cancellation
from ..http.messages import Call, Reply
from ..http.transport import ActiveNodeUnansweredError, ActiveNodeUnsentError
from .methods import Send

T = TypeVar("T")

# The seconds that one renewal or revocation may take. No task waits for it, but the end of the run does.
BACKGROUND_TIMEOUT = 3
# The seconds for which the end of the run waits for a Vault that limits requests, or holds an election.
CLOSE_TIMEOUT = 12

RENEWAL = re.compile(r"(sys|sys/leases|auth/token)/renew")
# What these paths issue does not depend on the token that asked for it.
INDEPENDENT = r"sys/|auth/(?!token/create(/|$))"


@dataclasses.dataclass(frozen=True, repr=False)
class TokenState:
    """Holds what the run knows of a token. Only a `Session` replaces it. Times are values of `time.monotonic`."""

    accessor: str | None = None
    lifetime: float = math.inf
    """The seconds for which it was issued."""
    expires: float = math.inf
    uses_left: float = math.inf
    is_single_use: bool = False
    is_revocable: bool = False
    """False for the user's own token, and for a batch token, which Vault cannot revoke."""
    has_dependants: bool = False
    unwanted_leases: tuple[str, ...] = ()
    """The leases that a read issued although nobody will use them, as in check mode."""
    calls_in_flight: int = 0
    revoke_error: str = "Vault did not answer in time"
    """Why the token or its unwanted leases are still valid when the run has ended."""

    @classmethod
    def after_login(cls, auth: Json, now: float) -> TokenState:
        """Return the state of a new token, from the `auth` part of the login's response."""
        lifetime = auth.get("lease_duration") or math.inf
        uses = auth.get("num_uses") or math.inf
        return cls(
            accessor=auth.get("accessor"),
            lifetime=lifetime,
            expires=now + lifetime,
            uses_left=uses,
            is_single_use=uses == 1,
            is_revocable=auth.get("token_type") != "batch",
        )

    def is_usable(self, now: float) -> bool:
        """Tell whether the token will outlast one more call's way to Vault, and that call would revoke no dependant."""
        margin = min(self.lifetime / 4, 2)
        uses_to_keep = 1 if self.has_dependants else 0
        return self.uses_left > uses_to_keep and now < self.expires - margin

    def is_alive(self, now: float) -> bool:
        """Tell whether Vault may still accept the token."""
        return self.uses_left > 0 and now < self.expires + 1

    def should_be_revoked(self, now: float) -> bool:
        """Tell whether the end of the run must revoke the token. One with dependants is left to expire."""
        return self.is_revocable and not self.has_dependants and self.is_alive(now)


class Requester(Protocol):
    """Describes the client of the task that a call is sent for. Its timeout, retries and warnings apply."""

    settings: Settings
    check_mode: bool
    started_at: float
    """When the task's request began, as a value of `time.monotonic`."""

    @property
    def is_cancelled(self) -> bool: ...

    def send_with_token(self, call: Call, token: str) -> Reply: ...

    def send_login(self) -> Json: ...

    def warn(self, message: str) -> None: ...


class Session:
    """Keeps one identity logged in for the length of a run.

    It logs in on first use, renews the token, replaces it when it is spent, and revokes it when the run ends.

    All the run's threads share the session. Its state changes only under `_lock`, which is never held during a call.
    `send_in_background` sends the renewals and revocations, which belong to no task.
    """

    def __init__(self, auth: Auth, send_in_background: Send) -> None:
        self._auth, self._send_in_background = auth, send_in_background
        self._logins = SingleFlight()
        self._closed = threading.Event()
        self._lock = threading.Condition()
        self._current: str | None = None if auth.logs_in else auth.token
        # The earlier tokens stay here too, since they may have to be revoked.
        self._tokens: dict[str, TokenState] = {} if auth.logs_in else {auth.token: TokenState()}
        self._logins_in_flight = 0
        self._keeps_tokens = False
        self._last_failure: tuple[float, VaultError] | None = None
        """When the last login failed, and why."""
        self._rejection: VaultError | None = None
        """Set once Vault has rejected credentials whose account it would lock."""

    def token_states(self) -> list[TokenState]:
        """Return the state of each token that this session has used."""
        with self._lock:
            return list(self._tokens.values())

    def _update(self, token: str, **changes: Any) -> None:
        """Change a token's state, and wake the threads that wait for a change."""
        with self._lock:
            self._tokens[token] = dataclasses.replace(self._tokens[token], **changes)
            self._lock.notify_all()

    # Sending

    def send(self, call: Call, requester: Requester) -> Reply:
        """Send a call with the current token. If Vault has dropped that token, log in again and repeat the call."""
        token, reply = self._send_once(call, requester)
        # A lease that spends a token's last use is revoked with it. A new token may have uses to spare.
        if reply.lease_was_revoked and not self._tokens[token].is_single_use and self._discard(token):
            token, reply = self._send_once(call, requester)
        # The token may have expired, or someone may have revoked it.
        is_refused = self._is_refused(token, reply, requester)
        if is_refused and self._discard(token):
            token, reply = self._send_once(call, requester)
            is_refused = self._is_refused(token, reply, requester)
        if is_refused or (self._auth.missing_token and reply.status == 403):
            tokens_from_helpers.clear()
            raise diagnosis.bad_token(requester.settings)
        return reply

    def _send_once(self, call: Call, requester: Requester) -> tuple[str, Reply]:
        """Send a call with the current token, after a login if there is none. Return that token and the reply."""
        uses = 0 if call.path.startswith(mounts.ENDPOINT) else 1
        token = self._borrow(uses)
        if token is None:
            token = self._one_login_at_a_time(lambda: self._borrow_or_log_in(uses, requester), requester)
        try:
            reply = requester.send_with_token(call, token)
            if issues_dependant(reply):
                self._record_dependant(token, reply, requester)
        finally:
            with self._lock:
                self._update(token, calls_in_flight=self._tokens[token].calls_in_flight - 1)
        return token, reply

    def _borrow(self, uses: int) -> str | None:
        """Count a call against the current token, and return that token. Return None if a login is needed first."""
        with self._lock:
            self._lock.wait_for(lambda: not self._last_use_must_wait())
            if self._closed.is_set():
                raise VaultError("The run is ending.")
            if self._current is None or not self._tokens[self._current].is_usable(time.monotonic()):
                return None
            return self._count_call(self._current, uses)

    def _last_use_must_wait(self) -> bool:
        """Tell whether a call in flight may yet bring a lease, which the token's last use would revoke."""
        state = None if self._current is None else self._tokens[self._current]
        return state is not None and state.uses_left == 1 and state.calls_in_flight > 0

    def _count_call(self, token: str, uses: int) -> str:
        """Note that a call with this token is in flight and spends some of its uses. Return the token."""
        with self._lock:
            state = self._tokens[token]
            self._update(token, uses_left=state.uses_left - uses, calls_in_flight=state.calls_in_flight + 1)
        return token

    def _discard(self, token: str) -> bool:
        """Stop using a token that Vault no longer accepts. Return whether a login can replace it."""
        if self._auth.logs_in:
            self._update(token, uses_left=0)
        return self._auth.logs_in

    def _is_refused(self, token: str, reply: Reply, requester: Requester) -> bool:
        """Tell whether a reply refuses the token itself."""
        return _refuses_token(reply, requester.send_with_token, token, may_ask=self._tokens[token].uses_left > 0)

    def _record_dependant(self, token: str, reply: Reply, requester: Requester) -> None:
        """Keep the token alive for what a reply has issued. A lease that nobody will use is revoked instead."""
        lease_id = (reply.body or {}).get("lease_id")
        if lease_id and (reply.call.is_probe or requester.is_cancelled):
            with self._lock:
                self._update(token, unwanted_leases=(*self._tokens[token].unwanted_leases, lease_id))
            when = "in check mode" if requester.check_mode else "to see whether it exists"
            requester.warn(
                f"Reading '{reply.call.path}' issues a credential, even {when}. It is revoked as the run ends."
            )
            return
        self._update(token, has_dependants=True)
        if warning := outliving_warning(self._tokens[token], reply, time.monotonic()):
            requester.warn(warning)

    # Logging in

    def log_in_for_user(self, requester: Requester) -> Json:
        """Log in, and return Vault's response. That token is the user's, so we neither renew nor revoke it."""
        return self._one_login_at_a_time(lambda: self._log_in(requester), requester)

    def notice_write(self, path: str) -> None:
        """Allow rejected credentials another try if the play has changed their auth mount, and so maybe the account."""
        if self._auth.mount and f"{path}/".removeprefix("sys/").startswith(f"auth/{self._auth.mount}/"):
            with self._lock:
                self._last_failure = self._rejection = None

    def _one_login_at_a_time(self, log_in: Callable[[], T], requester: Requester) -> T:
        """Run a login as a single flight. Those who wait share its error, so a stalled Vault costs one timeout.

        So does a request that began before the login failed, and was then waiting elsewhere, as for a write lock.
        """
        if last_failure := self._last_failure:
            failed_at, error = last_failure
            if requester.started_at < failed_at:
                raise error.with_message(str(error))
        return self._logins.run_in_turn("login", log_in, retry_if=is_cancellation)

    def _borrow_or_log_in(self, uses: int, requester: Requester) -> str:
        """Log in and borrow the new token, unless the thread before this one has just logged in."""
        with self._lock:
            if (token := self._borrow(uses)) is not None:
                return token
            self._logins_in_flight += 1
        try:
            auth = self._log_in(requester)["auth"]
            with self._lock:
                return self._count_call(self._adopt(auth), uses)
        finally:
            with self._lock:
                self._logins_in_flight -= 1
                self._lock.notify_all()

    def _log_in(self, requester: Requester) -> Json:
        """Log in, and remember a failure. Credentials that Vault has rejected must not lock the account."""
        if rejection := self._rejection:
            raise rejection.with_message(str(rejection))
        try:
            return requester.send_login()
        except CancelledError:
            raise
        except VaultError as error:
            with self._lock:
                if isinstance(error, LoginRejectedError) and METHODS[self._auth.method].locks_out:
                    why = "These credentials are not tried again in this run, because Vault would lock the account."
                    self._rejection = error.with_message(f"{error} {why}")
                    raise self._rejection from None
                self._last_failure = (time.monotonic(), error)
            raise

    def _adopt(self, auth: Json) -> str:
        """Make a login's token the current one, and start to renew it."""
        token: str = auth["client_token"]
        with self._lock:
            self._current = token
            self._tokens[token] = state = TokenState.after_login(auth, time.monotonic())
        if auth.get("renewable") and state.lifetime < math.inf:
            threading.Thread(target=self._renew_at_half_life, args=(token,), daemon=True).start()
        return token

    # Renewing

    def _renew_at_half_life(self, token: str) -> None:
        """Keep renewing a token, also while the play does other things: its secret ID may allow only one login."""
        while not self._closed.wait(max((self._tokens[token].expires - time.monotonic()) / 2, 0.2)):
            with contextlib.suppress(VaultError):  # After an outage, the next round tries again.
                if not self._renew(token):
                    return

    def _renew(self, token: str) -> bool:
        """Renew a token once. Return whether a later renewal could extend it further."""
        with self._lock:
            state, asked_at = self._tokens[token], time.monotonic()
            if state.uses_left <= 1 or asked_at > state.expires:
                return False
            self._update(token, uses_left=state.uses_left - 1)
        reply: Reply = _token_api(self._send_in_background, token).renew_self()
        if granted := ((reply.body or {}).get("auth") or {}).get("lease_duration"):
            self._update(token, expires=asked_at + granted)
            return bool(granted >= state.lifetime)  # A shorter grant means that the token has reached its maximum.
        return reply.status not in (400, 403)

    # Revoking

    def keep_tokens(self) -> None:
        """Revoke none of this session's tokens when the run ends."""
        with self._lock:
            self._keeps_tokens = True

    def close(self, deadline: float) -> None:
        """Revoke the tokens of this session's logins, and the leases that nobody wanted."""
        with self._lock:
            self._closed.set()
            # A login that is in flight still brings a token to revoke.
            self._lock.wait_for(lambda: not self._logins_in_flight, BACKGROUND_TIMEOUT)
            tokens = list(self._tokens)
            if self._keeps_tokens:
                for token in tokens:
                    self._update(token, is_revocable=False)
        for token in reversed(tokens):
            self._revoke(token, deadline)

    def _revoke(self, token: str, deadline: float) -> None:
        """Revoke a token if it is ours alone, or else its unwanted leases. A failure is kept as its `revoke_error`."""
        send = _retrying_until(deadline, self._send_in_background)
        state = self._tokens[token]
        if state.should_be_revoked(time.monotonic()):
            try:
                revoke_token(send, token, state.accessor, state.uses_left)
                self._update(token, uses_left=0)
            except VaultError as error:
                self._update(token, revoke_error=str(error))
        for lease_id in state.unwanted_leases:
            if not self._tokens[token].is_alive(time.monotonic()):
                return  # Its leases have ended with it.
            try:
                _revoke_unwanted_lease(send, token, lease_id)
            except VaultError as error:
                self._update(token, revoke_error=str(error))
            else:
                with self._lock:
                    rest = tuple(lease for lease in self._tokens[token].unwanted_leases if lease != lease_id)
                    self._update(token, unwanted_leases=rest)


# Checking and revoking a token


class Seen(enum.Enum):
    """Says which token Vault sees when we send ours."""

    OURS = enum.auto()
    ANOTHER = enum.auto()
    NONE = enum.auto()
    """Vault does not know the token: it has expired, or was revoked."""


def revoke_token(send: Send, token: str, accessor: str | None, uses_left: float = math.inf) -> None:
    """Revoke a token that this run was given, or raise an error that says why it is still valid.

    It first checks whose token Vault sees. Vault Proxy and Vault Agent can put their own token on every request
    (`use_auto_auth_token = "force"`). A plain `revoke-self` would then revoke theirs, and all their clients' leases.
    """
    seen = whose_token(send, token, accessor)
    if seen is Seen.ANOTHER:
        raise VaultError("a proxy puts its own token in place of the login's, so auth_method none would do")
    if seen is Seen.NONE or uses_left <= 1:
        return  # It was invalid already, or the check has just spent its last use.
    reply: Reply = _token_api(send, token).revoke_self()
    # A revocation that an election cut off is sent again, and may then find the token gone.
    if not reply.ok and not _refuses_token(reply, send, token, may_ask=False):
        raise _revoke_error(reply)


def _revoke_unwanted_lease(send: Send, token: str, lease_id: str) -> None:
    """Revoke a lease that nobody asked for, or raise an error that says why it is still valid."""
    reply = send(Call("POST", "sys/leases/revoke", {"lease_id": lease_id}), token)
    if not reply.ok:
        raise _revoke_error(reply)


def whose_token(send: Send, token: str, accessor: str | None) -> Seen:
    """Ask Vault which token it sees when we send `token`. That spends one of the token's uses."""
    reply: Reply = _token_api(send, token).lookup_self()
    if reply.ok:
        is_ours = not reply.data or reply.data.get("accessor") == accessor
    elif reply.status != 403:
        raise _revoke_error(reply)
    elif _refuses_token(reply, send, token):
        return Seen.NONE
    else:
        # The policy allows no lookup. If Vault refuses a made-up token, then tokens reach it unchanged.
        is_ours = send(Call("GET", mounts.ENDPOINT), "gatehouse-probe").status == 403
    return Seen.OURS if is_ours else Seen.ANOTHER


def _refuses_token(reply: Reply, send: Send, token: str, *, may_ask: bool = True) -> bool:
    """Tell whether a reply refuses the token itself, rather than what the token asked for."""
    if reply.status == 500:
        # Vault takes what follows a dot for a namespace's ID, as where a JWT was given for a token.
        return "failed to look up namespace from the token" in reply.errors
    if reply.status != 403 or not token or "permission denied" not in reply.errors:
        return False
    if "invalid token" in reply.errors:
        return True
    # Older servers say the same for a bad token and for a denial. Any valid token may read this endpoint.
    return may_ask and send(Call("GET", mounts.ENDPOINT), token).status == 403


def _retrying_until(deadline: float, send: Send) -> Send:
    """Return a `send` for the end of the run. Until the deadline, it waits out a rate limit or an election.

    It repeats any other 5xx once. Unlike a task's writes, a revocation can be sent twice without harm.
    """

    def send_with_retries(call: Call, token: str) -> Reply:
        has_failed = False
        while True:
            try:
                reply = send(call, token)
            except (ActiveNodeUnsentError, ActiveNodeUnansweredError):
                if time.monotonic() + 1 > deadline:
                    raise
            else:
                if not (reply.status in (412, 429) or reply.has_no_active_node or reply.lost_leadership):
                    if reply.status < 500 or has_failed:
                        return reply
                    has_failed = True
                if time.monotonic() + 1 > deadline:
                    return reply
            time.sleep(random.uniform(0.3, 1))

    return send_with_retries


def _token_api(send: Send, token: str) -> TokenApi:
    """Return hvac's token API, sending with this token."""
    return TokenApi(Adapter(lambda call: send(call, token)))


def _revoke_error(reply: Reply) -> VaultError:
    """Return the error for a failed revocation. Its words become part of the warning at the end of the run."""
    if reply.status == 403:
        return VaultError(f"the token's policies do not allow {reply.call.path}", reason="denied", status=403)
    if reply.has_no_active_node:
        return VaultError("Vault's cluster had no active node", reason="unreachable", status=reply.status)
    return VaultError(f"Vault answered {reply.status}", status=reply.status)


def leftover_warnings(tokens: Iterable[TokenState]) -> list[str]:
    """Return the warning about the tokens and leases that closed sessions could not revoke, if there are any."""
    now = time.monotonic()
    left = [
        token for token in tokens if token.should_be_revoked(now) or (token.is_alive(now) and token.unwanted_leases)
    ]
    if not left:
        return []
    counts = {
        "token": sum(token.should_be_revoked(now) for token in left),
        "lease": sum(len(token.unwanted_leases) for token in left),
    }
    what = " and ".join(f"{count} Vault {kind}{'s' if count > 1 else ''}" for kind, count in counts.items() if count)
    causes = "; ".join(sorted({token.revoke_error.rstrip(".") for token in left})[:3])
    return [f"This run leaves {what} to expire, which it could not revoke: {causes}."]


# Dependants


def issues_dependant(reply: Reply) -> bool:
    """Tell whether a reply brings a lease, a child token or a wrapped response. An orphan or a renewal is none."""
    body = reply.body or {}
    child = body.get("auth") or {}
    if not reply.ok or child.get("orphan") or RENEWAL.match(reply.call.path):
        return False
    return bool(child or body.get("wrap_info") or body.get("lease_id"))


def outliving_warning(token: TokenState, reply: Reply, now: float) -> str | None:
    """Return a warning if the dependant in a reply is meant to last longer than its token will."""
    if token.expires == math.inf or not (life := _longer_life(token, reply, now)):
        return None
    return (
        f"What '{reply.call.path}' issued {life}, but Vault revokes it together with the login that fetched it, which "
        f"ends sooner: it was issued for {token.lifetime:.0f} seconds. Raise the token_ttl of the login's role."
    )


def _longer_life(token: TokenState, reply: Reply, now: float) -> str | None:
    """Return the words for how long the dependant is meant to last, if that may be longer than the token."""
    path, asked, body = reply.call.path, reply.call.body or {}, reply.body or {}
    if body.get("wrap_info"):
        is_independent = re.match(INDEPENDENT, path) or asked.get("no_parent")
        return None if is_independent else "is wrapped, and may be a lease or a token that is meant to last"
    child = body.get("auth") or {}
    seconds = (child or body).get("lease_duration")
    # The margin keeps two equal lifetimes that began moments apart from counting.
    if seconds and now + seconds > token.expires + token.lifetime / 20:
        return f"lasts {seconds} seconds"
    if child and asked.get("period"):
        return "is periodic, and would last for as long as it is renewed"
    if child.get("renewable") and path.startswith("auth/token/create/"):
        return "may be periodic by its role"  # Neither the reply nor a lookup shows a role's period.
    return None
