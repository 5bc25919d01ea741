# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""A worker's side of the broker. Every worker imports this file, so what is rarely needed lives in `start`."""

from __future__ import annotations

import contextlib
import os
import socket
from collections.abc import Callable
from typing import Any

from .._util.errors import GatehouseError
from . import protocol

# Seconds of silence after which the broker must show that it is alive. Services bound their own waits.
PATIENCE = 10
WAY_OUT = "To work without it, set the environment variable GATEHOUSE_BROKER=false."


class Broker:
    """The broker of the run whose temporary directory is `folder`, and whose main process is `owner`."""

    def __init__(self, folder: str, owner: int) -> None:
        self.link = os.path.join(folder, "gatehouse-broker")
        self.owner = owner

    def connect(self) -> socket.socket | None:
        """Return a connection, or None if no broker is listening. Callers fork, so each serves one request."""
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.connect(os.readlink(self.link))
        except OSError:
            connection.close()
            return None
        connection.settimeout(PATIENCE)
        return connection

    def ask(self, service: str, request: dict[str, Any], *, writes: Callable[[], bool]) -> Any:
        frame = protocol.encode({"service": service, "request": request})
        for _attempt in range(2):
            try:
                return unwrap(self._exchange(frame))
            except ConnectionError:
                problem = "ended"
            except socket.timeout:
                problem = "stopped responding"
            if problem != "ended" or writes():
                break
        outcome = " The request may have been carried out, so it was not sent again." * writes()
        raise GatehouseError(f"The broker, this run's helper process, {problem} before it answered.{outcome} {WAY_OUT}")

    def prepare(self, service: str) -> None:
        """Send an empty request, and do not wait for its answer."""
        with self._connect_or_start() as connection:
            connection.sendall(protocol.encode({"service": service, "request": {}}))

    def _connect_or_start(self) -> socket.socket:
        if connection := self.connect():
            return connection
        from .start import start

        return start(self.link, self.owner, self.connect, WAY_OUT)

    def _exchange(self, frame: bytes) -> dict[str, Any]:
        with self._connect_or_start() as connection:
            connection.sendall(frame)
            while True:
                try:
                    connection.recv(1, socket.MSG_PEEK)
                    break
                except socket.timeout:
                    self._command("ping")
            return protocol.receive(connection)

    def _command(self, name: str, patience: float = PATIENCE) -> list[str]:
        """Send a command, wait for the broker to close the connection, and return its warnings."""
        warnings = []
        if connection := self.connect():
            with connection, contextlib.suppress(ConnectionError):
                connection.settimeout(patience)
                connection.sendall(protocol.encode({"command": name}))
                warnings = protocol.receive(connection)["warnings"]
                connection.recv(1)
        return warnings

    def stop(self) -> list[str]:
        """Return warnings of what the run leaves behind."""
        warnings = []
        if os.path.islink(self.link):
            from .start import remove_socket

            with contextlib.suppress(socket.timeout):
                warnings = self._command("stop", 3 * PATIENCE)
            remove_socket(self.link)
        return warnings


def unwrap(reply: dict[str, Any]) -> Any:
    if "error" in reply:
        raise GatehouseError(reply["error"], **reply["fields"])
    return reply["value"]
