# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

from typing import Any

from ansible.utils.display import Display

from ..plugin_utils._ansible.fact_guard.guard import read_variable
from ..plugin_utils._ansible.internals.monkeypatches import require_wrappers
from ..plugin_utils._ansible.internals.versions import mask
from ..plugin_utils._aws.access import ENVIRONMENT, read_access
from ..plugin_utils._enroll import gate, withdrawal
from ..plugin_utils._registry.location import registry_folder
from ..plugin_utils._registry.record import Record
from ..plugin_utils._registry.store import Registry
from ..plugin_utils._registry.terminated import find_terminated
from ..plugin_utils._registry.withdraw import Withdrawals, check_arguments
from ..plugin_utils._util.errors import GatehouseError
from ..plugin_utils._vault.worker.action import VaultAction

# Ansible imports an action in its main process, which is where the gate blocks a withdrawn node.
gate.install()


class ActionModule(VaultAction):
    """Withdraws nodes from the registry, or readmits their IDs."""

    @classmethod
    def is_setting(cls, argument: str) -> bool:
        """Tell whether an argument must not read a host's facts. Only the note may."""
        return argument != "note"

    def perform(self, args: dict[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
        """Withdraw or readmit the chosen nodes. If none are chosen, only report on the existing records."""
        check_arguments(args)
        folder = registry_folder(args["registry"], self._templar, task_vars)
        registry = Registry(self.vault(args, task_vars), folder, check_mode=self._task.check_mode)
        known_hosts = read_variable(self._templar, task_vars, "node_enroll_known_hosts")

        def cut_off(record: Record) -> bool:
            if self._task.check_mode:
                return withdrawal.is_pinned(record.id, known_hosts)
            was_pinned = withdrawal.cut_off(record.id, record.host, known_hosts)
            require_wrappers(task_vars)  # Without them, the gate cannot block the node.
            return was_pinned

        task = Withdrawals(registry, cut_off, Display().warning)
        ids = list(dict.fromkeys(node_id.strip() for node_id in args["ids"] or ()))
        if args["terminated"]:
            gone = find_terminated(registry.read_all().records, self._aws_access(task_vars), Display().warning)
            task.withdraw(gone, "terminated", args["note"])
        elif args["readmit"]:
            task.readmit(ids)
        elif args["ids"] is not None:
            task.withdraw(ids, "id", args["note"], force=bool(args["force"]))
        else:
            task.review(registry.read_all().records)
        return task.finish(args["rotated"] or ())

    def _aws_access(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        """Return the controller's AWS settings, from where the role takes them."""
        settings = read_variable(self._templar, task_vars, "node_enroll_aws") or {}
        if not isinstance(settings, dict):
            raise GatehouseError("node_enroll_aws must be a mapping, such as {profile: production}.")
        access: dict[str, Any] = read_access(settings, self.environment(task_vars, ENVIRONMENT))["access"]
        mask(access[name] for name in ("secret_key", "session_token"))
        return access
