# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The task on whose behalf a lookup runs, which Ansible offers only privately."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ansible import context
from ansible._internal._task import TaskContext
from ansible.module_utils.parsing.convert_bool import boolean


def current_task() -> Any:
    """Return the running task, or None in Ansible's main process."""
    running = TaskContext.current(optional=True)
    return running.task if running else None


def variable_manager(variables: Mapping[str, Any]) -> Any:
    """Return Ansible's variable manager, or None where neither a task nor `hostvars` leads to it."""
    if task := current_task():
        # A task that Ansible adds itself, such as the gathering of facts, has none of its own.
        return task.get_play().get_variable_manager()
    return getattr(variables.get("hostvars"), "_variable_manager", None)


def in_check_mode(templar: Any) -> bool:
    """Unlike the variable `ansible_check_mode`, this heeds the `check_mode` keyword."""
    task = current_task()
    return bool(boolean(templar.template(task.check_mode)) if task else context.CLIARGS.get("check"))
