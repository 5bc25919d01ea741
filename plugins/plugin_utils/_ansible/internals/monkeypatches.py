# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Follows tasks from Ansible's main process, where the variables and the groups of hosts are kept.

No task can unset a variable, take a host out of a group, or outrank `-e`, and even `set_fact` fails under an undefined
`environment`. A callback could do more, but only if the user enables it. Ansible does import an action in its main
process before it queues the task, so an action can wrap the four methods here. Workers inherit a copy of the watcher.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any, Protocol

from ansible.inventory.manager import InventoryManager
from ansible.plugins.strategy import StrategyBase
from ansible.vars.manager import VariableManager


class Watcher(Protocol):
    def queued(self, host: str, task: Any) -> None:
        """A worker is about to be forked for the task."""

    def registered(self, host: str, variables: Mapping[str, Any]) -> None:
        """A task has set variables. Ansible registers a result however its task has ended."""

    def refreshed(self) -> None:
        """The inventory has been read anew."""

    def overruling(self, host: str, task: Any) -> Mapping[str, Any]:
        """Return the variables that outrank all others of the host. `task` is None for `hostvars`."""


def watch(watcher_of: Callable[[Any], Watcher]) -> None:
    """From now on, consult the watcher that belongs to a run's inventory."""

    @_wraps(StrategyBase, "_queue_task")
    def queue(original: Any, strategy: Any, host: Any, task: Any, *args: Any, **kwargs: Any) -> None:
        watcher_of(strategy._inventory).queued(host.name, task)
        original(strategy, host, task, *args, **kwargs)

    @_wraps(VariableManager, "set_nonpersistent_facts")
    def register(original: Any, manager: Any, host: str, facts: Mapping[str, Any]) -> None:
        original(manager, host, facts)
        watcher_of(manager._inventory).registered(host, facts)

    @_wraps(InventoryManager, "refresh_inventory")
    def refresh(original: Any, inventory: Any) -> None:
        original(inventory)
        watcher_of(inventory).refreshed()

    @_wraps(VariableManager, "get_vars")
    def variables(
        original: Any, manager: Any, play: Any = None, host: Any = None, task: Any = None, **rest: Any
    ) -> Any:
        found = original(manager, play, host, task, **rest)
        if host and (strongest := watcher_of(manager._inventory).overruling(host.name, task)):
            found.update(strongest)
            if (play or task) and "vars" in found:
                found["vars"].update(strongest)
        return found


def _wraps(owner: type, name: str) -> Callable[[Callable[..., Any]], None]:
    def install(wrapper: Callable[..., Any]) -> None:
        original = getattr(owner, name)
        setattr(owner, name, functools.wraps(original)(lambda *args, **kwargs: wrapper(original, *args, **kwargs)))

    return install


def regroup(inventory: Any, name: str, memberships: Mapping[str, bool]) -> None:
    """Put a host into some groups and take it out of others. All of them exist afterwards."""
    data, host = inventory._inventory, inventory.get_host(name)
    for group, is_member in memberships.items():
        if group not in data.groups:
            data.add_child("all", data.add_group(group))
        if host:
            (data.groups[group].add_host if is_member else data.groups[group].remove_host)(host)
    data._groups_dict_cache = {}
    inventory.clear_caches()
