# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Runs a program, such as an ssh tunnel or ssh-agent, that ends with the broker, even if the broker gets SIGKILL."""

from __future__ import annotations

import os
import shutil
import socket
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from .start import socket_folder

# This shell script starts the program, and then reads from a pipe that only the broker holds. When the pipe closes or
# the program ends, it kills its whole process group, and so a ProxyCommand too.
SUPERVISOR = '("$@" </dev/null; kill 0) & read -r nothing; rm -rf -- "$0"; kill 0'


class Child:
    """Supervises a program that listens on the Unix socket `socket`, in the private directory `folder`."""

    def __init__(self) -> None:
        self.folder = Path(socket_folder())
        self.socket = str(self.folder / "s")
        self._log = self.folder / "log"
        self._process: subprocess.Popen[bytes] | None = None

    def start(self, command: Sequence[str], timeout: float, environment: Mapping[str, str] | None = None) -> bool:
        """Start the program, and return whether it accepts connections in time."""
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(
                ["/bin/sh", "-c", SUPERVISOR, self.folder, *command],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=log,
                env={**os.environ, **(environment or {})},
                start_new_session=True,
            )
        deadline = time.monotonic() + timeout
        while self._process.poll() is None and time.monotonic() < deadline:
            if _accepts_connections(self.socket):
                return True
            time.sleep(0.005)
        return False

    @property
    def serves(self) -> bool:
        """Whether a program that has started is still running, and still has its socket."""
        return self._process is not None and self._process.poll() is None and os.path.exists(self.socket)

    def said(self) -> list[str]:
        """Return the last lines of the program's standard error. They may quote a server, so only printable text."""
        lines = self._log.read_bytes()[-2000:].decode(errors="replace").splitlines()
        return ["".join(filter(str.isprintable, line)) for line in lines if line.strip()]

    def stop(self) -> None:
        """End the program, wait for that, and remove its folder."""
        if self._process and self._process.stdin:
            self._process.stdin.close()
            self._process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)


def _accepts_connections(path: str) -> bool:
    """Tell whether a program listens on a socket. The file alone does not show that, since it appears earlier."""
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(path) == 0
