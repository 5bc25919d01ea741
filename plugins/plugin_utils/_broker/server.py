# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The broker: one process a run, which keeps the imports, logins and connections that Ansible's workers lose.

Ansible forks a worker for each task on each host. The broker outlives them, and ends with the main process.
"""

from __future__ import annotations

import contextlib
import functools
import os
import resource
import select
import selectors
import signal
import socket
import sys
import threading
from collections.abc import Callable

from .._util import threads
from .._util.errors import GatehouseError
from . import caller, protocol
from .services import Services


def serve(listener_fd: int, owner: int) -> None:
    listener = socket.socket(fileno=listener_fd)
    path = listener.getsockname()
    # A core dump would put tokens on disk.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # Each fork that waits takes two descriptors, and macOS starts a process with 256.
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (4096, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    services = Services()
    stoppers: list[socket.socket] = []
    try:
        _accept(listener, owner, functools.partial(_answer, services, stoppers))
    finally:
        with contextlib.suppress(OSError):
            os.unlink(path)
            os.rmdir(os.path.dirname(path))
        farewell = protocol.encode({"warnings": services.close()})
        for connection in stoppers:
            with contextlib.suppress(OSError):
                connection.sendall(farewell)
        # Threads that still wait for a stalled server must not hold up the exit.
        os._exit(0)


def _accept(listener: socket.socket, owner: int, answer: Callable[[socket.socket], None]) -> None:
    """Answer each connection in a thread of its own, until a signal, a stop command or the owner's end."""
    woken, waker = socket.socketpair()
    waker.setblocking(False)
    signal.set_wakeup_fd(waker.fileno())
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_details: None)

    selector = selectors.DefaultSelector()
    for source in (listener, woken, _watch(owner)):
        selector.register(source, selectors.EVENT_READ)
    while all(key.fileobj is listener for key, _events in selector.select()):
        threads.start(functools.partial(answer, listener.accept()[0]))


def _answer(services: Services, stoppers: list[socket.socket], connection: socket.socket) -> None:
    with connection, contextlib.suppress(OSError, GatehouseError):
        message = protocol.receive(connection)
        if "service" in message:
            caller.CURRENT.set(caller.Caller(connection))
            connection.sendall(services.answer(message["service"], message["request"]))
        elif message["command"] == "stop":
            stoppers.append(connection)
            os.kill(os.getpid(), signal.SIGTERM)
            threading.Event().wait()  # The caller learns of our exit when this connection closes.


def _watch(pid: int) -> int:
    """Return a descriptor that is readable once the process has ended, even if its parent has not reaped it."""
    with contextlib.suppress(AttributeError, OSError):
        return os.pidfd_open(pid)
    ended, signal_end = os.pipe()

    def wait() -> None:
        with contextlib.suppress(OSError):
            _wait_for(pid)
        os.close(signal_end)

    threading.Thread(target=wait, daemon=True).start()
    return ended


def _wait_for(pid: int) -> None:
    """Wait without a pidfd, which BSD and macOS lack, as do old kernels and some containers."""
    if sys.platform != "linux":
        select.kqueue().control([select.kevent(pid, select.KQ_FILTER_PROC, fflags=select.KQ_NOTE_EXIT)], 1)
        return
    while True:
        with open(f"/proc/{pid}/stat", "rb") as status:
            if status.read().rpartition(b")")[2].split()[0] == b"Z":
                return
        threading.Event().wait(0.2)
