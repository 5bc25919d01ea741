# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Sends a call again where that is both wanted and safe.

Two things are retried. An election is waited out for up to `timeout` seconds, since no count fits its length.
Everything else follows the option `retries`, for which urllib3's `Retry` keeps the count and sets the pace.
"""

from __future__ import annotations

import time
from collections.abc import Callable

from ..errors import UnansweredError, UnsentError
from ..libraries import HTTPError, Retry, urllib3
from .messages import Call, Reply
from .transport import ActiveNodeUnansweredError, ActiveNodeUnsentError

LONGEST_PAUSE = 3600
ELECTION_PAUSE = 0.5


def send(
    attempt: Callable[[], Reply],
    call: Call,
    retry: Retry,
    timeout: int,
    *,
    announce: Callable[[str], None],
    sleep: Callable[[float], None],
) -> Reply:
    """Return the last reply that `attempt` gets, or raise its last error. `announce` is told why it is repeated."""
    waits_for_elections, election_deadline = retry.total != 0, None
    while True:
        outcome: Reply | UnsentError | UnansweredError
        try:
            outcome = attempt()
        except (UnsentError, UnansweredError) as error:
            outcome = error

        if waits_for_elections and can_wait_for_election(call, outcome):
            if election_deadline is None:
                election_deadline = time.monotonic() + timeout
                announce(_election_notice(call, outcome, timeout))
            if time.monotonic() + ELECTION_PAUSE <= election_deadline:
                sleep(ELECTION_PAUSE)
                continue

        asked_pause = _asked_pause(retry, outcome)
        remaining = _count_retry(retry, call, outcome)
        if remaining is None or asked_pause > timeout:
            return _give_up(call, outcome)
        retry = remaining
        announce(f"Vault answered {outcome.status}." if isinstance(outcome, Reply) else str(outcome))
        sleep(min(max(asked_pause, retry.get_backoff_time()), LONGEST_PAUSE))


def can_wait_for_election(call: Call, outcome: Reply | Exception) -> bool:
    """Tell whether the call failed because the active node is changing, and sending it again can do no harm."""
    if isinstance(outcome, Reply):
        return outcome.has_no_active_node or (outcome.lost_leadership and not call.writes)
    if isinstance(outcome, ActiveNodeUnansweredError):
        return not call.writes
    return isinstance(outcome, ActiveNodeUnsentError)


def _election_notice(call: Call, outcome: Reply | Exception, timeout: int) -> str:
    notice = f"Vault's cluster has no active node. Waiting up to {timeout} seconds for an election."
    if call.writes and isinstance(outcome, ActiveNodeUnsentError):
        # A standby gives the same redirect for a write that it never forwarded, and for one that was cut off.
        notice += " If the active node died while a standby was forwarding this write, it may be applied twice."
    return notice


def _count_retry(retry: Retry, call: Call, outcome: Reply | UnsentError | UnansweredError) -> Retry | None:
    """Return what is left of the policy after one more retry, or None if it allows none for this outcome."""
    # `Retry` repeats a GET. It repeats a POST only if the user lists that method.
    method = "POST" if call.writes else "GET"
    try:
        if isinstance(outcome, UnsentError):
            return retry.increment(method, error=urllib3.exceptions.ConnectTimeoutError())
        if isinstance(outcome, UnansweredError):
            return retry.increment(method, error=urllib3.exceptions.ProtocolError())
        if call.is_login and outcome.refuses_credentials:
            return None
        status = 412 if outcome.is_too_early else outcome.status
        if retry.is_retry("GET" if outcome.was_not_processed else method, status, bool(outcome.retry_after)):
            return retry.increment(method, response=urllib3.HTTPResponse(status=outcome.status))
    except HTTPError:
        pass  # The count is used up.
    return None


def _asked_pause(retry: Retry, outcome: Reply | Exception) -> float:
    """Return the seconds that the reply's Retry-After header asks for."""
    if not (isinstance(outcome, Reply) and outcome.retry_after and retry.respect_retry_after_header):
        return 0
    try:
        return retry.parse_retry_after(outcome.retry_after)
    except (urllib3.exceptions.InvalidHeader, ValueError, OverflowError):
        return 0


def _give_up(call: Call, outcome: Reply | UnsentError | UnansweredError) -> Reply:
    if isinstance(outcome, Reply):
        return outcome
    if call.writes and isinstance(outcome, UnansweredError):
        raise outcome.with_message(
            f"{outcome} The write to '{call.path}' may have been applied, so it was not sent again."
        )
    raise outcome
