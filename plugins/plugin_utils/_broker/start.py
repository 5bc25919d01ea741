# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Starts a run's broker from a worker, by running `program.py` as a program.

The worker binds the socket and hands it over, so it can connect at once and need not poll for the new process.
The broker is executed, not forked, because on macOS a fork that touches the proxy or DNS frameworks crashes.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable

Connect = Callable[[], "socket.socket | None"]

PROGRAM = os.path.join(os.path.dirname(__file__), "program.py")
# A socket's path is limited to about 100 bytes, and ours adds about 30 to its parent's.
LONGEST_PARENT = 60


def start(link: str, main_pid: int, connect: Connect) -> socket.socket:
    """Return a connection to the broker, or raise OSError. However many workers race here, only one starts it.

    `link` is the path in the run's directory that will point to the socket. `main_pid` is Ansible's main process.
    """
    with open(f"{link}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if connection := connect() or _spawn(link, main_pid, connect):
            return connection
        remove_socket(link)
        raise OSError("it ended at once")


def remove_socket(link: str) -> None:
    """Remove the link, the socket and its folder, which a killed broker leaves behind."""
    with contextlib.suppress(OSError):
        path = os.readlink(link)
        os.unlink(link)
        os.unlink(path)
        os.rmdir(os.path.dirname(path))


def socket_folder() -> str:
    """Return a new private directory whose path is short enough to hold a socket."""
    parent = tempfile.gettempdir()
    return tempfile.mkdtemp(prefix="gatehouse-", dir=parent if len(os.fsencode(parent)) <= LONGEST_PARENT else "/tmp")


def _spawn(link: str, main_pid: int, connect: Connect) -> socket.socket | None:
    """Bind a new socket, start the broker with it, and return a connection."""
    remove_socket(link)
    path = os.path.join(socket_folder(), "socket")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(path)
        listener.listen(1024)
        os.symlink(path, link)
        # With Ansible's own flags (-s, -I), the broker finds the packages that Ansible would.
        flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
        subprocess.Popen(
            [sys.executable, *flags, PROGRAM, str(listener.fileno()), str(main_pid), os.path.dirname(link)],
            pass_fds=[listener.fileno()],
            # A worker kills its process group when it is interrupted, and Ansible's caller waits for its pipes.
            start_new_session=True,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        return connect()
