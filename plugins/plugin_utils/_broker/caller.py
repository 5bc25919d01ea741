# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Tells a service whether the worker that sent a request is still waiting for the answer.

A worker hangs up when its task times out or is interrupted. Only the broker needs this, so it is not in `protocol`,
which every worker imports.
"""

from __future__ import annotations

import contextvars
import select
import socket


class Caller:
    """Stands for the workers at the other end of some connections.

    One without a connection never hangs up. That is the case if the service runs in the worker, or is cleaning up.
    """

    def __init__(self, *connections: socket.socket) -> None:
        self._connections = connections

    @classmethod
    def any_of(cls, callers: list[Caller]) -> Caller:
        """Return a caller that has hung up as soon as one of these has."""
        return cls(*(connection for caller in callers for connection in caller._connections))

    def goes_within(self, seconds: float) -> bool:
        """Wait until the caller hangs up, but at most that long. Return whether it has."""
        poll = select.poll()
        for connection in self._connections:
            if (descriptor := connection.fileno()) < 0:
                return True
            # A worker sends nothing after its request, so any event means that it has hung up.
            poll.register(descriptor, select.POLLIN)
        return bool(poll.poll(seconds * 1000))


NOBODY = Caller()
# The caller of the request that this thread is answering.
CURRENT = contextvars.ContextVar("caller", default=NOBODY)


def runs_in_broker() -> bool:
    """Tell whether this request is served by the broker, and so shares what it remembers with the run's others."""
    return CURRENT.get() is not NOBODY
