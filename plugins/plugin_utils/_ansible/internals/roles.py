# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What a task's role was given, and whether Ansible counts the role as run."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ansible.playbook.task import Task

from .versions import private, set_private


def role_parameters(task: Any) -> Mapping[str, Any]:
    """Return the parameters with which the play uses the task's role."""
    parameters: Mapping[str, Any] = _role_of(task).get_role_params()
    return parameters


def inherited_tags_select(task: Any, task_vars: Mapping[str, Any]) -> bool:
    """Tell whether `--tags` and `--skip-tags` would select a task that had no tags of its own."""
    play = task.get_play()
    untagged = Task(block=private(task, "_parent", "find a task's tags"), role=_role_of(task))
    return bool(untagged.evaluate_tags(play.only_tags, play.skip_tags, task_vars))


def count_role_run(task: Any, host: str, *, counts: bool) -> None:
    """Say whether the run of the task's role that is now ending counts.

    Ansible runs a role that several others depend on once for each host. It counts the role as run as soon as any of
    its tasks has run, even if only the tag `always` selected that task. A run that does not count leaves the role to
    the next one that depends on it.
    """
    purpose = "run a role again for another role's tags"
    loaded = task.get_play().role_cache[_role_of(task).get_role_path()]
    role = loaded[loaded.index(_role_of(task))]
    hosts = private(role, "_had_task_run", purpose)
    if not isinstance(hosts, _HostsThatRan):
        hosts = _HostsThatRan(hosts)
        set_private(role, "_had_task_run", hosts, purpose)
    if counts:
        hosts.uncounted.discard(host)
    else:
        hosts.uncounted.add(host)


class _HostsThatRan(dict[str, bool]):
    """Replaces a role's record of the hosts for which a task has run, and hides the hosts in `uncounted`."""

    def __init__(self, recorded: Mapping[str, bool]) -> None:
        super().__init__(recorded)
        self.uncounted: set[str] = set()

    def __contains__(self, host: object) -> bool:
        return host not in self.uncounted and super().__contains__(host)


def _role_of(task: Any) -> Any:
    return private(task, "_role", "find a task's role")
