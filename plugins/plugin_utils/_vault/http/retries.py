# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Sends a call again where that is both wanted and safe.

Two things are retried. An election is waited out for up to `timeout` seconds, since no count fits its length.
Everything else follows the option `retries`, for which urllib3's `Retry` keeps the count and sets the pace.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import time
from collections.abc import Callable
from typing import Union

from ..._util.json_values import same_json
from ..errors import UnansweredError, UnsentError
from .messages import Call, Reply
from .transport import ActiveNodeUnansweredError, ActiveNodeUnsentError

# Ansible's tools import this file without third-party packages. For a request, `service.py` has required them.
with contextlib.suppress(ImportError):
    import urllib3
    from urllib3 import Retry

LONGEST_PAUSE = 3600
ELECTION_PAUSE = 0.5

Outcome = Union[Reply, UnsentError, UnansweredError]


def send(
    attempt: Callable[[Call], Reply],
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
        outcome: Outcome
        try:
            outcome = attempt(call)
        except (UnsentError, UnansweredError) as error:
            outcome = error

        if waits_for_elections and _was_cut_off(outcome):
            read = functools.partial(send, attempt, retry=retry, timeout=timeout, announce=announce, sleep=sleep)
            outcome = _read_back(call, read) or outcome

        if waits_for_elections and _can_wait_for_election(call, outcome):
            if election_deadline is None:
                election_deadline = time.monotonic() + timeout
                announce(f"Vault's cluster has no active node. Waiting up to {timeout} seconds for an election.")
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


def _was_cut_off(outcome: Outcome) -> bool:
    """Tell whether the active node was lost while it had the call."""
    return outcome.lost_leadership if isinstance(outcome, Reply) else isinstance(outcome, ActiveNodeUnansweredError)


def _read_back(write: Call, read: Callable[[Call], Reply]) -> Outcome | None:
    """Return what really became of a check-and-set write that was cut off, or None if a read cannot tell.

    Such a write to KV version 2 can only have made one version: the one after `cas`. Reading that one settles it.
    """
    if not (read_call := _read_of_new_version(write)):
        return None
    try:
        reply = read(read_call)
    except (UnsentError, UnansweredError):
        return None
    not_applied = ActiveNodeUnsentError(f"An election cut off the write to '{write.path}', and it was not applied.")
    if reply.is_not_found:
        was_deleted = bool(reply.data)  # A version that was deleted since then may have been ours.
        return None if was_deleted else not_applied
    if not (reply.ok and isinstance(reply.data.get("metadata"), dict)):
        return None
    if not same_json(reply.data.get("data"), (write.body or {}).get("data")):
        return not_applied  # Another writer has made that version.
    # The version is ours, and its metadata is what the lost reply held.
    return dataclasses.replace(reply, call=write, body={**(reply.body or {}), "data": reply.data["metadata"]})


def _read_of_new_version(write: Call) -> Call | None:
    """Return the read of the version that a write would make, or None if it is no check-and-set write."""
    options = (write.body or {}).get("options")
    cas = options.get("cas") if isinstance(options, dict) else None
    if write.method != "POST" or "/data/" not in write.path or write.wrap_ttl or not isinstance(cas, int):
        return None
    return Call("GET", write.path, query=(("version", str(cas + 1)),))


def _can_wait_for_election(call: Call, outcome: Outcome) -> bool:
    """Tell whether the call failed because the active node is changing, and sending it again can do no harm."""
    if _was_cut_off(outcome):
        return call.is_repeatable
    return outcome.has_no_active_node if isinstance(outcome, Reply) else isinstance(outcome, ActiveNodeUnsentError)


def _count_retry(retry: Retry, call: Call, outcome: Outcome) -> Retry | None:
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
    except urllib3.exceptions.HTTPError:
        pass  # The count is used up.
    return None


def _asked_pause(retry: Retry, outcome: Outcome) -> float:
    """Return the seconds that the reply's Retry-After header asks for."""
    if not (isinstance(outcome, Reply) and outcome.retry_after and retry.respect_retry_after_header):
        return 0
    try:
        return retry.parse_retry_after(outcome.retry_after)
    except (urllib3.exceptions.InvalidHeader, ValueError, OverflowError):
        return 0


def _give_up(call: Call, outcome: Outcome) -> Reply:
    if isinstance(outcome, Reply):
        return outcome
    if call.writes and isinstance(outcome, UnansweredError):
        raise outcome.with_message(
            f"{outcome} The write to '{call.path}' may have been applied, so it was not sent again."
        )
    raise outcome
