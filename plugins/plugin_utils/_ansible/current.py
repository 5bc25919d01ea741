# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The task on whose behalf a lookup runs, which Ansible offers only privately."""

from __future__ import annotations

from typing import Any

from ansible import context
from ansible._internal._task import TaskContext
from ansible.module_utils.parsing.convert_bool import boolean


def current_task() -> Any:
    """Return the running task, or None in Ansible's main process."""
    running = TaskContext.current(optional=True)
    return running.task if running else None


def in_check_mode(templar: Any) -> bool:
    """Unlike the variable `ansible_check_mode`, this heeds the `check_mode` keyword."""
    task = current_task()
    return bool(boolean(templar.template(task.check_mode)) if task else context.CLIARGS.get("check"))
