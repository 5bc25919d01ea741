# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The broker's Vault service. It loads the operations once hvac is installed, which may be later in the play."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING, Any, cast

from .._imports.require import require

if TYPE_CHECKING:
    from .run_state import RunState


class Service:
    """Answers the requests of the run's workers, and owns the run's state."""

    def __init__(self) -> None:
        self._run: RunState | None = None
        self._lock = threading.Lock()

    def handle(self, request: dict[str, Any]) -> Any:
        """Perform a request. An empty one only loads the code, ahead of the first real one."""
        require("hvac")
        require("urllib3")
        with self._lock:
            from . import operations, run_state

            self._run = self._run or run_state.RunState()
        if not request:
            return None
        if "does_it_write" in request:
            return operations.operation_named(request["does_it_write"]).writes
        return operations.perform(cast(operations.Request, request), self._run)

    def close(self) -> list[str]:
        """Revoke what the run has left, and return warnings about what could not be revoked."""
        return self._run.close() if self._run else []
