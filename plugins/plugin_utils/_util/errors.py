# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The one exception that crosses from a domain, through the broker, to the plugin that reports it."""

from __future__ import annotations

from typing import Any


class GatehouseError(Exception):
    """Reports a failure. Its message says what was tried, why it failed and what to do, and holds no secret.

    `fields` are JSON values that a task adds to its failed result. A subclass arrives from the broker as this class.
    """

    def __init__(self, message: str, **fields: Any) -> None:
        super().__init__(message)
        self.fields = fields
