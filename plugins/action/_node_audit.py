# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

import time
from typing import Any

from ansible.utils.display import Display

from ..plugin_utils._registry.audit import report
from ..plugin_utils._registry.exposure import find_exposures
from ..plugin_utils._registry.location import registry_folder
from ..plugin_utils._registry.store import Registry
from ..plugin_utils._vault.worker.action import VaultAction


class ActionModule(VaultAction):
    """Reports on the registry's records, and returns the findings that fail the audit."""

    def perform(self, args: dict[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
        registry = Registry(self.vault(args, task_vars), registry_folder(None, self._templar, task_vars))
        records, deleted = registry.read_all()
        if not records:
            Display().warning(f"The registry '{registry.folder}' has no records. Check node_enroll_registry.")
        lines, problems = report(records, find_exposures(registry.vault, records), time.time())
        # A deleted record may be that of a withdrawn node, whose secrets the audit would otherwise pass over.
        return {"lines": lines, "problems": [*problems, *map(registry.deleted_message, deleted)]}
