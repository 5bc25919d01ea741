# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

from typing import Any

from ansible.errors import AnsibleError

from ..plugin_utils._ansible.action import ControllerAction
from ..plugin_utils._ansible.internals.monkeypatches import require_wrappers
from ..plugin_utils._ansible.internals.roles import inherited_tags_select, role_parameters
from ..plugin_utils._delivery.deliver import deliver
from ..plugin_utils._delivery.node import Node
from ..plugin_utils._enroll import gate
from ..plugin_utils._enroll.admit import Admitted, admit, pinned
from ..plugin_utils._enroll.known_hosts import KnownHosts
from ..plugin_utils._enroll.settings import read_settings
from ..plugin_utils._util.errors import GatehouseError
from ..plugin_utils._util.refusal import printable

# A delivery that fails for one of these reasons shows that the host is not to be trusted after all.
DISTRUST = ("forged_csr", "withdrawn", "host_mismatch")

gate.install()


class ActionModule(ControllerAction):
    """Performs the one task of the role node_enroll. The gate unblocks the host if the result has a `node`."""

    def perform(self, args: dict[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
        require_wrappers(task_vars)
        node = Node(self, task_vars)
        if node.delegate:
            raise GatehouseError("node_enroll cannot be delegated. Run it in a play whose hosts are the nodes.")
        settings = read_settings(node, role_parameters(self._task))
        admitted = admit(node, settings)
        if not inherited_tags_select(self._task, task_vars):
            return {**_result(admitted, {"changed": False, "files": []}), "tags_skipped_delivery": True}
        with pinned(node, admitted):
            delivery = _deliver(node, settings, admitted)
        return _result(admitted, delivery)


def _result(admitted: Admitted, delivery: dict[str, Any]) -> dict[str, Any]:
    """Return the task's result for a host that is verified."""
    changed = admitted.changed or delivery["changed"]
    return {"changed": changed, "node": admitted.identity, **admitted.pin, "delivery": delivery}


def _deliver(node: Node, settings: dict[str, Any], admitted: Admitted) -> dict[str, Any]:
    """Return the delivery's result. An ordinary error keeps the identity, so that the host stays reachable."""
    try:
        return {**deliver(node, settings, admitted.identity, admitted.enrolment), "failed": False}
    except GatehouseError as error:
        message, fields = str(error), error.fields
    except AnsibleError as error:
        message, fields = f"Delivery failed: {printable(error, 600)}", {}
    delivery = {"changed": False, "failed": True, "msg": message, **fields}
    if fields.get("reason") == "withdrawn" and not node.check_mode:
        # The withdrawal may have looked for the pin just before it was written.
        KnownHosts(settings["known_hosts"]).unpin(admitted.identity["id"])
    if fields.get("reason") in DISTRUST:
        raise GatehouseError(message, reason=fields["reason"], delivery=delivery)
    raise GatehouseError(message, reason="delivery_failed", **_result(admitted, delivery))
