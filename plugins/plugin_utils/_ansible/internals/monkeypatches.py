# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Lets an observer follow tasks and override variables in Ansible's main process, by wrapping four of its methods.

No task can unset a variable, take a host out of a group, or outrank `-e`. Even `set_fact` fails under an undefined
`environment`. A callback could do more, but only if the user enables it. Ansible does import an action in its main
process before it queues the task, so an action can install these wrappers. Workers inherit a copy of the observer.

A new core or a strategy may go round a wrapper, and that must not pass unnoticed. An action that needs them calls
`require_wrappers` before it does anything. And before each later task, the main process checks that the wrappers have
had their effect, and stops the run if not.
"""

from __future__ import annotations

import functools
import inspect
import os
from collections.abc import Callable, Mapping
from typing import Any, Protocol

from ansible.errors import AnsibleError
from ansible.inventory.manager import InventoryManager
from ansible.plugins.strategy import StrategyBase
from ansible.vars.manager import VariableManager

from ..._util.errors import GatehouseError
from .variables import inventory_of, variable_manager
from .versions import private, set_private, unsupported

# The wrapper of `get_vars` adds this to each task's variables. The value is random, so that no fact can imitate it.
_MARK, _MARK_VALUE = "_gatehouse_wrapped", os.urandom(8).hex()

_wrappers: list[Callable[..., Any]] = []
# For each inventory, the groups that `regroup` has filled.
_groups: dict[Any, dict[str, Any]] = {}
# This is true while the wrapper of `_queue_task` runs, and so in every worker that was forked from within it.
_is_queuing = False


class Observer(Protocol):
    """Is told what happens to the hosts of one inventory, and may override their variables."""

    def queued(self, host: str, task: Any) -> None:
        """Note that a worker is about to be forked for the task."""

    def registered(self, host: str, variables: Mapping[str, Any]) -> None:
        """Note that a task has set variables. Ansible registers a result however its task has ended."""

    def refreshed(self) -> None:
        """Note that the inventory has been read anew, which has lost what `regroup` did to it."""

    def polled(self) -> None:
        """Catch up with what workers have done. Ansible is about to collect variables, which include the groups."""

    def overruling(self, host: str, task: Any, found: Mapping[str, Any]) -> Mapping[str, Any]:
        """Return the variables that outrank those `found` for the host. `task` is None for `hostvars`."""


def install_wrappers(observer_of: Callable[[Any], Observer]) -> None:
    """Install the wrappers. From now on, they consult the observer that `observer_of` returns for a run's inventory.

    Only the first call counts, so each action that needs the wrappers can make it.
    """
    if _wrappers:
        return

    @_wraps(StrategyBase, "_queue_task")
    def queue(original: Any, strategy: Any, host: Any, task: Any, task_vars: Any, *args: Any, **kwargs: Any) -> None:
        global _is_queuing
        inventory = inventory_of(strategy)
        _check_effects(inventory, task_vars)
        observer_of(inventory).queued(host.name, task)
        _is_queuing = True
        try:
            original(strategy, host, task, task_vars, *args, **kwargs)
        finally:
            _is_queuing = False

    @_wraps(VariableManager, "set_nonpersistent_facts")
    def register(original: Any, manager: Any, host: str, facts: Mapping[str, Any]) -> None:
        original(manager, host, facts)
        observer_of(inventory_of(manager)).registered(host, facts)

    @_wraps(InventoryManager, "refresh_inventory")
    def refresh(original: Any, inventory: Any) -> None:
        original(inventory)
        observer_of(inventory).refreshed()

    @_wraps(VariableManager, "get_vars")
    def variables(
        original: Any, manager: Any, play: Any = None, host: Any = None, task: Any = None, **rest: Any
    ) -> Any:
        observer = observer_of(inventory_of(manager))
        observer.polled()
        found = original(manager, play, host, task, **rest)
        if host and (strongest := observer.overruling(host.name, task, found)):
            found.update(strongest)
            if (play or task) and "vars" in found:
                found["vars"].update(strongest)
        if task:
            found[_MARK] = _MARK_VALUE
        return found


def require_wrappers(task_vars: Mapping[str, Any]) -> None:
    """In a worker, raise GatehouseError unless all four wrappers are in use."""
    if not _is_queuing:
        raise GatehouseError(
            "This play's strategy queues tasks in a way of its own, so node_enroll can neither pin a host nor block "
            "it. Use linear or free, or a strategy that builds on one of them. If you already do, upgrade "
            "gatehouse.core: this version of ansible-core is too new for it."
        )
    manager = variable_manager(task_vars)
    methods = {"get_vars": manager, "set_nonpersistent_facts": manager, "refresh_inventory": inventory_of(manager)}
    for name, owner in methods.items():
        method: Any = getattr(type(owner), name, None)
        # Another plugin may have wrapped our wrapper.
        if inspect.unwrap(method, stop=_wrappers.__contains__) not in _wrappers:
            raise _bypassed(name)


def regroup(inventory: Any, name: str, memberships: Mapping[str, bool]) -> None:
    """Put a host into some groups and take it out of others. All of them exist afterwards."""
    purpose = "put a host into a group"
    data, host = private(inventory, "_inventory", purpose), inventory.get_host(name)
    for group_name, is_member in memberships.items():
        if group_name not in data.groups:
            data.add_child("all", data.add_group(group_name))
        group = _groups.setdefault(inventory, {})[group_name] = data.groups[group_name]
        if host and is_member:
            group.add_host(host)
        elif host:
            group.remove_host(host)
    set_private(data, "_groups_dict_cache", {}, purpose)
    inventory.clear_caches()


def _check_effects(inventory: Any, task_vars: Mapping[str, Any]) -> None:
    """Raise if Ansible has collected a task's variables, or replaced our groups, without passing through a wrapper.

    A result that is registered unseen needs no check here: the observer goes on waiting for it.
    """
    # Ansible may collect the first task's variables before it imports the action that installs the wrappers.
    if inventory not in _groups:
        return
    if task_vars.get(_MARK) != _MARK_VALUE:
        raise _bypassed("get_vars")
    if any(inventory.groups.get(name) is not group for name, group in _groups[inventory].items()):
        raise _bypassed("refresh_inventory")


def _bypassed(method: str) -> GatehouseError:
    return unsupported(f"goes round node_enroll's wrapper of {method}, so a refused host could not be blocked")


def _wraps(owner: type, name: str) -> Callable[[Callable[..., Any]], None]:
    """Return a decorator that puts a function in a method's place. The function gets the original method first."""

    def install(function: Callable[..., Any]) -> None:
        if not (original := getattr(owner, name, None)):
            return  # `require_wrappers` reports it.

        @functools.wraps(original)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            try:
                return function(original, *args, **kwargs)
            except GatehouseError as error:
                raise AnsibleError(str(error)) from None

        setattr(owner, name, wrapper)
        _wrappers.append(wrapper)

    return install
