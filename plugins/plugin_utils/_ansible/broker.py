# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Sends a plugin's requests to the broker of its Ansible run. The broker itself is in `_broker`."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import socket
from collections.abc import Callable, Mapping
from typing import Any

from ansible import constants as C
from ansible.module_utils.parsing.convert_bool import boolean
from ansible.utils.display import Display

from .._broker import protocol
from .._util.errors import GatehouseError
from .internals.versions import current_task

# After this many seconds of silence, the broker must answer a ping. A service sets its own limits on a request.
TIMEOUT = 10
WITHOUT_BROKER = "To work without it, set the environment variable GATEHOUSE_BROKER=false."


def run_directory() -> str:
    """Return a private directory that lasts as long as this run."""
    return str(C.DEFAULT_LOCAL_TMP)  # type: ignore[attr-defined]


def is_enabled() -> bool:
    """Tell whether the run uses a broker. If not, services run in the worker."""
    try:
        return bool(boolean(os.environ.get("GATEHOUSE_BROKER", "").strip() or True))
    except TypeError:
        raise GatehouseError("The environment variable GATEHOUSE_BROKER must be true or false.") from None


def ask(service: str, request: dict[str, Any], *, writes: Callable[[], bool] | None = None) -> Any:
    """Return a service's answer, or raise its error. The first request of a run starts the broker.

    If the broker dies before it answers, the request is sent once more to a new one, unless `writes` returns true.
    """
    if not is_enabled():
        from .._broker.services import ask_in_process

        return ask_in_process(service, request, Display().warning)

    frame = protocol.encode({"service": service, "request": request})
    for _attempt in range(2):
        try:
            return protocol.unwrap(_exchange(frame))
        except ConnectionError:
            problem = "ended"
        except socket.timeout:
            problem = "stopped responding"
        is_write = writes is not None and writes()
        if is_write or problem != "ended":
            break
    outcome = " The request may have been carried out, so it was not sent again." if is_write else ""
    raise GatehouseError(
        f"The broker, this run's helper process, {problem} before it answered.{outcome} {WITHOUT_BROKER}"
    )


def prepare(service: str) -> None:
    """In a worker, have the broker start and load a service, without waiting. `ask` reports whatever fails here."""
    with contextlib.suppress(GatehouseError, OSError):
        if multiprocessing.parent_process() and is_enabled():
            with _connect_or_start() as connection:
                connection.sendall(protocol.encode({"service": service, "request": {}}))


def once_for_the_task(name: str, variables: Mapping[str, Any], find: Callable[[], Any]) -> Any:
    """Return the result of `find`, and share it with the task's other hosts. It must not depend on the host."""
    task = current_task()
    if not task or task.loop or task.loop_with or not is_enabled():
        return find()
    from .internals.task import task_id

    # Under `serial`, the task runs anew for each batch.
    key = f"{task_id(task)} {variables.get('ansible_play_batch', [])[:1]} {name}"
    return ask("_broker", {"key": key}) or ask("_broker", {"key": key, "value": find()})


def stop() -> None:
    """End this run's broker, if it has one. Wait until it has cleaned up, and warn of what it had to leave behind."""
    if not os.path.islink(_link()):
        return
    from .._broker.start import remove_socket

    with contextlib.suppress(socket.timeout):
        for warning in _command("stop", 3 * TIMEOUT):
            Display().warning(warning)
    remove_socket(_link())


def _link() -> str:
    """Return the path of the link to the broker's socket. The socket itself needs a shorter path."""
    return f"{run_directory()}/gatehouse-broker"


def _connect() -> socket.socket | None:
    """Return a connection, or None if no broker is listening. Callers fork, so each serves only one request."""
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.connect(os.readlink(_link()))
    except OSError:
        connection.close()
        return None
    connection.settimeout(TIMEOUT)
    return connection


def _connect_or_start() -> socket.socket:
    """Return a connection to the run's broker, and start one if none is listening."""
    if connection := _connect():
        return connection
    # Lookups also run in the main process, which has no parent in this sense.
    main_pid = (multiprocessing.parent_process() or multiprocessing.current_process()).pid or os.getpid()
    if main_pid not in (os.getpid(), os.getppid()):
        # This worker has outlived the main process, and so the broker. A new one would log in for nobody.
        raise GatehouseError("The run is ending.")
    from .._broker.start import start

    try:
        return start(_link(), main_pid, _connect)
    except OSError as error:
        raise GatehouseError(
            f"The broker, this run's helper process, could not start: {error}. {WITHOUT_BROKER}"
        ) from None


def _exchange(frame: bytes) -> dict[str, Any]:
    """Send a request, and wait for its reply for as long as the broker answers pings."""
    with _connect_or_start() as connection:
        connection.sendall(frame)
        while True:
            try:
                beginning = connection.recv(protocol.FIRST_READ)
                break
            except socket.timeout:
                _command("ping", TIMEOUT)
        return protocol.receive(connection, beginning)


def _command(name: str, timeout: float) -> list[str]:
    """Send a command, wait for the broker to close the connection, and return its warnings."""
    warnings = []
    if connection := _connect():
        with connection, contextlib.suppress(ConnectionError):
            connection.settimeout(timeout)
            connection.sendall(protocol.encode({"command": name}))
            warnings = protocol.receive(connection)["warnings"]
            connection.recv(1)
    return warnings
