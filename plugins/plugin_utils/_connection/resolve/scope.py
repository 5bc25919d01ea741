# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Holds what all the hosts in one call of a plugin share: the inventory, the command line, and the templar."""

from __future__ import annotations

import functools
from collections.abc import Collection
from typing import Any

from ..._ansible.broker import run_directory
from ..._ansible.fact_guard.guard import read_variable
from ..._ansible.internals.task import prompted_password
from ..._ansible.internals.variables import inventory_of, variable_manager, with_cached_files
from ..._ansible.internals.versions import current_task, evaluate, native
from ..._ansible.reentrancy import ReentrancyGuard
from ..._util.errors import GatehouseError
from ..setting import UNSET, Setting
from . import origins

RUN_DIRECTORY = run_directory()
_PROMPTED = {
    "password": "command line --ask-pass or --connection-password-file",
    "become_pass": "command line --ask-become-pass or --become-password-file",
}

evaluating = ReentrancyGuard()
"""The variables that are being evaluated, each as its host's settings and its name."""


class Scope:
    """Evaluates the variables of any host, on behalf of a plugin whose own variables are `variables`.

    A variable named in `guarded` must not be a fact, or read one. With `traced`, sources name files and lines. With
    `surveying`, every problem is collected in `faults`, where otherwise the first would be raised.
    """

    def __init__(
        self,
        templar: Any,
        variables: dict[str, Any],
        *,
        traced: bool = False,
        surveying: bool = False,
        guarded: Collection[str] = (),
    ) -> None:
        self.traced, self.surveying = traced or surveying, surveying
        self.faults: list[str] = []
        self.warnings: list[str] = []
        self._templar, self._variables, self.guarded = templar, variables, guarded
        # There is no task where the main process templates, as for a task's name or `meta: reset_connection`.
        self.task = current_task()
        if not (manager := variable_manager(variables)):
            raise GatehouseError("The inventory is out of reach here. Use this lookup in a task, or in a variable.")
        self.manager = with_cached_files(manager)
        self.host = inventory_of(manager).get_host
        self.own_variables = functools.cache(lambda name: self.manager.get_vars(host=self.host(name)))

    def __contains__(self, name: str) -> bool:
        return self.host(name) is not None

    def note_fault(self, message: str) -> None:
        """Record a problem, unless another has the same cause. A broken chain also breaks ssh_jump_args, for one."""
        if not any(fault in message for fault in self.faults):
            self.faults = [*(fault for fault in self.faults if message not in fault), message]

    def evaluate(self, host: Any, name: str, raw: Any) -> Any:
        """Template the value of a variable or keyword with a host's variables. Return None if it is omitted."""
        guarded = name in self.guarded
        if not guarded and (raw is None or isinstance(raw, int) or (isinstance(raw, str) and "{" not in raw)):
            return native(raw)
        # One repetition is normal, since ssh_jump_args reads the variable that holds it. A second is a loop.
        if [(other.name, variable) for other, variable in evaluating].count((host.name, name)) > 1:
            raise GatehouseError(
                f"{name} of host {host.name!r} is defined in terms of its own connection. Set it directly."
            )
        # A delegate's variables hold the original host's name, but its route and its facts are its own.
        variables = {**host.variables, "inventory_hostname": host.name} if name == "mitogen_via" else host.variables
        with evaluating.during((host, name)):
            return read_variable(self._templar, variables, name) if guarded else evaluate(self._templar, raw, variables)


@functools.cache
def command_line(name: str) -> Setting:
    """Return a setting from the command line, which may be a password that Ansible prompted for."""
    if name not in _PROMPTED:
        return origins.command_line(name)
    value = prompted_password(name)
    return Setting(str(value), (_PROMPTED[name],)) if value else UNSET
