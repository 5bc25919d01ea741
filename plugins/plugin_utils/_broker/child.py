# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""A program that serves on a Unix socket for as long as the broker lives, and no longer, even after SIGKILL."""

from __future__ import annotations

import os
import shutil
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from .start import socket_folder

# The shell waits for the end of a pipe that only the broker holds. Either that or the program's own end takes the
# whole process group along, and so a ProxyCommand too.
TETHER = '("$@" </dev/null; kill 0) & read -r nothing; rm -rf -- "$0"; kill 0'


class Child:
    def __init__(self) -> None:
        self.folder = Path(socket_folder())
        self.socket = str(self.folder / "s")
        self._log = self.folder / "log"
        self._process: subprocess.Popen[bytes] | None = None

    def start(self, command: Sequence[str], timeout: float, environment: Mapping[str, str] | None = None) -> bool:
        """Return whether the program has made its socket in time."""
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(
                ["/bin/sh", "-c", TETHER, self.folder, *command],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=log,
                env={**os.environ, **(environment or {})},
                start_new_session=True,
            )
        deadline = time.monotonic() + timeout
        while self._process.poll() is None and time.monotonic() < deadline and not os.path.exists(self.socket):
            time.sleep(0.005)
        return self.serves

    @property
    def serves(self) -> bool:
        return self._process is not None and self._process.poll() is None and os.path.exists(self.socket)

    def said(self) -> list[str]:
        """Return the last lines of its standard error, which may quote a server, as printable text."""
        lines = self._log.read_bytes()[-2000:].decode(errors="replace").splitlines()
        return ["".join(filter(str.isprintable, line)) for line in lines if line.strip()]

    def stop(self) -> None:
        if self._process and self._process.stdin:
            self._process.stdin.close()
            self._process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)
