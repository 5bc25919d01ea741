# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

from typing import Any

from ansible.errors import AnsibleError
from ansible.playbook.task import Task

from ..plugin_utils._ansible.action import ControllerAction
from ..plugin_utils._ansible.internals.monkeypatches import watch
from ..plugin_utils._ansible.internals.task import variable_manager
from ..plugin_utils._delivery.deliver import deliver
from ..plugin_utils._delivery.node import Node
from ..plugin_utils._enroll import admit
from ..plugin_utils._enroll.gate import gate_of
from ..plugin_utils._enroll.settings import read_settings
from ..plugin_utils._util.errors import GatehouseError
from ..plugin_utils._util.refusal import printable

watch(gate_of)


class ActionModule(ControllerAction):
    def perform(self, args: dict[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
        node = Node(self, task_vars)
        if node.delegate:
            raise GatehouseError("node_enroll cannot be delegated. Run it in a play whose hosts are the nodes.")
        if node.name not in gate_of(variable_manager(task_vars)._inventory).awaited:
            raise GatehouseError(
                "This play's strategy queues tasks in a way of its own, so node_enroll can neither pin a host nor shut "
                "it out. Use linear or free, or a strategy that builds on one of them."
            )
        settings = read_settings(node, self._task._role.get_role_params())
        admitted = admit.admit(node, settings)
        delivery = {"changed": False, "files": []}
        if self._tags_select_the_role(task_vars):
            with admit.pinned(node, admitted):
                delivery = _deliver(node, settings, admitted)
        return {**admitted, "changed": admitted["changed"] or delivery["changed"], "delivery": delivery}

    def _tags_select_the_role(self, task_vars: dict[str, Any]) -> bool:
        """Tell whether this task would run without its own tag `always`."""
        play, untagged = self._task.get_play(), Task(block=self._task._parent, role=self._task._role)
        return bool(untagged.evaluate_tags(play.only_tags, play.skip_tags, task_vars))


def _deliver(node: Node, settings: dict[str, Any], admitted: dict[str, Any]) -> dict[str, Any]:
    """A failure keeps the identity in the result, and so the host open, unless it is the host that has cheated."""
    try:
        return {**deliver(node, settings, admitted["node"]), "failed": False}
    except GatehouseError as error:
        message, fields = str(error), error.fields
    except AnsibleError as error:
        message, fields = f"Delivery failed: {printable(error, 600)}", {}
    delivery = {"changed": False, "failed": True, "msg": message, **fields}
    if fields.get("reason") == "forged_csr":
        raise GatehouseError(message, reason="forged_csr", delivery=delivery)
    raise GatehouseError(message, **admitted, reason="delivery_failed", delivery=delivery)
