# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

from typing import Any

from ..modules import vault_list
from ..plugin_utils._vault.plugin.action import VaultAction


class ActionModule(VaultAction):
    module = vault_list

    def perform(self, args: dict[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
        result = super().perform({**args, "default": "default" in self._task.args}, task_vars)
        return result or {"data": args["default"]}
