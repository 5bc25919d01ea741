# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Keeps what one worker has worked out for the others. It may be secret, so no file will do."""

from __future__ import annotations

from typing import Any


class Service:
    def __init__(self) -> None:
        self._values: dict[str, Any] = {}

    def handle(self, request: dict[str, Any]) -> Any:
        if "value" in request:
            self._values[request["key"]] = request["value"]
        return self._values.get(request["key"])

    def close(self) -> None:
        """It holds nothing outside memory."""
