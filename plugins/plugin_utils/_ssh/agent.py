# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The run's own ssh-agent. It holds one key, which is made in memory and exists nowhere else."""

from __future__ import annotations

import os
import subprocess
import threading

from .._broker.child import Child
from .._imports.require import require
from .._util.errors import GatehouseError

PATIENCE = 30


class Agent:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._child: Child | None = None
        self._public_key = ""

    def started(self) -> tuple[str, str]:
        """Return the agent's socket, and the public half of its key."""
        with self._lock:
            if not (self._child and self._child.serves and self._public_key):
                self.close()
                self._child, self._public_key = Child(), ""
                if not self._child.start(["ssh-agent", "-D", "-a", self._child.socket], PATIENCE):
                    raise _failure("ssh-agent", " ".join(self._child.said()))
                self._public_key = _add_key(self._child.socket)
            return self._child.socket, self._public_key

    def close(self) -> None:
        if self._child:
            self._child.stop()


def _add_key(agent: str) -> str:
    require("cryptography")
    from cryptography.hazmat.primitives import serialization as forms
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    key = Ed25519PrivateKey.generate()
    private = key.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.OpenSSH, forms.NoEncryption())
    try:
        environment = {**os.environ, "SSH_AUTH_SOCK": agent}
        subprocess.run(
            ["ssh-add", "-"], input=private, env=environment, capture_output=True, timeout=PATIENCE, check=True
        )
    except (OSError, subprocess.SubprocessError) as error:
        raise _failure("ssh-add", str(error)) from None
    return key.public_key().public_bytes(forms.Encoding.OpenSSH, forms.PublicFormat.OpenSSH).decode()


def _failure(program: str, cause: str) -> GatehouseError:
    return GatehouseError(
        f"{program} failed on the controller ({cause}). Install OpenSSH's client, or have your own key signed with "
        "public_key."
    )
