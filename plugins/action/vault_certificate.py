# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

from typing import Any

from ..plugin_utils._ansible.options import Options
from ..plugin_utils._delivery.deliver import certify
from ..plugin_utils._delivery.node import Node
from ..plugin_utils._vault.worker.action import VaultAction


class ActionModule(VaultAction):
    """Unlike the other Vault tasks, this one connects to its host, where the key and the certificate are."""

    _requires_connection = True

    def perform(self, args: dict[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
        own = [name for name in self.options if not self.is_setting(name)]
        options = Options(self.plugin, self._templar, task_vars, args).values(own)
        return certify(Node(self, task_vars), self.vault(args, task_vars), options)
