# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Lets a run read its own writes and logins where standbys serve reads, as in Vault Enterprise and OpenBao."""

from __future__ import annotations

import base64
import contextlib
import re
import threading

from .messages import Reply, fits_a_header


class Index:
    """The state of storage after the run's latest write. A standby that is behind it forwards the request."""

    def __init__(self) -> None:
        self.headers: dict[str, str] = {}
        self._forwarding = {"X-Vault-Inconsistent": "forward-active-node"}
        self._lock = threading.Lock()

    def is_refused(self, reply: Reply) -> bool:
        """Vault forwards only if its listener allows that. Otherwise a standby answers 412, which is retried."""
        if reply.status != 400 or not reply.complaint.startswith("forwarding via header X-Vault-Inconsistent"):
            return False
        with self._lock:
            self._forwarding = {}
            self.headers = {name: text for name, text in self.headers.items() if name == "X-Vault-Index"}
        return True

    def notice(self, index: str | None, sent: dict[str, str]) -> None:
        """Take the index of a reply to a request that had the headers `sent`."""
        if index and fits_a_header(index):
            with self._lock:
                if self.headers is not sent:
                    # Another write was under way, and the replies need not arrive in the order of the writes.
                    index = max(index, self.headers["X-Vault-Index"], key=_counters)
                self.headers = {"X-Vault-Index": index, **self._forwarding}


def _counters(index: str) -> list[int]:
    with contextlib.suppress(ValueError):
        index = base64.b64decode(index).decode("ascii")
    return [int(number) for number in re.findall(r"[0-9]{1,30}", index)]
