# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Shuts a host when its enrolment is queued, and opens it only for a result that holds a verified identity.

The host's own variables are never changed, only overruled, so there is nothing to put back for a second try.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .._ansible.internals.monkeypatches import regroup
from .._ansible.internals.versions import current_task

# As the role's task has them.
ACTION, REGISTER = "gatehouse.core._node_enroll", "_node_enroll"
ENROLLED, REFUSED = "node_enrolled", "node_refused"
# Tasks that do not connect still run. The arguments also stop a program that runs an ssh of its own with them.
SHUT = {
    "ansible_connection": "ssh",
    "ansible_ssh_executable": str(Path(__file__).parents[3] / "roles/node_enroll/files/refused"),
    "ansible_ssh_args": "-o ProxyCommand=false -o ControlPath=none",
    "ansible_ssh_pass": "",
    "ansible_ssh_password": "",
}


@dataclasses.dataclass(frozen=True)
class Standing:
    """Where a host's last enrolment has left it."""

    group: str | None = None
    shut: bool = False
    pin: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    results: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    def after(self, result: Mapping[str, Any]) -> Standing:
        if result.get("skipped"):
            return dataclasses.replace(self, results={**self.results, "node_enroll_delivery": result})
        identity, pin = result.get("node"), self.pin
        results = {"node_enroll_node": identity}
        if "ssh_args" in result:
            pin = {"ansible_ssh_args": result["ssh_args"], "ansible_ssh_host_key_checking": True}
        if "delivery" in result:
            results["node_enroll_delivery"] = result["delivery"]
        if identity and not result.get("failed"):
            return Standing(ENROLLED, False, pin, results)
        results["node_enroll_refusal"] = {"reason": result.get("reason", "error"), "msg": result.get("msg", "")}
        return Standing(REFUSED, not identity, pin, results)


class Gate:
    def __init__(self, inventory: Any) -> None:
        self._inventory = inventory
        self._standings: dict[str, Standing] = {}
        self.awaited: set[str] = set()

    def queued(self, host: str, task: Any) -> None:
        if _enrolls(task):
            self.awaited.add(host)
            self._stand(host, self._standings.get(host, Standing()))

    def registered(self, host: str, variables: Mapping[str, Any]) -> None:
        if REGISTER in variables and host in self.awaited:
            self._stand(host, self._standings[host].after(variables[REGISTER]))
            self.awaited.remove(host)

    def refreshed(self) -> None:
        for host, standing in self._standings.items():
            self._stand(host, standing)

    def polled(self) -> None:
        """Notice what workers have done since the last call."""

    def overruling(self, host: str, task: Any, found: Mapping[str, Any] | None = None) -> Mapping[str, Any]:
        if not (standing := self._standings.get(host)):
            return {}
        # An enrolment may reach its own host, and pass through a jump host that is being enrolled beside it.
        running = current_task()
        may_pass = _enrolls(running) and host in self.awaited if running else _enrolls(task)
        shut = (standing.shut or host in self.awaited) and not may_pass
        return {**standing.results, **standing.pin, **(SHUT if shut else {})}

    def _stand(self, host: str, standing: Standing) -> None:
        self._standings[host] = standing
        regroup(self._inventory, host, {group: group == standing.group for group in (ENROLLED, REFUSED)})


gate_of = functools.cache(Gate)


def _enrolls(task: Any) -> bool:
    return task is not None and task.action == ACTION
