# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""A program for ProxyCommand, which lets many connections share one login to a jump host.

It is run as `shared_login.py SOCKET ssh OPTION... -W ONWARD HOP`. With ControlMaster alone, fifty clients that find no
master would all log in, and a default sshd drops those past the tenth. Here they wait for the first one. The program
runs for each connection, so it imports little, and nothing of Ansible.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import socket
import sys

IDLE_SECONDS = 5
# ssh discards the errors of a background master's proxy. So that proxy writes them to the file that this names.
_ERRORS = "GATEHOUSE_HOP_ERRORS"
_CALLERS_STDERR = f"/proc/{os.getppid()}/fd/2"


def forward(path: str, executable: str, *arguments: str) -> None:
    """Start the master at the socket `path` if there is none, and then become an ssh that forwards through it."""
    *options, flag, onward, address = arguments
    through = ["-S", path.replace("%", "%%")]
    if not _listens(path):
        # A master that the user has opened, perhaps with a second factor, comes first.
        if _run([executable, *options, "-O", "check", address]) == 0:
            through = []
        else:
            in_background = ["-oControlMaster=yes", f"-oControlPersist={IDLE_SECONDS}", "-oClearAllForwardings=yes"]
            _log_in(
                path, [executable, *in_background, *options, "-oServerAliveInterval=15", *through, "-N", "-f", address]
            )
    # If the master has ended meanwhile, this ssh logs in by itself.
    os.execvp(executable, [executable, "-oControlMaster=no", *options, *through, flag, onward, address])


def _log_in(path: str, master: list[str]) -> None:
    """Start the master, or exit with ssh's error. All the processes that wait for one attempt share its outcome.

    The lock file also collects ssh's errors. It is removed after the attempt, which tells the waiters not to repeat it.
    """
    with open(f"{path}.lock", "a+", errors="replace") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if os.fstat(lock.fileno()).st_nlink:
            try:
                if not _listens(path):
                    with contextlib.suppress(FileNotFoundError):
                        os.unlink(path)
                    _run(master, lock.fileno(), **{_ERRORS: lock.name})
            finally:
                os.unlink(lock.name)
        fcntl.flock(lock, fcntl.LOCK_UN)
        if not _listens(path):
            lock.seek(0)
            _fail(lock.read().strip() or f"ssh did not log in to {master[-1]}.")


def _fail(message: str) -> None:
    """Exit with an error that reaches the user.

    Under ControlPersist, the ssh that runs this program gives it /dev/null for its errors. On Linux they can go to
    that ssh's own stderr instead.
    """
    with contextlib.suppress(OSError):
        if os.path.samestat(os.fstat(sys.stderr.fileno()), os.stat(os.devnull)):
            os.dup2(os.open(_CALLERS_STDERR, os.O_WRONLY | os.O_APPEND), sys.stderr.fileno())
    sys.exit(message)


def _listens(path: str) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(path) == 0


def _run(command: list[str], errors: int | None = None, **variables: str) -> int:
    """Run a command without any of our pipes, because Ansible waits until whoever holds those has ended."""
    import subprocess

    null = subprocess.DEVNULL
    return subprocess.call(command, stdin=null, stdout=null, stderr=errors or null, env={**os.environ, **variables})


if __name__ == "__main__":
    with contextlib.suppress(KeyError, OSError):
        os.dup2(os.open(os.environ[_ERRORS], os.O_WRONLY | os.O_APPEND), sys.stderr.fileno())
    try:
        forward(*sys.argv[1:])
    except OSError as error:
        _fail(f"Cannot reach the hop {sys.argv[-1]}: {error}")
