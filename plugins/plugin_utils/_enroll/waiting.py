# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Waits for a node that is still booting, and for no other."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TypeVar

from ansible.utils.display import Display

from .._util.errors import GatehouseError
from .first_contact import SilentError

# sshd penalizes a client for five seconds for each failed login, and locks out one whose penalties add up.
PAUSE = 5
REMINDER = 30

T = TypeVar("T")


def patiently(attempt: Callable[[], T], host: str, seconds: int) -> T:
    """Repeat an attempt for as long as it fails in the ways of a node that boots. The last one is at the deadline."""
    deadline = time.monotonic() + seconds
    shown, remind_at = "", 0.0
    while True:
        try:
            return attempt()
        except GatehouseError as error:
            if not (cause := _sign_of_booting(error)):
                raise
            now = time.monotonic()
            if now >= deadline:
                raise GatehouseError(
                    f"Gave up after {seconds} seconds (node_enroll_wait). {error}", **error.fields
                ) from None
        if cause != shown or now >= remind_at:
            Display().display(f"waiting: [{host}] up to {deadline - now:.0f} more seconds: {cause}")
            shown, remind_at = cause, now + REMINDER
        time.sleep(min(PAUSE, deadline - now))


def _sign_of_booting(error: GatehouseError) -> str | None:
    if error.fields.get("reason") == "no_instance_credentials":
        return "its metadata service has no credentials yet"
    return error.cause if isinstance(error, SilentError) else None
