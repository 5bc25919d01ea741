# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The worker that waits for a request's answer. It hangs up when its task times out or is interrupted."""

from __future__ import annotations

import contextvars
import select
import socket


class Caller:
    """Without a connection it never goes: the service runs in the worker itself, or works for nobody."""

    def __init__(self, *connections: socket.socket) -> None:
        self._connections = connections

    @classmethod
    def any_of(cls, callers: list[Caller]) -> Caller:
        return cls(*(connection for caller in callers for connection in caller._connections))

    def goes_within(self, seconds: float) -> bool:
        """Wait that long, or until it has gone. It sends nothing after its request, so any event is its hanging up."""
        watch = select.poll()
        for connection in self._connections:
            if (descriptor := connection.fileno()) < 0:
                return True
            watch.register(descriptor, select.POLLIN)
        return bool(watch.poll(seconds * 1000))


NOBODY = Caller()
CURRENT = contextvars.ContextVar("caller", default=NOBODY)
