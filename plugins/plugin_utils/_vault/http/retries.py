# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Sends a call again where that is wanted and safe. urllib3's `Retry` keeps the count and sets the pace."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from urllib3 import HTTPResponse, Retry, exceptions

from ..config.sources import as_mapping
from ..errors import UnansweredError, UnsentError, VaultError
from .messages import Call, Reply

BACKOFF = 0.3
LONGEST_PAUSE = 3600
UNLESS_SET = Retry(total=5, connect=0, read=0, status_forcelist=(412, 429), backoff_factor=BACKOFF)
TRANSIENT = (412, 429, 500, 502, 503)
# `Retry` checks none of its arguments. Those that are not named here are numbers or booleans.
LISTS = {"status_forcelist": int, "allowed_methods": str, "method_whitelist": str, "remove_headers_on_redirect": str}


def policy(retries: Any, name: str) -> Retry:
    if retries is None or retries == "":
        return UNLESS_SET
    if re.fullmatch(r"[0-9]{1,9}", str(retries).strip()):
        return Retry(total=int(retries), status_forcelist=TRANSIENT, backoff_factor=BACKOFF)
    problem = "must be a count of 0 or more, or a mapping of arguments for urllib3's Retry"
    if (mapping := as_mapping(retries)) is not None:
        try:
            return Retry(**{key: _argument(key, value, name) for key, value in mapping.items()})
        except (TypeError, ValueError):
            problem = (
                "has a key that urllib3's Retry does not take. The usual are total, backoff_factor and status_forcelist"
            )
    raise VaultError(f"{name} {problem}.")


def _argument(key: str, value: Any, name: str) -> Any:
    if key in LISTS:
        kind = LISTS[key]
        if not value or (isinstance(value, (list, tuple, set)) and all(isinstance(item, kind) for item in value)):
            return value
        raise VaultError(f"{name} needs a list of {'numbers' if kind is int else 'words'} for {key}.")
    if key == "history":
        raise TypeError
    # In `key=value` text, numbers arrive as strings.
    if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", str(value)):
        return float(value)
    if str(value).lower() in ("true", "false"):
        return str(value).lower() == "true"
    if value is None and not key.startswith(("backoff", "retry_after")):
        return None
    raise VaultError(f"{name} needs a number of 0 or more for each count and time, and true or false for each switch.")


def send(
    attempt: Callable[[], Reply], call: Call, retry: Retry, timeout: int, pause: Callable[[str, float], None]
) -> Reply:
    """`pause` is told the cause of each retry, and waits the seconds before it."""
    # `Retry` repeats a GET, and repeats a POST only if the user lists that method.
    method = "POST" if call.writes else "GET"
    while True:
        try:
            reply = attempt()
        except (UnsentError, UnansweredError) as failure:
            unsent = isinstance(failure, UnsentError)
            try:
                retry = retry.increment(
                    method, error=exceptions.ConnectTimeoutError() if unsent else exceptions.ProtocolError()
                )
            except exceptions.HTTPError:
                doubt = f" The write to '{call.path}' may have been applied, so it was not sent again."
                raise failure.saying(f"{failure}{doubt * (call.writes and not unsent)}") from None
            cause, asked = str(failure), 0.0
        else:
            status = 412 if reply.is_too_early else reply.status
            wanted = retry.is_retry("GET" if reply.turned_away else method, status, bool(reply.retry_after))
            asked = _asked_pause(retry, reply) if wanted else 0
            if not wanted or asked > timeout or (call.is_login and reply.refuses_credentials):
                return reply
            try:
                retry = retry.increment(method, response=HTTPResponse(status=reply.status))
            except exceptions.HTTPError:
                return reply
            cause = f"Vault answered {reply.status}."
        pause(cause, min(max(asked, retry.get_backoff_time()), LONGEST_PAUSE))


def _asked_pause(retry: Retry, reply: Reply) -> float:
    try:
        return retry.parse_retry_after(reply.retry_after or "0") if retry.respect_retry_after_header else 0
    except (exceptions.InvalidHeader, ValueError, OverflowError):
        return 0
