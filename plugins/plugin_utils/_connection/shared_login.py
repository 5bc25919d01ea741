# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""A program for ProxyCommand: `shared_login.py SOCKET ssh OPTION... -W ONWARD HOP` forwards over one login to the hop.

With ControlMaster alone, fifty clients that find no master all log in, and a default sshd drops those past the tenth.
Here they wait for the first. It runs for each connection, so it imports little, and nothing of Ansible.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import socket
import sys

IDLE_SECONDS = 5
# ssh discards what the proxy of a lasting master prints, so the hop before it writes to the file that this names.
_ERRORS = "GATEHOUSE_HOP_ERRORS"


def forward(path: str, executable: str, *arguments: str) -> None:
    *options, flag, onward, address = arguments
    through = ["-S", path.replace("%", "%%")]
    if not _listens(path):
        # A master that the user has opened, perhaps with a second factor, comes first.
        if _run([executable, *options, "-O", "check", address]) == 0:
            through = []
        else:
            lasting = ["-oControlMaster=yes", f"-oControlPersist={IDLE_SECONDS}", "-oClearAllForwardings=yes"]
            _log_in(path, [executable, *lasting, *options, "-oServerAliveInterval=15", *through, "-N", "-f", address])
    # If the master has ended meanwhile, this ssh logs in by itself.
    os.execvp(executable, [executable, "-oControlMaster=no", *options, *through, flag, onward, address])


def _log_in(path: str, master: list[str]) -> None:
    """The lock file takes ssh's errors, and is removed after one attempt, whose outcome holds for all who waited."""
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
            sys.exit(lock.read().strip() or f"ssh did not log in to {master[-1]}.")


def _listens(path: str) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(path) == 0


def _run(command: list[str], errors: int | None = None, **variables: str) -> int:
    """The command gets none of our pipes: Ansible waits until whoever holds them has ended."""
    import subprocess

    null = subprocess.DEVNULL
    return subprocess.call(command, stdin=null, stdout=null, stderr=errors or null, env={**os.environ, **variables})


if __name__ == "__main__":
    with contextlib.suppress(KeyError, OSError):
        os.dup2(os.open(os.environ[_ERRORS], os.O_WRONLY | os.O_APPEND), sys.stderr.fileno())
    try:
        forward(*sys.argv[1:])
    except OSError as error:
        sys.exit(f"Cannot reach the hop {sys.argv[-1]}: {error}")
