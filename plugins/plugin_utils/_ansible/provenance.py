# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Tells a host's facts from the variables of the play's author, by asking Ansible what it would hold without facts."""

from __future__ import annotations

import copy
import functools
import re
from collections.abc import Mapping
from typing import Any

from ansible.errors import AnsibleError, AnsibleUndefinedVariable, AnsibleValueOmittedError
from ansible.template import trust_as_template
from ansible.vars.hostvars import HostVars

from .._errors import GatehouseError
from .current import current_task, variable_manager
from .facts import is_listed, might_be_fact
from .loops import sources_of_items

ADVICE = (
    "A host must not choose this setting. Set it in the inventory, in the play or with set_fact; "
    "if no task of yours returns such a fact, distrust the host."
)
IS_A_FACT = "is a fact that the host returned"
IN_THE_LOOP = ", and the task's loop reads it"


def _refusal(name: str, remark: str = "") -> str:
    """Return a template that fails. Were it merely undefined, `default` would quietly choose another value."""
    shown = name if name.isidentifier() else "it"
    return trust_as_template(f'{{{{ undef() | mandatory("{shown} {IS_A_FACT}{remark}") }}}}')


def refusal_in(error: AnsibleError) -> str:
    """Return the message of a refusal that caused a template's error, without Jinja's wrapping, or nothing."""
    fact = re.search(rf"\w+ {IS_A_FACT}({IN_THE_LOOP})?", str(error))
    return f"{fact[0]}. {ADVICE}" if fact else ""


class _FactCache:
    """Stands in for Ansible's. It has no facts, or with a `real` cache a refusal in the place of each."""

    def __init__(self, real: Any = None) -> None:
        self._real = real

    def get(self, host: str) -> dict[str, Any]:
        return {name: _refusal(name) for name in self._real.get(host)} if self._real else {}


class Provenance:
    def __init__(self, variables: Mapping[str, Any]) -> None:
        self._variables = variables
        self._task = current_task()
        self._manager = variable_manager(variables)
        # The task names its loop variable. The variable `ansible_loop_var` could itself be a fact.
        loops = self._task and (self._task.loop or self._task.loop_with)
        self._loop_variable = self._task.loop_control.loop_var if loops else ""

    def _manager_with(self, facts: _FactCache) -> Any:
        manager = copy.copy(self._manager)
        manager._fact_cache = facts
        HostVars(manager._inventory, manager, manager._loader)  # It makes itself the manager's `hostvars`.
        return manager

    @functools.cached_property
    def authored(self) -> Mapping[str, Any]:
        host = self._manager and self._manager._inventory.get_host(self._variables.get("inventory_hostname"))
        if not host:
            return {}
        # Variables that are read through `hostvars` have neither that name nor those of the play and task.
        task = self._task if "hostvars" in self._variables else None
        found = dict(self._manager_with(_FactCache()).get_vars(play=task and task.get_play(), host=host, task=task))
        found.pop("ansible_local", None)  # Ansible defines this fact even where there is none.
        return found

    def is_fact(self, name: str) -> bool:
        if name == self._loop_variable or not might_be_fact(self._variables, name):
            return False
        value = self._variables[name]
        return name not in self.authored or not (self.authored[name] is value or self.authored[name] == value)

    def facts(self) -> list[str]:
        """Return the variables that are facts. One that is neither listed nor the author's was added by Ansible."""
        listed = self._variables.get("ansible_facts") or {}
        own = ("ansible_facts", "hostvars", "vars", self._task and self._task.register)
        return [
            name
            for name in self._variables
            if name not in own
            and self.is_fact(name)
            and (name in self.authored or is_listed(listed, name) or is_listed(listed.get("ansible_facts"), name))
        ]

    def without_facts(self) -> dict[str, Any]:
        """Return the variables, in which any host's fact is an error to read."""
        facts = self.facts()
        variables = {**self._variables, **{name: _refusal(name) for name in facts}, **self._refused_items(facts)}
        variables["ansible_facts"] = {name: _refusal(name) for name in self._variables.get("ansible_facts") or ()}
        if "hostvars" in variables and self._manager:
            variables["hostvars"] = self._manager_with(_FactCache(self._manager._fact_cache))._hostvars
        if variables.pop("vars", None) is not None:
            variables["vars"] = dict(variables)
        return variables

    def _refused_items(self, facts: list[str]) -> dict[str, Any]:
        """Return the loop's variables with a refusal in the place of whatever a fact may have gone into."""
        if self._loop_variable not in self._variables or not self._variables.get("ansible_facts"):
            return {}

        def refusal(names: set[str]) -> str:
            read = names & {*facts, "ansible_facts"}
            return _refusal(min(read), IN_THE_LOOP) if read else ""

        sources, item = sources_of_items(self._task, self._variables), self._variables[self._loop_variable]
        if whole := refusal(sources.of_all):
            return {self._loop_variable: whole, "ansible_loop": whole}
        parts = {key: part for key, names in sources.by_key.items() if (part := refusal(names))}
        return {self._loop_variable: {**item, **parts}, "ansible_loop": min(parts.values())} if parts else {}


def evaluate(templar: Any, variables: Mapping[str, Any], name: str) -> Any:
    provenance = Provenance(variables)
    host = variables.get("inventory_hostname")
    if provenance.is_fact(name):
        raise GatehouseError(f"The variable {name} comes from a fact that the host {host} returned. {ADVICE}")
    try:
        return templar.copy_with_new_env(available_variables=provenance.without_facts()).template(variables[name])
    except AnsibleValueOmittedError:
        return None
    except AnsibleUndefinedVariable as error:
        cause = f"{error.message.rstrip('.')}. Define it, or correct the name."
    except AnsibleError as error:
        if not (cause := refusal_in(error)):
            raise
    raise GatehouseError(f"The variable {name} cannot be evaluated for {host}: {cause}")


def refuse_influence(value: Any, variables: Mapping[str, Any], setting: str) -> None:
    """Judge a value that arrived already templated, so that nobody can tell which variables went into it."""
    provenance = Provenance(variables)
    host = variables.get("inventory_hostname")
    for name in provenance.facts():
        if name in provenance.authored:
            raise GatehouseError(
                f"{setting} may come from {name}, a variable of yours that the host {host} has displaced with a fact. "
                "Rename that variable, or set the setting's own variable; if no task of yours returns such a fact, "
                "distrust the host."
            )
        if isinstance(value, str) and value and value == variables[name]:
            raise GatehouseError(f"{setting} comes from {name}, a fact that the host {host} returned. {ADVICE}")
