# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The gate blocks every connection to a host that is being enrolled, was refused, or was withdrawn in this run.

It lives in Ansible's main process, where `_ansible/internals/monkeypatches.py` tells it about tasks and asks it for
variables. It never changes a host's own variables, and only overrules them. So a second try has nothing to restore.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ansible.template import Templar

from .._ansible.fact_guard.guard import read_variable
from .._ansible.internals.monkeypatches import install_wrappers, regroup
from .._ansible.internals.roles import count_role_run
from .._ansible.internals.versions import current_task, might_be_fact
from .._ansible.reentrancy import ReentrancyGuard
from .withdrawal import ID_VARIABLES, Log

# These two must match the role's task.
ACTION, REGISTER = "gatehouse.core._node_enroll", "_node_enroll"
ENROLLED, REFUSED = "node_enrolled", "node_refused"
_ROLE_FILES = Path(__file__).parents[3] / "roles/node_enroll/files"


def _blocking(script: str) -> dict[str, Any]:
    """Return the variables that replace a host's connection with a script, which says why it fails.

    Tasks that do not connect still run. The arguments also stop a program that passes them to an ssh of its own.
    """
    return {
        "ansible_connection": "ssh",
        "ansible_ssh_executable": str(_ROLE_FILES / script),
        "ansible_ssh_args": "-o ProxyCommand=false -o ControlPath=none",
        "ansible_ssh_pass": "",
        "ansible_ssh_password": "",
    }


NOT_VERIFIED = _blocking("refused")
WITHDRAWN = {
    **_blocking("withdrawn"),
    "node_enroll_refusal": {"reason": "withdrawn", "msg": "The node was withdrawn in this run."},
}


@dataclasses.dataclass(frozen=True)
class HostState:
    """Holds the outcome of a host's last enrolment."""

    group: str | None = None
    blocked: bool = False
    node_id: str | None = None
    """The ID that was verified, if any."""
    withdrawals_before: int = 0
    """How many of the run's withdrawals came before that verification. The role has checked the node against those."""
    pin: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """The connection variables that enforce the pin."""
    results: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """The variables that the role sets for the play."""

    def after(self, result: Mapping[str, Any], withdrawals_before: int = 0) -> HostState:
        """Return the state after the role's task has given this result. Only an identity in it unblocks the host."""
        if result.get("skipped"):
            return dataclasses.replace(self, results={**self.results, "node_enroll_delivery": result})
        identity, pin = result.get("node"), self.pin
        results = {"node_enroll_node": identity}
        if "ssh_args" in result:
            pin = {"ansible_ssh_args": result["ssh_args"], "ansible_ssh_host_key_checking": True}
        if "delivery" in result:
            results["node_enroll_delivery"] = result["delivery"]
        refused = not identity or result.get("failed")
        if refused:
            results["node_enroll_refusal"] = {"reason": result.get("reason", "error"), "msg": result.get("msg", "")}
        if not identity:
            return HostState(REFUSED, blocked=True, pin=pin, results=results)
        group = REFUSED if refused else ENROLLED
        return HostState(group, node_id=identity["id"], withdrawals_before=withdrawals_before, pin=pin, results=results)


class _PendingTask(NamedTuple):
    """Describes an enrolment that is queued or running."""

    task: Any
    withdrawals_before: int


class Gate:
    """Keeps the state of each host of one inventory. Its public methods are those of `monkeypatches.Observer`."""

    def __init__(self, inventory: Any) -> None:
        self._inventory = inventory
        self._states: dict[str, HostState] = {}
        self._enrolling: dict[str, _PendingTask] = {}
        self._withdrawals = Log()
        self._evaluating = ReentrancyGuard()

    def queued(self, host: str, task: Any) -> None:
        """Block a host as soon as its enrolment is queued."""
        if _is_enrolment(task):
            self._enrolling[host] = _PendingTask(task, len(self._withdrawals.entries))
            self._set(host, self._states.get(host, HostState()))

    def registered(self, host: str, variables: Mapping[str, Any]) -> None:
        """Take the result of an enrolment. A host can return a fact of the same name, so that unblocks nothing."""
        result = variables.get(REGISTER)
        if not isinstance(result, Mapping):
            return
        if enrolment := self._enrolling.get(host):
            self._set(host, self._states[host].after(result, enrolment.withdrawals_before))
            del self._enrolling[host]
            count_role_run(enrolment.task, host, counts=not result.get("tags_skipped_delivery"))
        elif host not in self._states and result.get("failed"):
            # The strategy queued the task without telling us, and the task has failed for that reason.
            self._set(host, HostState().after({"failed": True, "msg": result.get("msg", "")}))

    def refreshed(self) -> None:
        """Put the hosts back into our groups, which `meta: refresh_inventory` has dropped."""
        for host, state in self._states.items():
            self._set(host, state)

    def polled(self) -> None:
        """Notice the withdrawals that workers have logged, and move those nodes to the group of the refused."""
        if self._withdrawals.read_new():
            for host, state in self._states.items():
                if state.node_id and self._is_withdrawn(host, {}):
                    self._set(host, dataclasses.replace(state, group=REFUSED))

    def overruling(self, host: str, task: Any, found: Mapping[str, Any]) -> Mapping[str, Any]:
        """Return the variables that outrank all others of a host. `found` are those others."""
        state = self._states.get(host, _NEVER_ENROLLED)
        variables = {**state.results, **state.pin}
        if self._may_connect(host, task):
            return variables
        if state.blocked or host in self._enrolling:
            return variables | NOT_VERIFIED
        if self._withdrawals.entries and self._is_withdrawn(host, found):
            return variables | WITHDRAWN
        return variables

    def _may_connect(self, host: str, task: Any) -> bool:
        """Tell whether an enrolment may reach a host: its own, or a jump host that is being enrolled beside it."""
        if running := current_task():
            return _is_enrolment(running) and host in self._enrolling
        return _is_enrolment(task)

    def _is_withdrawn(self, host: str, variables: Mapping[str, Any]) -> bool:
        """Tell whether this run has withdrawn the host. Its variables count only if the role has not verified it."""
        state = self._states.get(host, _NEVER_ENROLLED)
        if state.node_id:
            later = self._withdrawals.entries[state.withdrawals_before :]
            return any(withdrawal.node_id == state.node_id for withdrawal in later)
        ids = {name: text for name in ID_VARIABLES if (text := self._id_in(variables, name))}
        return any(withdrawal.covers(host, ids) for withdrawal in self._withdrawals.entries)

    def _id_in(self, variables: Mapping[str, Any], name: str) -> str | None:
        """Return the ID in a variable, or None if that is unset, may be a fact or cannot be evaluated."""
        value = variables.get(name)
        if value is None or might_be_fact(variables, name):
            return None
        # A template that reads `hostvars` makes Ansible ask the gate again.
        if "{" in str(value) and not self._evaluating:
            # A broken template must fail only the tasks that use it. Older cores pass on whatever a filter raises.
            with self._evaluating.during(), contextlib.suppress(Exception):
                value = read_variable(Templar(loader=self._inventory._loader), dict(variables), name)
        return None if value is None or "{" in str(value) else str(value).strip()

    def _set(self, host: str, state: HostState) -> None:
        self._states[host] = state
        regroup(self._inventory, host, {group: group == state.group for group in (ENROLLED, REFUSED)})


_NEVER_ENROLLED = HostState()
gate_of = functools.cache(Gate)


def install() -> None:
    """Put the gate in place. An action calls this when it is imported, which Ansible does in its main process."""
    install_wrappers(gate_of)


def _is_enrolment(task: Any) -> bool:
    return task is not None and task.action == ACTION
