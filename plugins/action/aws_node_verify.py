# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

from typing import Any

from ..plugin_utils._ansible.action import ControllerAction
from ..plugin_utils._delivery.node import Node
from ..plugin_utils._enroll.attestors.aws import verify_host, verify_token
from ..plugin_utils._util.errors import GatehouseError


class ActionModule(ControllerAction):
    """Verifies the host, or a kOps token, and neither pins nor blocks anything."""

    @classmethod
    def is_setting(cls, argument: str) -> bool:
        return argument not in ("token", "body")

    def perform(self, args: dict[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(args["body"], (str, type(None))):
            raise GatehouseError(
                "body is no longer text, so its exact bytes are lost. Quote it, or end its template in `| string`."
            )
        verify = verify_host if args["token"] is None and args["body"] is None else verify_token
        return {"node": verify(Node(self, task_vars), args)}
