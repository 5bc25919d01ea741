# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The base of the collection's actions, which do their work on the controller."""

from __future__ import annotations

import abc
from types import ModuleType
from typing import Any, ClassVar

from ansible.errors import AnsibleError
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible.module_utils.common.yaml import yaml_load
from ansible.plugins.action import ActionBase
from ansible.plugins.loader import fragment_loader
from ansible.utils.plugin_docs import add_fragments
from ansible.utils.vars import transform_to_native_types

from .._errors import GatehouseError
from .facts import may_be_template
from .mappings import refuse_facts_in_mappings
from .provenance import Provenance, refusal_in
from .spelling import spellings, suggestion

SPEC_KEYS = ("type", "elements", "required", "default", "choices", "aliases")


def documented_options(documentation: str | dict[str, Any]) -> dict[str, Any]:
    """Return the options of a DOCUMENTATION string, with those of its fragments."""
    parsed = yaml_load(documentation) if isinstance(documentation, str) else documentation
    add_fragments(parsed, __file__, fragment_loader=fragment_loader)
    options: dict[str, Any] = transform_to_native_types(parsed.get("options", {}))
    return options


def _argument_spec(options: dict[str, Any]) -> dict[str, Any]:
    return {
        name: {key: option[key] for key in SPEC_KEYS if key in option}
        | ({"options": _argument_spec(option["suboptions"])} if "suboptions" in option else {})
        for name, option in options.items()
    }


class ControllerAction(ActionBase):
    """Validates a task's arguments against the documentation in `module`, and reports our errors as its result."""

    module: ModuleType
    options: ClassVar[dict[str, Any]]

    def __init_subclass__(cls) -> None:
        # Ansible imports an action in its main process, so every worker inherits what is parsed here.
        if "module" in vars(cls):
            cls.options = documented_options(cls.module.DOCUMENTATION)

    @classmethod
    def is_setting(cls, argument: str) -> bool:
        """Whether a host must not choose the argument's value."""
        return False

    @classmethod
    def finalize_task_arg(cls, name: str, value: Any, templar: Any, context: Any) -> Any:
        variables = templar.available_variables
        if may_be_template(value) and cls.is_setting(name):
            templar.available_variables = Provenance(variables).without_facts()
        try:
            return templar.template(value)
        except AnsibleError as error:
            if refusal := refusal_in(error):
                raise AnsibleError(refusal) from None
            raise
        finally:
            templar.available_variables = variables

    @abc.abstractmethod
    def perform(self, args: dict[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]: ...

    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        try:
            refuse_facts_in_mappings(self, task_vars or {})
            return {"changed": False, **self.perform(self._arguments(), task_vars or {})}
        except GatehouseError as error:
            return {"changed": False, "failed": True, "msg": str(error), **error.fields}

    def _arguments(self) -> dict[str, Any]:
        given = transform_to_native_types(self._task.args, redact=False)
        known = spellings(self.options)
        if unknown := sorted(given.keys() - known):
            raise GatehouseError(f"{self._task.action} has no option '{unknown[0]}'.{suggestion(unknown[0], known)}")
        # An option that is given as null is not given.
        given = {name: value for name, value in given.items() if value is not None}
        outcome = ArgumentSpecValidator(_argument_spec(self.options)).validate(given)
        if outcome.error_messages:
            raise GatehouseError(f"{self._task.action}: {outcome.error_messages[0]}")
        return {name: outcome.validated_parameters.get(name) for name in self.options}
