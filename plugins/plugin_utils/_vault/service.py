# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The broker's Vault service. It loads the operations once hvac is installed, which may be later in the play."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING, Any

from .._imports.require import require, require_installed

if TYPE_CHECKING:
    from .run_state import Memory


class Service:
    def __init__(self) -> None:
        self._memory: Memory | None = None
        self._lock = threading.Lock()

    def handle(self, request: dict[str, Any]) -> Any:
        require_installed("hvac")
        require("urllib3")
        with self._lock:
            from . import dispatch, run_state

            self._memory = self._memory or run_state.Memory()
        return dispatch.perform(request, self._memory) if request else None

    def close(self) -> list[str]:
        return self._memory.close() if self._memory else []
