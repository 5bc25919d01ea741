# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Reads many paths in parallel, as fast as Vault's rate limits allow."""

from __future__ import annotations

import contextvars
import dataclasses
import threading
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from ..._util.threads import map_in_parallel
from ..client import MOST_KEYS, Client
from ..errors import AbsentError, CancelledError, OversizeError, VaultError
from ..http.messages import DEEPEST, Call, Reply

MOST_AT_ONCE = 32
FIRST_PAUSE, LONGEST_PAUSE = 0.1, 2
# A quota may count requests by the minute, so we wait at least this many seconds for it, whatever `timeout` says.
RATE_LIMIT_TIMEOUT = 130

Item = TypeVar("Item")
Result = TypeVar("Result")


class ThrottledClient(Client):
    """Waits out a rate limit for all its threads together.

    The usual retries would not do: each thread would use up its own count while the others take every free slot. Here
    one thread repeats its call until Vault answers, and the others send nothing meanwhile.
    """

    def __init__(self, client: Client) -> None:
        policy = client.settings.retries
        statuses = [status for status in policy.status_forcelist or () if status != 429]
        policy = policy.new(status_forcelist=statuses, respect_retry_after_header=False)
        settings = dataclasses.replace(client.settings, retries=policy)
        super().__init__(settings, client.run, client._notes, client._caller, check_mode=client.check_mode)
        self._rate_limited = threading.Lock()
        self._give_up_at: float | None = None

    def send_with_token(self, call: Call, token: str) -> Reply:
        """Send a call, and repeat it for as long as it is over a rate limit. Vault has not processed such a call."""
        with self._rate_limited:
            pass  # Another thread may be waiting for the limit to lift.
        reply = super().send_with_token(call, token)
        if reply.status != 429:
            return reply
        with self._rate_limited:
            if self._give_up_at is None:
                self._give_up_at = time.monotonic() + max(self.settings.timeout, RATE_LIMIT_TIMEOUT)
            pause = FIRST_PAUSE
            while (reply := super().send_with_token(call, token)).status == 429:
                if time.monotonic() > self._give_up_at:
                    return reply
                self.wait(pause)
                pause = min(2 * pause, LONGEST_PAUSE)
            self._give_up_at = None
        return reply


def results_or_errors(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result | VaultError]:
    """Return the result or the error for each item, in order. An error that would meet every item is raised."""
    context = contextvars.copy_context()  # It says which task the work is for, and a new thread would lack it.

    def attempt(item: Item) -> Result | VaultError:
        try:
            return context.copy().run(work, item)
        except VaultError as error:
            if concerns_every_path(error):
                raise
            return error

    return map_in_parallel(attempt, items, MOST_AT_ONCE)


def concerns_every_path(error: VaultError) -> bool:
    """Tell whether an error is about the server, the login or the task, so that going on is of no use."""
    is_general = error.reason in ("bad_token", "login_failed", "sealed", "unreachable")
    return is_general or error.status == 429 or isinstance(error, CancelledError)


def names_in(client: Client, folder: str) -> list[str]:
    """Return the sorted names of the objects in a folder and in the folders below it."""
    names: list[str] = []
    prefixes = [""]
    while prefixes:
        prefix = prefixes.pop()
        if prefix.count("/") > DEEPEST or len(names) + len(prefixes) > MOST_KEYS:
            raise OversizeError(f"'{folder}' has more than {DEEPEST} levels of folders, or {MOST_KEYS:,} keys.")
        try:
            listing = client.list_all(Call("GET", f"{folder}/{prefix}".rstrip("/")))
        except AbsentError:
            continue
        except VaultError as error:
            if not (prefix and error.status == 405):
                raise
            names.append(prefix)  # It is no folder, but a name that ends in a slash.
            continue
        for key in (listing.get("data") or {}).get("keys") or ():
            if key.endswith("/"):
                prefixes.append(prefix + key)
            else:
                names.append(prefix + key)
    return sorted(names)


def as_option(path: str) -> str:
    """Return a path as a resource's option `path`. That is the end of a URL, where % and ? are special."""
    return path.replace("%", "%25").replace("?", "%3F")
