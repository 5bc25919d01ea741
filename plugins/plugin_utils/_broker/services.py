# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Hands requests to services. A service is the class `Service` in the module `service` of a sibling package."""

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
from .client import unwrap


class Service(Protocol):
    def handle(self, request: dict[str, Any]) -> Any:
        """Answer with a JSON value, or raise GatehouseError. Each request has a thread of its own."""

    def close(self) -> list[str] | None:
        """Give back what the run held, within seconds. Return warnings of what is left."""


class Services:
    def __init__(self) -> None:
        self._running: dict[str, Service] = {}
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
        if name not in self._running:
            module = importlib.import_module(f"..{name}.service", __package__)
            with self._lock:
                if self._closed:
                    raise GatehouseError("The run is ending.")
                if name not in self._running:
                    self._running[name] = module.Service()
        return self._running[name]

    def close(self) -> list[str]:
        with self._lock:
            self._closed = True
        return [warning for service in self._running.values() for warning in service.close() or ()]


def _describe_fault(error: Exception) -> str:
    """An unforeseen exception's text could hold a secret, so only its type and place are told."""
    places = [
        f"{os.path.basename(frame.filename)}:{frame.lineno}" for frame in traceback.extract_tb(error.__traceback__)
    ]
    return f"gatehouse.core met an unexpected {type(error).__name__} at {' > '.join(places[-6:])}. Please report this."


def ask_in_process(name: str, request: dict[str, Any], warn: Callable[[str], object] = str) -> Any:
    """Serve one request as a run of its own. It passes through JSON, so that it means what it would to a broker."""
    services = Services()
    try:
        return unwrap(json.loads(services.answer(name, json.loads(protocol.encode(request)[4:]))[4:]))
    finally:
        for warning in services.close():
            warn(warning)
