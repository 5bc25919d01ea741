# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Connections to Vault through an ssh login that the whole run shares.

ssh's own forwardings accept a connection before they know whether the far side will, and a write that was never sent
would look like one whose fate is unknown. So we ask the master for each channel, as `ssh -W` does (PROTOCOL.mux).
"""

from __future__ import annotations

import contextlib
import dataclasses
import os
import re
import socket
import struct
import threading
import time
from collections.abc import Iterator

from .._broker.child import Child
from .._util import threads
from .._vault.errors import UnsentError

HELLO, VERSION, NEW_STDIO_FORWARD, OPENED = 1, 4, 0x10000008, 0x80000006
# ssh keeps the first value of an option, and the last of a flag.
LEADING = (
    *("ControlMaster=yes", "ControlPersist=no", "ClearAllForwardings=yes", "PermitLocalCommand=no", "LogLevel=INFO"),
    "NumberOfPasswordPrompts=1",
)
TRAILING = ("-o", "ServerAliveInterval=10", "-N", "-T", "-a", "-x")
CUT = "the ssh connection was cut"
ASKPASS = """#!/bin/sh
case $1 in *assword*) IFS= read -r line <"${0%/*}/password" && printf '%s\\n' "$line" ;; *) exit 1 ;; esac
"""


@dataclasses.dataclass(frozen=True)
class Via:
    """How Ansible would run ssh for an inventory host."""

    name: str
    executable: str
    options: tuple[str, ...] = dataclasses.field(repr=False)
    address: str
    password: str = dataclasses.field(repr=False)


class Tunnel:
    def __init__(self, via: Via) -> None:
        self._via = via
        self._lock = threading.Lock()
        self._master: Child | None = None
        self._failure = (0.0, "")

    def connect(self, host: str, port: int, timeout: float) -> socket.socket:
        """Return a connection that the far side has made, to a name that it has resolved."""
        master = None
        for _attempt in range(2):  # A master may have lost its connection without having ended yet.
            master = self._logged_in(timeout, broken=master)
            ours, theirs = socket.socketpair()
            try:
                with theirs:
                    if _forward(master.socket, theirs, host, port, timeout):
                        ours.settimeout(timeout)
                        return ours
                cause = "".join(re.findall(r"channel \d+: open failed: (.*)", "\n".join(master.said()))[-1:])
            except socket.timeout:
                cause = f"no answer in {timeout:.0f} seconds"
            except (ConnectionError, FileNotFoundError, struct.error):
                cause = CUT
            ours.close()
            if cause != CUT:
                break
        if "administratively prohibited" in cause:
            raise UnsentError(
                f"The sshd of {self._via.name} forbids forwarding to Vault at {host}:{port}. Set AllowTcpForwarding "
                "there, and check PermitOpen and the restrictions on the key."
            )
        raise UnsentError(
            f"{self._via.name} cannot reach Vault at {host}:{port} ({cause or 'refused'}). "
            "Give the address as that host knows it, and check its route there."
        )

    def close(self) -> None:
        self._failure = (float("inf"), "The run is ending.")
        if self._master:
            self._master.stop()

    def _logged_in(self, timeout: float, broken: Child | None) -> Child:
        """Those who waited for one attempt share its failure, rather than queue up for a timeout each."""
        asked_at = time.monotonic()
        with self._lock:
            if asked_at < self._failure[0]:
                raise UnsentError(self._failure[1])
            if not self._master or self._master is broken or not self._master.serves:
                if self._master:
                    self._master.stop()
                self._master = master = Child()
                via = self._via
                leading = [word for option in LEADING for word in ("-o", option)]
                command = [via.executable, *leading, *via.options, *TRAILING, "-S", master.socket, "--", via.address]
                with _answering(master, via.password) as environment:
                    started = master.start(command, timeout, environment)
                if not started:
                    said = " ".join(master.said()[-3:]) or f"No login in {timeout:.0f} seconds."
                    master.stop()
                    message = (
                        f"The host {via.name}, through which Vault is reached, is unreachable: {said} "
                        "The playbook gatehouse.core.explain shows its route."
                    )
                    self._failure = (time.monotonic(), message)
                    raise UnsentError(message)
            return self._master


@contextlib.contextmanager
def _answering(master: Child, password: str) -> Iterator[dict[str, str]]:
    """Yield the environment in which ssh gets the password from a pipe, which holds it in memory."""
    if not password:
        yield {"SSH_ASKPASS_REQUIRE": "never"}
        return
    program, pipe = master.folder / "askpass", master.folder / "password"
    program.write_text(ASKPASS)
    program.chmod(0o700)
    os.mkfifo(pipe, 0o600)
    with open(pipe, "r+b", buffering=0) as answers:
        answers.write(f"{password}\n".encode() * 2)  # The methods password and keyboard-interactive each ask.
        yield {"SSH_ASKPASS": str(program), "SSH_ASKPASS_REQUIRE": "force", "DISPLAY": "-"}


def _forward(path: str, end: socket.socket, host: str, port: int, timeout: float) -> bool:
    """Have the master join a socket to a new channel. Return whether the far side has opened that."""
    control = socket.socket(socket.AF_UNIX)

    def send(packet: bytes) -> None:
        control.sendall(struct.pack(">I", len(packet)) + packet)

    def receive() -> int:
        kind: int = struct.unpack_from(">I", replies.read(struct.unpack(">I", replies.read(4))[0]))[0]
        return kind

    def hold() -> None:
        """The channel lasts as long as this connection, which the master closes when the channel has ended."""
        with control, replies, contextlib.suppress(OSError):
            control.settimeout(None)
            while control.recv(1024):
                pass

    replies, name = control.makefile("rb"), host.strip("[]").encode("idna")
    try:
        control.settimeout(timeout)
        control.connect(path)
        send(struct.pack(">II", HELLO, VERSION))
        receive()
        send(struct.pack(f">IIII{len(name)}sI", NEW_STDIO_FORWARD, 1, 0, len(name), name, port))
        for _direction in ("in", "out"):
            socket.send_fds(control, [b"\0"], [end.fileno()])
        return receive() == OPENED
    finally:
        threads.start(hold)
