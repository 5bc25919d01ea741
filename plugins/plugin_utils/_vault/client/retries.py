# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Sends a call again where that is wanted and safe. urllib3's `Retry` keeps the count and sets the pace."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from urllib3 import HTTPResponse, Retry, exceptions

from .calls import Call, Reply
from .errors import VaultError
from .settings import Settings
from .sources import as_mapping
from .transport import Transport, UnansweredError, UnsentError

BACKOFF = 0.3
UNLESS_SET = Retry(total=5, connect=0, read=0, status_forcelist=(429,), backoff_factor=BACKOFF)
TRANSIENT = (412, 429, 500, 502, 503)


def policy(retries: Any) -> Retry:
    if retries is None or retries == "":
        return UNLESS_SET
    if str(retries).strip().isdecimal():
        return Retry(total=int(retries), status_forcelist=TRANSIENT, backoff_factor=BACKOFF)
    if (mapping := as_mapping(retries)) is not None:
        # In `key=value` text, numbers arrive as strings.
        numbers = {
            key: float(value) for key, value in mapping.items() if isinstance(value, str) and value[:1].isdigit()
        }
        try:
            return Retry(**{**mapping, **numbers})
        except TypeError:
            pass
    raise VaultError("The option retries must be a count of 0 or more, or a mapping of arguments for urllib3's Retry.")


def send(
    transport: Transport,
    call: Call,
    token: str,
    settings: Settings,
    warn: Callable[[str], None],
    wait: Callable[[float], None],
) -> Reply:
    retry = policy(settings.retries)
    # `Retry` repeats a GET, and repeats a POST only if the user lists that method.
    method = "POST" if call.writes else "GET"
    while True:
        try:
            reply = transport.send(call, token, settings.timeout)
        except (UnsentError, UnansweredError) as failure:
            unsent = isinstance(failure, UnsentError)
            try:
                retry = retry.increment(
                    method, error=exceptions.ConnectTimeoutError() if unsent else exceptions.ProtocolError()
                )
            except exceptions.HTTPError:
                if unsent or not call.writes:
                    raise failure from None
                raise failure.saying(
                    f"{failure} The write to '{call.path}' may have been applied, so it was not sent again."
                ) from None
            cause, pause = str(failure), retry.get_backoff_time()
        else:
            if not retry.is_retry("GET" if turned_away(reply) else method, reply.status, bool(reply.retry_after)):
                return reply
            try:
                retry = retry.increment(method, response=HTTPResponse(status=reply.status))
            except exceptions.HTTPError:
                return reply
            cause, pause = f"Vault answered {reply.status}.", max(_asked_pause(retry, reply), retry.get_backoff_time())
            if _asked_pause(retry, reply) > settings.timeout:
                return reply
        if settings.warn_of_retries:
            warn(f"Trying '{call.path}' again: {cause}")
        wait(pause)


def turned_away(reply: Reply) -> bool:
    """Whether the call was surely not carried out. A 503 that is not Vault's can be a proxy that gave up waiting."""
    return reply.status in (412, 429) or (reply.status == 503 and bool(reply.complaint))


def _asked_pause(retry: Retry, reply: Reply) -> float:
    try:
        return retry.parse_retry_after(reply.retry_after or "0") if retry.respect_retry_after_header else 0
    except exceptions.InvalidHeader:
        return 0
