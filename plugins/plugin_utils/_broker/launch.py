# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Starts a run's broker. A worker calls `start`, which runs this file as a program, and there `main` takes over.

The worker binds the socket and hands it over, so it can connect at once and need not poll for the new process.
The broker is executed, not forked, because on macOS a fork that touches the proxy or DNS frameworks crashes.
As a program, this file is in no package, so it imports nothing of ours at its top.
"""

from __future__ import annotations

import contextlib
import fcntl
import gc
import importlib
import os
import socket
import subprocess
import sys
import tempfile
import types
from collections.abc import Callable

Connect = Callable[[], "socket.socket | None"]

# The name under which the broker imports the folder `plugins`.
PACKAGE = "gatehouse_plugins"
# A socket's path is limited to about 100 bytes, and ours adds about 30 to its parent's.
LONGEST_PARENT = 60


def start(link: str, main_pid: int, connect: Connect) -> socket.socket:
    """Return a connection to the broker, or raise OSError. However many workers race here, only one starts it.

    `link` is the path that will point to the broker's socket, and `main_pid` is Ansible's main process.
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
            [sys.executable, *flags, __file__, str(listener.fileno()), str(main_pid)],
            pass_fds=[listener.fileno()],
            # A worker kills its process group when it is interrupted, and Ansible's caller waits for its pipes.
            start_new_session=True,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        return connect()


def main() -> None:
    """Import the collection's code as a plain package, without Ansible's loader, and serve."""
    gc.set_threshold(50_000)  # Imports make many objects and no garbage.
    if sys.path[0] == os.path.dirname(os.path.realpath(__file__)):
        del sys.path[0]  # Our files must not pass for top-level modules.
    package = sys.modules[PACKAGE] = types.ModuleType(PACKAGE)
    package.__path__ = [os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))]

    # Python must write no `__pycache__` into the collection. Once our own cache is installed, it sees to that.
    setting, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    importlib.import_module(f"{PACKAGE}.plugin_utils").bytecode.install(PACKAGE)  # This also covers `module_utils`.
    sys.dont_write_bytecode = setting

    listener, main_pid = map(int, sys.argv[1:])
    importlib.import_module(f"{PACKAGE}.plugin_utils._broker.server").serve(listener, main_pid)


if __name__ == "__main__":
    main()
