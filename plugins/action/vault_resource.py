# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

from typing import Any

from ..modules import vault_resource
from ..plugin_utils._vault.plugin.action import VaultAction
from ..plugin_utils._vault.plugin.data import storable


class ActionModule(VaultAction):
    module = vault_resource

    def perform(self, args: dict[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
        return super().perform(storable(args, self._task.args), task_vars)
