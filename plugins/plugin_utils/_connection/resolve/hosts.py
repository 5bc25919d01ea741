# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The inventory's hosts as the running task sees them, reached through Ansible's private task context."""

from __future__ import annotations

import contextlib
import copy
import functools
import multiprocessing
from collections.abc import Collection, Iterator
from typing import Any

from ansible.utils.sentinel import Sentinel  # type: ignore[attr-defined]

from ..._ansible.core import clone, current_task, evaluate
from ..._ansible.facts import read_variable
from ..._ansible.task import variable_manager
from ..._errors import GatehouseError
from ..hops import Via
from ..setting import UNSET, Setting
from . import origins
from .plugins import PLAYBOOK_KEYWORDS, plain
from .settings import HostSettings

_PROMPTED = {
    "password": "command line --ask-pass or --connection-password-file",
    "become_pass": "command line --ask-become-pass or --become-password-file",
}
# Ansible lists these anew for each host, which takes as long as the inventory is large. The caller's are the same.
_PLAY_HOSTS = ("ansible_play_hosts_all", "ansible_play_hosts", "ansible_play_batch", "play_hosts")

# A task that sets this variable has its `vars` only to get started, and they describe no host.
_SHIELD = "_connection_spec_shield"

_evaluating: list[tuple[str, str]] = []


class Hosts:
    """`variables` are the caller's. A survey collects `faults` where anything else would stop at the first.

    No variable named in `guarded` may be, or read, a fact that a host returned.
    """

    def __init__(
        self, templar: Any, variables: dict[str, Any], *, surveying: bool = False, guarded: Collection[str] = ()
    ) -> None:
        self.surveying = surveying
        self.faults: list[str] = []
        self._guarded = guarded
        self._variables = variables
        self._templar = templar
        self._command_line: dict[str, Setting] = {}
        self._hops: dict[str, dict[str, Any]] = {}

        # There is no task where the main process templates, as for a task's name or `meta: reset_connection`.
        self._task = current_task()
        if not (manager := variable_manager(variables)):
            raise GatehouseError("The inventory is out of reach here. Use this lookup in a task, or in a variable.")
        self._manager = _parsing_once(manager)
        self.keywords = _keywords(self._task) if self._task else {}

    def __contains__(self, name: str) -> bool:
        return self._manager._inventory.get_host(name) is not None

    def unguarded(self) -> Hosts:
        hosts = copy.copy(self)
        hosts._guarded = ()
        return hosts

    def is_extra_variable(self, name: str) -> bool:
        return name in self._manager.extra_vars

    def current_name(self) -> str:
        if "inventory_hostname" not in self._variables:
            raise GatehouseError("There is no current host here. Name the hosts.")
        return str(self._variables["inventory_hostname"])

    def named(self, terms: list[Any]) -> list[str]:
        """Return the host names in a lookup's terms, or with no terms the current host's."""
        if not terms:
            return [self.current_name()]
        return [str(name) for term in terms for name in (term if isinstance(term, (list, tuple)) else [term])]

    def target(self, name: str) -> HostSettings:
        """Return a host as this task would reach it, if it ran there and were not delegated."""
        host = self._manager._inventory.get_host(name)
        if host is None:
            raise GatehouseError(
                f"There is no host {name!r} in the inventory. Give a host's inventory name, not a group or a pattern."
            )
        task = self._task
        if task and _SHIELD in task.vars:
            task = copy.copy(task)
            task.vars = {}
        play = task.get_play() if task else None
        variables = self._manager.get_vars(play=play, host=host, task=task, _hosts=[name], _hosts_all=[name])
        loop = [self._variables.get(pointer) for pointer in ("ansible_loop_var", "ansible_index_var")]
        variables.update((key, self._variables[key]) for key in (*_PLAY_HOSTS, *loop) if key in self._variables)
        return HostSettings(self, name, variables, self.keywords)

    def hop(self, via: Via, source: tuple[str, ...]) -> HostSettings:
        """Return a hop, which takes its own variables, and becomes another user only if `via` says so."""
        if via.host not in self._hops:
            self._hops[via.host] = self._manager.get_vars(host=self._manager._inventory.get_host(via.host))
        fixed = {"become": Setting(bool(via.become_user), source)}
        if via.become_user:
            fixed["become_user"] = Setting(via.become_user, source)
        if via.become_method:
            fixed["become_method"] = Setting(via.become_method, source)
        return HostSettings(self, via.host, self._hops[via.host], {}, fixed)

    def caller(self) -> HostSettings:
        """Return the host whose variable is being templated. Under `delegate_to`, `inventory_hostname` misleads."""
        # `vars` is a copy from before Ansible puts the original host's name into the delegate's variables.
        name = self._variables.get("vars", {}).get("inventory_hostname") or self.current_name()
        return HostSettings(self, str(name), self._variables, self.keywords)

    def are_reached_by_mitogen(self) -> bool:
        return bool(self._task) and "mitogen" in str(self._task.get_play().strategy)

    def note_fault(self, message: str) -> None:
        """Keep each cause once: a broken chain also breaks the variable that holds ssh_jump_args."""
        if not any(fault in message for fault in self.faults):
            self.faults = [*(fault for fault in self.faults if message not in fault), message]

    @contextlib.contextmanager
    def noting_faults(self) -> Iterator[None]:
        try:
            yield
        except GatehouseError as error:
            if not self.surveying:
                raise
            self.note_fault(str(error))

    def command_line(self, name: str) -> Setting:
        if name not in self._command_line:
            self._command_line[name] = _prompted(name) if name in _PROMPTED else origins.command_line(name)
        return self._command_line[name]

    def evaluate(self, host: HostSettings, name: str, raw: Any) -> Any:
        """Template a value with the host's variables. What is omitted is None."""
        guarded = name in self._guarded
        if not guarded and (raw is None or isinstance(raw, int) or (isinstance(raw, str) and "{" not in raw)):
            return plain(raw)
        key = (host.name, name)
        if _evaluating.count(key) > 1:  # ssh_jump_args reads the variable that holds it once more.
            raise GatehouseError(
                f"{name} of host {host.name!r} is defined in terms of its own connection. Set it directly."
            )
        # A delegate's variables hold the original host's name, but its route and its facts are its own.
        variables = {**host.variables, "inventory_hostname": host.name} if name == "mitogen_via" else host.variables
        _evaluating.append(key)
        try:
            return read_variable(self._templar, variables, name) if guarded else evaluate(self._templar, raw, variables)
        finally:
            _evaluating.remove(key)


def _parsing_once(manager: Any) -> Any:
    """Return a variable manager that does not parse the play's `vars_files` again for each host."""
    load = functools.cache(manager._loader.load_from_file)
    manager = clone(manager)
    manager._loader = copy.copy(manager._loader)
    manager._loader.load_from_file = load
    return manager


def _keywords(task: Any) -> dict[str, Any]:
    """Return the keywords as the playbook wrote them. The task's own attributes are already templated for its host."""
    written = task.get_ds() or {}
    found = {}
    for name in ("connection", "become", "become_method", *PLAYBOOK_KEYWORDS):
        value = written.get(name) if name in written else task._get_parent_attribute(name, omit=True)
        if value is not None and value is not Sentinel:
            found[name] = value
    return found


def _prompted(name: str) -> Setting:
    """Only the worker still has the play context from before a host's variables were written into it."""
    value = getattr(getattr(multiprocessing.current_process(), "_play_context", None), name, None)
    return Setting(str(value), (_PROMPTED[name],)) if value else UNSET
