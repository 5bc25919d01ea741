# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The base of the Vault tasks that take `rotate` for a secret or a lease."""

from __future__ import annotations

from typing import Any

from ..._ansible import broker
from ..._util.errors import GatehouseError
from .action import VaultAction


class RotatingAction(VaultAction):
    """Refuses `rotate` without the broker. Only the broker can know that another host or task has rotated already."""

    def perform(self, args: dict[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
        """Perform the task's operation, unless it would rotate once for each host."""
        if args["rotate"] and not broker.is_enabled():
            raise GatehouseError(
                "rotate needs the broker, which sees to it that a run rotates only once. Without it, each host would "
                "get another value. Unset GATEHOUSE_BROKER."
            )
        return super().perform(args, task_vars)
