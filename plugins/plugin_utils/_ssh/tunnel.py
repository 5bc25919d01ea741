# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Opens connections to Vault through one ssh login, which the whole run shares.

ssh's own port forwarding accepts a connection before it knows whether the far side will. A write that was never sent
would then look like one that may have been applied. So we ask ssh's master process for each channel, as `ssh -W` does.
OpenSSH describes that exchange in PROTOCOL.mux.
"""

from __future__ import annotations

import contextlib
import dataclasses
import os
import re
import socket
import struct
from collections.abc import Iterator

from .._broker.child import Child
from .._util import threads
from .._util.errors import GatehouseError
from .._util.singleflight import SingleFlight

# The numbers of PROTOCOL.mux.
HELLO, VERSION, NEW_STDIO_FORWARD, OPENED = 1, 4, 0x10000008, 0x80000006
# ssh keeps the first value of an option and the last of a flag, so ours go before and after the user's.
LEADING = (
    *("ControlMaster=yes", "ControlPersist=no", "ClearAllForwardings=yes", "PermitLocalCommand=no", "LogLevel=INFO"),
    "NumberOfPasswordPrompts=1",
)
TRAILING = ("-o", "ServerAliveInterval=10", "-N", "-T", "-a", "-x")
CUT = "the ssh connection was cut"
# ssh runs this program for each prompt. It answers only a prompt for a password.
ASKPASS = """#!/bin/sh
case $1 in *assword*) IFS= read -r line <"${0%/*}/password" && printf '%s\\n' "$line" ;; *) exit 1 ;; esac
"""


class TunnelError(GatehouseError):
    """No connection was made through the tunnel, so nothing was sent."""


@dataclasses.dataclass(frozen=True)
class Via:
    """Holds the ssh command that Ansible would run for an inventory host."""

    name: str
    executable: str
    options: tuple[str, ...] = dataclasses.field(repr=False)
    address: str
    password: str = dataclasses.field(repr=False)


class Tunnel:
    """Keeps an ssh master process logged in to one host, and opens connections through it."""

    def __init__(self, via: Via) -> None:
        self._via = via
        self._logins = SingleFlight()
        self._master: Child | None = None
        self._is_closed = False

    def connect(self, host: str, port: int, timeout: float) -> socket.socket:
        """Return a socket that is connected to `host`. The ssh host resolves that name, and makes the connection."""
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
            raise TunnelError(
                f"The sshd of {self._via.name} forbids forwarding to Vault at {host}:{port}. Set AllowTcpForwarding "
                "there, and check PermitOpen and the restrictions on the key."
            )
        raise TunnelError(
            f"{self._via.name} cannot reach Vault at {host}:{port} ({cause or 'refused'}). "
            "Give the address as that host knows it, and check its route there."
        )

    def close(self) -> None:
        self._is_closed = True
        if self._master:
            self._master.stop()

    def _logged_in(self, timeout: float, broken: Child | None) -> Child:
        """Return a master that is logged in and is not `broken`. Threads that wait for one login share its failure."""

        def current_or_new() -> Child:
            if self._is_closed:
                raise TunnelError("The run is ending.")
            if self._master and self._master is not broken and self._master.serves:
                return self._master
            return self._log_in(timeout)

        return self._logins.run_in_turn("login", current_or_new)

    def _log_in(self, timeout: float) -> Child:
        """Start an ssh master to the host, in place of any earlier one. If it fails, raise ssh's own words."""
        if self._master:
            self._master.stop()
        self._master = master = Child()
        via = self._via
        leading = [word for option in LEADING for word in ("-o", option)]
        command = [via.executable, *leading, *via.options, *TRAILING, "-S", master.socket, "--", via.address]
        with _password_prompt(master, via.password) as environment:
            if master.start(command, timeout, environment):
                return master
        said = " ".join(master.said()[-3:]) or f"No login in {timeout:.0f} seconds."
        master.stop()
        raise TunnelError(
            f"The host {via.name}, through which Vault is reached, is unreachable: {said} "
            "The playbook gatehouse.core.explain shows its route."
        )


@contextlib.contextmanager
def _password_prompt(master: Child, password: str) -> Iterator[dict[str, str]]:
    """Yield the environment in which ssh reads the password from a named pipe, so that it never reaches the disk."""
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
    """Ask the master at `path` to join the socket `end` to a new channel. Return whether the far side opened it."""
    control = socket.socket(socket.AF_UNIX)

    def send(packet: bytes) -> None:
        control.sendall(struct.pack(">I", len(packet)) + packet)

    def receive() -> int:
        kind: int = struct.unpack_from(">I", replies.read(struct.unpack(">I", replies.read(4))[0]))[0]
        return kind

    def keep_open() -> None:
        """Keep the control connection open until the master closes it, because the channel ends with it."""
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
        threads.start(keep_open)
