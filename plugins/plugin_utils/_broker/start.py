# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Starts a run's broker, exactly once however many workers race.

The worker binds the socket and hands it over, so it can connect at once and need not poll for the new process.
The broker is executed, not forked: a fork that touches the proxy or DNS frameworks crashes on macOS.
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

from .._util.errors import GatehouseError

Connect = Callable[[], "socket.socket | None"]

# A socket's path is limited to about 100 bytes, and ours adds about 30 to its parent's.
LONGEST_PARENT = 60


def start(link: str, owner: int, connect: Connect, way_out: str) -> socket.socket:
    """Return a connection to the broker, which is started unless another worker got there first."""
    if owner not in (os.getpid(), os.getppid()):
        # A worker survives a SIGKILL of the main process, and sees the broker end. Another would log in for nobody.
        raise GatehouseError("The run is ending.")
    try:
        with open(f"{link}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if connection := connect() or _launch(link, owner, connect):
                return connection
            remove_socket(link)
            cause = "it ended at once"
    except OSError as error:
        cause = str(error)
    raise GatehouseError(f"The broker, this run's helper process, could not start: {cause}. {way_out}")


def remove_socket(link: str) -> None:
    """Remove what a broker leaves when it is killed."""
    with contextlib.suppress(OSError):
        path = os.readlink(link)
        os.unlink(link)
        os.unlink(path)
        os.rmdir(os.path.dirname(path))


def socket_folder() -> str:
    """Return a new private directory whose path is short enough to hold a socket."""
    parent = tempfile.gettempdir()
    return tempfile.mkdtemp(prefix="gatehouse-", dir=parent if len(os.fsencode(parent)) <= LONGEST_PARENT else "/tmp")


def _launch(link: str, owner: int, connect: Connect) -> socket.socket | None:
    remove_socket(link)
    path = os.path.join(socket_folder(), "socket")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(path)
        listener.listen(1024)
        os.symlink(path, link)
        # With Ansible's own flags (-s, -I), the broker finds the packages that Ansible would.
        flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
        launcher = os.path.join(os.path.dirname(__file__), "launch.py")
        subprocess.Popen(
            [sys.executable, *flags, launcher, str(listener.fileno()), str(owner)],
            pass_fds=[listener.fileno()],
            # A worker kills its process group when it is interrupted, and Ansible's caller waits for its pipes.
            start_new_session=True,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        return connect()
