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
from ansible.utils.vars import transform_to_native_types
from ansible.vars.hostvars import HostVars

from .._errors import GatehouseError
from .current import current_task
from .facts import might_be_fact

ADVICE = (
    "A host must not choose this setting. Set it in the inventory, in the play or with set_fact; "
    "if no task of yours returns such a fact, distrust the host."
)
FACT = trust_as_template("{{ undef('it is a fact that the host returned') }}")
# If a fact could make one of the author's variables undefined, `default` would let the host choose the fallback.
DISPLACED = "is displaced by a fact that the host returned"


class _NoFacts:
    def get(self, _host: str) -> dict[str, Any]:
        return {}


class Provenance:
    def __init__(self, variables: Mapping[str, Any]) -> None:
        self._variables = variables
        self._task = current_task()

    @functools.cached_property
    def _manager(self) -> Any:
        """A variable manager that knows no facts, if there is one to be had."""
        manager = getattr(self._variables.get("hostvars"), "_variable_manager", None)
        manager = copy.copy(manager or (self._task and self._task.get_variable_manager()))
        if manager:
            manager._fact_cache = _NoFacts()
            HostVars(manager._inventory, manager, manager._loader)  # It makes itself the manager's `hostvars`.
        return manager

    @functools.cached_property
    def authored(self) -> Mapping[str, Any]:
        host = self._manager and self._manager._inventory.get_host(self._variables.get("inventory_hostname"))
        if not host:
            return {}
        # Variables that are read through `hostvars` have neither that name nor those of the play and task.
        task = self._task if "hostvars" in self._variables else None
        found: Mapping[str, Any] = self._manager.get_vars(play=task and task.get_play(), host=host, task=task)
        return found

    def is_fact(self, name: str) -> bool:
        # The task names its loop variable. The variable `ansible_loop_var` could itself be a fact.
        loops = self._task and (self._task.loop or self._task.loop_with)
        if (loops and name == self._task.loop_control.loop_var) or not might_be_fact(self._variables, name):
            return False
        value = self._variables[name]
        return name not in self.authored or not (self.authored[name] is value or self.authored[name] == value)

    def facts(self) -> list[str]:
        return [name for name in self._variables if name not in ("hostvars", "vars") and self.is_fact(name)]

    def without_facts(self) -> dict[str, Any]:
        """Return the variables, in which a fact is undefined, or an error to read if it displaced a variable."""
        facts = {name: _refusal(name) if name in self.authored else FACT for name in self.facts()}
        variables = {**self._variables, **facts, "ansible_facts": {}}
        if "hostvars" in variables:
            variables["hostvars"] = self._manager._hostvars if self._manager else {}
        variables.pop("vars", None)
        return variables


def _refusal(name: str) -> str:
    shown = name if name.isidentifier() else "a variable"
    return trust_as_template(f"{{{{ undef() | mandatory('{shown} {DISPLACED}') }}}}")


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
        raise GatehouseError(
            f"The variable {name} cannot be evaluated for {host}: {error.message.rstrip('.')}. Define what it refers "
            "to in the inventory, in the play or with set_fact: facts that a host returned do not count here."
        ) from None
    except AnsibleError as error:
        if displaced := re.search(rf"\w+ {DISPLACED}", str(error)):
            raise GatehouseError(
                f"The variable {name} cannot be evaluated for {host}: {displaced[0]}. {ADVICE}"
            ) from None
        raise


def refuse_fact_in(value: Any, variables: Mapping[str, Any], setting: str) -> None:
    """Refuse a value that arrived already templated, if it is a fact, or holds one that displaced a variable."""
    provenance = Provenance(variables)
    texts = _texts(transform_to_native_types(value, redact=False))
    for name in provenance.facts():
        for fact in _texts(transform_to_native_types(variables[name])):
            if any(fact == text or (name in provenance.authored and fact in text) for text in texts):
                host = variables.get("inventory_hostname")
                raise GatehouseError(f"{setting} comes from {name}, a fact that the host {host} returned. {ADVICE}")


def _texts(value: Any) -> list[str]:
    if isinstance(value, (dict, list)):
        return [text for item in (value.values() if isinstance(value, dict) else value) for text in _texts(item)]
    return [str(value)] if value else []
