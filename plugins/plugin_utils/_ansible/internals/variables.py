# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Reads the private parts of Ansible's variable manager: the inventory, the fact cache, and a value's origin."""

from __future__ import annotations

import copy
import functools
import multiprocessing
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, NamedTuple

from ansible.vars.hostvars import HostVars

from .versions import TAGS_VALUES, current_task, private, set_private, task_context

_FOR_FACTS = "tell a host's facts from its variables"
_FOR_ORIGINS = "say where a value was set"


class Origin(NamedTuple):
    """Says where a value was written down, as far as Ansible remembers."""

    path: str | None = None
    line: int | None = None
    is_command_line: bool = False


def origin(value: object) -> Origin:
    """Return the origin of an untemplated value."""
    if not TAGS_VALUES:
        path, line = getattr(value, "ansible_pos", (None, None))[:2]
        return Origin(is_command_line=True) if path == "<string>" else Origin(path, line)
    tag = private("ansible._internal._datatag._tags", "Origin", _FOR_ORIGINS).get_tag(value)
    if not tag:
        return Origin()
    return Origin(tag.path, tag.line_num, str(tag.description).startswith("<CLI option"))


def loaded_files(manager: Any) -> dict[str, Any]:
    """Return the content of each YAML file that Ansible has read, by path."""
    return private(_loader(manager), "_FILE_CACHE", _FOR_ORIGINS)  # type: ignore[no-any-return]


def variable_manager(variables: Mapping[str, Any]) -> Any:
    """Return Ansible's variable manager, or None where neither a task nor `hostvars` leads to it."""
    if task := current_task():
        # A task that Ansible adds itself, such as the gathering of facts, has none of its own.
        return task.get_play().get_variable_manager()
    hostvars = variables.get("hostvars")
    return private(hostvars, "_variable_manager", "find the inventory") if isinstance(hostvars, HostVars) else None


def inventory_of(owner: Any) -> Any:
    """Return the inventory of a variable manager or a strategy."""
    return private(owner, "_inventory", "find the inventory")


def task_variables() -> Mapping[str, Any]:
    """Return the variables of the running task. Newer cores keep those of a loop's item apart from the worker's."""
    of_item = getattr(task_context(), "task_vars", None) if TAGS_VALUES else None
    return of_item or private(multiprocessing.current_process(), "_task_vars", "find a task's delegate")  # type: ignore[no-any-return]


def variables_for_task(manager: Any, host: Any, task: Any) -> dict[str, Any]:
    """Return a host's variables for a task, but with only that host in lists such as `ansible_play_hosts`.

    Ansible would build those lists anew for each host, which takes as long as the inventory is large.
    """
    play = task.get_play() if task else None
    try:
        found: dict[str, Any] = manager.get_vars(play, host, task, _hosts=[host.name], _hosts_all=[host.name])
    except TypeError:  # The two private arguments only save time.
        found = manager.get_vars(play, host, task)
    return found


def cached_facts(manager: Any, host: str) -> Mapping[str, Any]:
    """Return the facts that a host has returned, in this run or in one that the fact cache remembers."""
    try:
        return private(manager, "_fact_cache", _FOR_FACTS).get(host) or {}
    except KeyError:
        return {}


def has_gathered_facts(variables: Mapping[str, Any]) -> bool:
    """Tell whether a host's facts bear Ansible's mark of having been gathered."""
    return bool(variables.get("ansible_facts", {}).keys() & {"_ansible_facts_gathered", "module_setup"})


def with_only_these_facts(manager: Any, facts: Mapping[str, Any]) -> Any:
    """Return a copy of the variable manager in which every host has just these facts."""
    manager = _clone(manager)
    set_private(manager, "_fact_cache", SimpleNamespace(get=lambda *_host: facts), _FOR_FACTS)
    HostVars(inventory_of(manager), manager, _loader(manager))  # It makes itself the manager's `hostvars`.
    return manager


def with_cached_files(manager: Any) -> Any:
    """Return a copy of the variable manager that does not parse the play's `vars_files` again for each host."""
    loader = copy.copy(_loader(manager))
    loader.load_from_file = functools.cache(_loader(manager).load_from_file)
    manager = _clone(manager)
    manager._loader = loader
    return manager


def _loader(manager: Any) -> Any:
    return private(manager, "_loader", "read a host's variable files")


def _clone(manager: Any) -> Any:
    """Return a shallow copy. Before 2.19, `copy.copy` of a variable manager loses its loader."""
    twin = object.__new__(type(manager))
    vars(twin).update(vars(manager))
    return twin
