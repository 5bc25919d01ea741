# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""A host as enrolment sees it: its variables without its facts, and its route."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ansible import constants as C
from ansible.plugins.action import ActionBase

from .._ansible.fact_guard.guard import read_variable
from .._ansible.options import Options
from .._ansible.remote import Remote
from .._connection.own import OwnConnection, own_connection


class Node(Remote):
    """`variables` are the host's own, also under delegation."""

    def __init__(self, action: ActionBase, task_vars: dict[str, Any]) -> None:
        super().__init__(action, task_vars)
        self.delegate = action._task.delegate_to
        self.name = str(self.delegate or task_vars["inventory_hostname"])
        self.variables = task_vars
        if self.delegate:
            self.variables = {**task_vars["ansible_delegated_vars"][self.delegate], "inventory_hostname": self.name}

    def variable(self, name: str) -> Any:
        """Return one of the host's variables, which is not and does not read a fact that it returned."""
        return read_variable(self._action._templar, self.variables, name)

    def task_variable(self, name: str) -> Any:
        """Like `variable`, but of the task's own host, also under delegation."""
        return read_variable(self._action._templar, self._task_vars, name)

    def connection(self) -> OwnConnection:
        return own_connection(self._action, self._task_vars)

    def options_of(self, lookup: str) -> Options:
        return Options(lookup, self._action._templar, self.variables, {})

    def facts_were_gathered(self) -> bool:
        """Tell whether this run has gathered the host's facts. A lasting fact cache may have them from another."""
        if not self.variables.get("ansible_facts", {}).keys() & {"_ansible_facts_gathered", "module_setup"}:
            return False
        if C.config.get_config_value("CACHE_PLUGIN").rpartition(".")[2] == "memory":
            return True
        asked = self._action._task.get_play().gather_facts
        return bool(C.config.get_config_value("DEFAULT_GATHERING") != "explicit" if asked is None else asked)

    def task_environment(self, names: Iterable[str]) -> dict[str, str]:
        return dict(self._action.environment(self._task_vars, names))
