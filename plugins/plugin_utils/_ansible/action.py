# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The base of the collection's actions, which do their work on the controller."""

from __future__ import annotations

import abc
import importlib
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible.module_utils.common.yaml import yaml_load
from ansible.plugins.action import ActionBase
from ansible.plugins.loader import fragment_loader
from ansible.utils.plugin_docs import add_fragments

from .._util.errors import GatehouseError
from .fact_guard.guard import Facts
from .internals.task import task_environment, written_arguments
from .internals.versions import as_data, native, retyped
from .options import spellings, suggestion
from .templates import referent, sole_expression

SPEC_KEYS = ("type", "elements", "required", "default", "choices", "aliases")


def documented_options(documentation: str | dict[str, Any]) -> dict[str, Any]:
    """Return the options of a DOCUMENTATION string, with those of its fragments."""
    parsed = yaml_load(documentation) if isinstance(documentation, str) else documentation
    add_fragments(parsed, __file__, fragment_loader=fragment_loader)
    options: dict[str, Any] = native(parsed.get("options", {}))
    return options


def _argument_spec(options: dict[str, Any]) -> dict[str, Any]:
    return {
        name: {key: option[key] for key in SPEC_KEYS if key in option}
        | ({"options": _argument_spec(option["suboptions"])} if "suboptions" in option else {})
        for name, option in options.items()
    }


def validated(asker: str, spec: dict[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Return each option of an argument spec, in its type. One that is given as null is not given."""
    outcome = ArgumentSpecValidator(spec).validate({name: value for name, value in given.items() if value is not None})
    if outcome.error_messages:
        raise GatehouseError(f"{asker}: {outcome.error_messages[0]}")
    return {name: outcome.validated_parameters.get(name) for name in spec}


class ControllerAction(ActionBase):
    """Validates a task's arguments against the module of its name, and reports our errors as its result."""

    options: ClassVar[dict[str, Any]]
    failure: ClassVar[dict[str, Any]] = {}
    """What every failed result holds, unless its error says otherwise."""

    def __init_subclass__(cls) -> None:
        # Neither a base is a plugin, nor the subclass that Mitogen makes for each task.
        if cls.__name__ == "ActionModule":
            cls.define(importlib.import_module(cls.__module__.replace(".action.", ".modules.")).DOCUMENTATION)

    @classmethod
    def define(cls, documentation: str) -> None:
        """Ansible imports an action in its main process, so every worker inherits what is parsed here."""
        cls.options = documented_options(documentation)

    @classmethod
    def is_setting(cls, argument: str) -> bool:
        """Whether a host must not choose the argument's value."""
        return False

    @abc.abstractmethod
    def perform(self, args: dict[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]: ...

    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        try:
            return as_data({"changed": False, **self.perform(self._arguments(task_vars or {}), task_vars or {})})  # type: ignore[no-any-return]
        except GatehouseError as error:
            return {"changed": False, "failed": True, "msg": str(error), **self.failure, **error.fields}

    def environment(self, task_vars: dict[str, Any], names: Iterable[str]) -> dict[str, str]:
        """Return those of the named settings that the task's `environment:` holds."""
        found = task_environment(self)
        settings = native({name: found[name] for name in names if name in found})
        Facts(task_vars).check_environment(self._task, settings)
        return {name: str(value) for name, value in settings.items()}

    def _arguments(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        layers = written_arguments(self._task)
        Facts(task_vars).check_arguments(self._task, layers, self.is_setting)
        written: dict[str, Any] = {}
        for layer in reversed(layers):
            mapping = referent(sole_expression(layer), task_vars) if isinstance(layer, str) else layer
            # What an opaque template holds is not known, and it may have overridden any weaker layer.
            written = {**written, **mapping} if isinstance(mapping, Mapping) else {}
        given = native(retyped(self._task.args, written, task_vars))
        known = spellings(self.options)
        if unknown := sorted(given.keys() - known):
            raise GatehouseError(f"{self._task.action} has no option '{unknown[0]}'.{suggestion(unknown[0], known)}")
        return validated(self._task.action, _argument_spec(self.options), given)
