# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

from typing import Any

from ..modules import _node_enroll
from ..plugin_utils._ansible.action import ControllerAction
from ..plugin_utils._enroll import trust
from ..plugin_utils._enroll.deliver import deliver
from ..plugin_utils._enroll.node import Node
from ..plugin_utils._enroll.settings import read_settings
from ..plugin_utils._errors import GatehouseError


class ActionModule(ControllerAction):
    module = _node_enroll

    def perform(self, args: dict[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
        node = Node(self, task_vars)
        if node.delegate:
            raise GatehouseError("node_enroll cannot be delegated. Run it in a play whose hosts are the nodes.")
        settings = read_settings(node)
        if args["step"] == "admit":
            return trust.admit(node, settings)

        admitted = node.variable("_node_enroll_admitted")
        if not admitted or "node" not in admitted:
            raise GatehouseError("This host has not been verified in this run. Run node_enroll from its first task.")
        if args["step"] == "confirm":
            if settings["pin"]:
                trust.confirm(node, admitted)
            return {}
        if settings["pin"]:
            trust.check_pinned(node, admitted)
        return deliver(node, settings, admitted["node"])
