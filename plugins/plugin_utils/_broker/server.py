# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Runs the broker: the one process of a run that keeps imports, logins and connections for Ansible's workers.

Ansible forks a worker for each task on each host, and whatever a worker has set up is lost when it ends. The broker
outlives the workers, and ends with Ansible's main process.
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


def serve(listener_fd: int, main_pid: int) -> None:
    """Answer requests until the run ends. Then close the services, and exit the process."""
    listener = socket.socket(fileno=listener_fd)
    path = listener.getsockname()
    # A core dump would put tokens on disk.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # Each fork that waits takes two descriptors, and macOS starts a process with 256.
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (4096, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    services = Services()
    stop_requests: list[socket.socket] = []
    try:
        _accept(listener, main_pid, functools.partial(_answer, services, stop_requests))
    finally:
        with contextlib.suppress(OSError):
            os.unlink(path)
            os.rmdir(os.path.dirname(path))
        last_reply = protocol.encode({"warnings": services.close()})
        for connection in stop_requests:
            with contextlib.suppress(OSError):
                connection.sendall(last_reply)
        # Threads that still wait for a stalled server must not hold up the exit.
        os._exit(0)


def _accept(listener: socket.socket, main_pid: int, answer: Callable[[socket.socket], None]) -> None:
    """Answer each connection in a thread of its own, until a signal, a stop command or the end of Ansible."""
    woken, waker = socket.socketpair()
    waker.setblocking(False)
    signal.set_wakeup_fd(waker.fileno())
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_details: None)

    selector = selectors.DefaultSelector()
    for source in (listener, woken, _exit_descriptor(main_pid)):
        selector.register(source, selectors.EVENT_READ)
    while all(key.fileobj is listener for key, _events in selector.select()):
        threads.start(functools.partial(answer, listener.accept()[0]))


def _answer(services: Services, stop_requests: list[socket.socket], connection: socket.socket) -> None:
    """Answer the one message on a connection. Closing the connection is the answer to a ping."""
    with connection, contextlib.suppress(OSError, GatehouseError):
        message = protocol.receive(connection)
        if "service" in message:
            caller.CURRENT.set(caller.Caller(connection))
            connection.sendall(services.answer(message["service"], message["request"]))
        elif message["command"] == "stop":
            stop_requests.append(connection)
            os.kill(os.getpid(), signal.SIGTERM)
            threading.Event().wait()  # The caller learns of our exit when this connection closes.


def _exit_descriptor(pid: int) -> int:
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
    """Wait for a process to end without a pidfd. BSD and macOS lack those, as do old kernels and some containers."""
    if sys.platform != "linux":
        select.kqueue().control([select.kevent(pid, select.KQ_FILTER_PROC, fflags=select.KQ_NOTE_EXIT)], 1)
        return
    while True:
        with open(f"/proc/{pid}/stat", "rb") as status:
            if status.read().rpartition(b")")[2].split()[0] == b"Z":
                return
        threading.Event().wait(0.2)
