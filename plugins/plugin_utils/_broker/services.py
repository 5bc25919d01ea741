# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Hands each request to its service, which is loaded on first use.

The service `_vault` is the class `Service` in `_vault/service.py`, and so on. The broker itself offers one, `_broker`.
"""

from __future__ import annotations

import importlib
import json
import os
import threading
import traceback
from collections.abc import Callable
from typing import Any, Protocol

from .._util.errors import GatehouseError
from . import protocol


class Service(Protocol):
    """Answers one kind of request for the length of a run."""

    def handle(self, request: dict[str, Any]) -> Any:
        """Answer with a JSON value, or raise GatehouseError. Each request has a thread of its own."""

    def close(self) -> list[str] | None:
        """Release what the run has used, within seconds. Return warnings about what could not be released."""


class SharedValues:
    """Keeps what one worker has computed for the others. It may be secret, so no file will do."""

    def __init__(self) -> None:
        self._values: dict[str, Any] = {}

    def handle(self, request: dict[str, Any]) -> Any:
        """Store the request's `value`, if it has one. Return the value under its `key`, or None."""
        if "value" in request:
            self._values[request["key"]] = request["value"]
        return self._values.get(request["key"])

    def close(self) -> None:
        """Do nothing, since the values are only in memory."""


class Services:
    """Holds the services that a run has used, and turns their results and errors into replies."""

    def __init__(self) -> None:
        self._running: dict[str, Service] = {"_broker": SharedValues()}
        self._lock = threading.Lock()
        self._closed = False

    def answer(self, name: str, request: dict[str, Any]) -> bytes:
        """Return the frame that answers a request."""
        try:
            return protocol.encode({"value": self._service(name).handle(request)})
        except GatehouseError as error:
            return protocol.encode({"error": str(error).encode(errors="replace").decode(), "fields": error.fields})
        except Exception as error:
            return protocol.encode({"error": _describe_fault(error), "fields": {}})

    def _service(self, name: str) -> Service:
        """Return the service of that name, and load it if this is its first request."""
        if name not in self._running:
            module = importlib.import_module(f"..{name}.service", __package__)
            with self._lock:
                if self._closed:
                    raise GatehouseError("The run is ending.")
                if name not in self._running:
                    self._running[name] = module.Service()
        return self._running[name]

    def close(self) -> list[str]:
        """Close every service, and return their warnings."""
        with self._lock:
            self._closed = True
        return [warning for service in self._running.values() for warning in service.close() or ()]


def _describe_fault(error: Exception) -> str:
    """Describe an unexpected exception by its type and place. Its text is left out, since it could hold a secret."""
    places = [
        f"{os.path.basename(frame.filename)}:{frame.lineno}" for frame in traceback.extract_tb(error.__traceback__)
    ]
    return f"gatehouse.core met an unexpected {type(error).__name__} at {' > '.join(places[-6:])}. Please report this."


def ask_in_process(name: str, request: dict[str, Any], warn: Callable[[str], object] | None = None) -> Any:
    """Serve one request without a broker, as a run of its own. It still passes through JSON, to mean the same."""
    services = Services()
    try:
        return protocol.unwrap(json.loads(services.answer(name, json.loads(protocol.encode(request)[4:]))[4:]))
    finally:
        for warning in services.close():
            if warn:
                warn(warning)
