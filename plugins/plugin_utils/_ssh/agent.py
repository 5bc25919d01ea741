# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The run's own ssh-agents, which hold the keys that Vault signs. A key is made in memory, and is never on a disk."""

from __future__ import annotations

import os
import subprocess
import threading
from typing import Literal, NamedTuple

from .._broker.child import Child
from .._imports.require import require
from .._util.errors import GatehouseError
from .._util.files import write_atomically

KeyType = Literal["ed25519", "ecdsa", "rsa"]

TIMEOUT = 30
RSA_BITS = 4096


class AgentKey(NamedTuple):
    """Tells where a key is: the socket of the agent that holds it, its public half, and a file with that half."""

    socket: str
    public_key: str
    public_key_file: str


class Agent:
    """Starts one ssh-agent for each type of key that the run asks for.

    ssh offers every key of its agent to a server. If one agent held them all, they could use up `MaxAuthTries`.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running: dict[KeyType, tuple[Child, AgentKey]] = {}

    def key(self, key_type: KeyType) -> AgentKey:
        """Return the run's key of that type. It is made on first use, and again if its agent has died."""
        with self._lock:
            if key_type in self._running:
                process, key = self._running[key_type]
                if process.serves:
                    return key
                process.stop()
            self._running[key_type] = _start(key_type)
            return self._running[key_type][1]

    def close(self) -> None:
        """Stop the agents, which destroys their keys."""
        for process, _key in list(self._running.values()):
            process.stop()


def _start(key_type: KeyType) -> tuple[Child, AgentKey]:
    """Start an agent that holds one new key."""
    private_key, public_key = _generate(key_type)
    process = Child()
    try:
        if not process.start(["ssh-agent", "-D", "-a", process.socket], TIMEOUT):
            raise _failure("ssh-agent", " ".join(process.said()) or "it did not start to listen")
        _add(private_key, process.socket)
        public_key_file = str(process.folder / "key.pub")
        write_atomically(public_key_file, public_key)
    except BaseException:
        process.stop()
        raise
    return process, AgentKey(process.socket, public_key.decode(), public_key_file)


def _generate(key_type: KeyType) -> tuple[bytes, bytes]:
    """Return a new private key and its public half, both in OpenSSH's formats."""
    require("cryptography")
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

    key: ed25519.Ed25519PrivateKey | ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey
    try:
        if key_type == "rsa":
            key = rsa.generate_private_key(public_exponent=65537, key_size=RSA_BITS)
        elif key_type == "ecdsa":
            key = ec.generate_private_key(ec.SECP256R1())
        else:
            key = ed25519.Ed25519PrivateKey.generate()
    except UnsupportedAlgorithm as error:
        raise GatehouseError(f"The controller cannot make an {key_type} key ({error}). Set another key_type.") from None
    return (
        key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption()),
        key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH),
    )


def _add(private_key: bytes, socket: str) -> None:
    """Hand a key to an agent, through a pipe."""
    environment = {**os.environ, "SSH_AUTH_SOCK": socket}
    try:
        subprocess.run(
            ["ssh-add", "-"], input=private_key, env=environment, capture_output=True, timeout=TIMEOUT, check=True
        )
    except subprocess.CalledProcessError as error:
        raise _failure("ssh-add", error.stderr.decode(errors="replace").strip() or str(error)) from None
    except (OSError, subprocess.SubprocessError) as error:
        raise _failure("ssh-add", str(error)) from None


def _failure(program: str, cause: str) -> GatehouseError:
    return GatehouseError(
        f"{program} failed on the controller ({cause}). Install OpenSSH's client, or have your own key signed with "
        "public_key."
    )
