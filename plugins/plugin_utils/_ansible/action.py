# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The base class of the collection's actions, which do their work on the controller."""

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

# These keys of an option's documentation mean the same in an argument spec.
SPEC_KEYS = ("type", "elements", "required", "default", "choices", "aliases")


def documented_options(documentation: str | dict[str, Any]) -> dict[str, Any]:
    """Return the options of a DOCUMENTATION string, with those of its fragments."""
    parsed = yaml_load(documentation) if isinstance(documentation, str) else documentation
    add_fragments(parsed, __file__, fragment_loader=fragment_loader)
    options: dict[str, Any] = native(parsed.get("options", {}))
    return options


def _argument_spec(options: dict[str, Any]) -> dict[str, Any]:
    """Return the argument spec for documented options."""
    spec = {}
    for name, option in options.items():
        spec[name] = {key: option[key] for key in SPEC_KEYS if key in option}
        if "suboptions" in option:
            spec[name]["options"] = _argument_spec(option["suboptions"])
    return spec


def validated(asker: str, spec: dict[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Return each option of an argument spec, in its type. Null counts as unset. An error begins with `asker`."""
    outcome = ArgumentSpecValidator(spec).validate({name: value for name, value in given.items() if value is not None})
    if outcome.error_messages:
        raise GatehouseError(f"{asker}: {outcome.error_messages[0]}")
    return {name: outcome.validated_parameters.get(name) for name in spec}


class ControllerAction(ActionBase):
    """Runs a subclass's `perform`, and reports our errors as the task's result.

    The arguments are first validated against the documentation of the module that has the action's name.
    """

    options: ClassVar[dict[str, Any]]
    failure: ClassVar[dict[str, Any]] = {}
    """The fields of every failed result. The error's own fields override them."""

    def __init_subclass__(cls) -> None:
        # This skips base classes, and the subclass that Mitogen makes for each task.
        if cls.__name__ == "ActionModule":
            cls.define(importlib.import_module(cls.__module__.replace(".action.", ".modules.")).DOCUMENTATION)

    @classmethod
    def define(cls, documentation: str) -> None:
        """Parse the task's options. Ansible imports an action in its main process, so every worker inherits them."""
        cls.options = documented_options(documentation)

    @classmethod
    def is_setting(cls, argument: str) -> bool:
        """Tell whether an argument is a setting, whose value must not come from a host's facts."""
        return False

    @abc.abstractmethod
    def perform(self, args: dict[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
        """Do the task's work and return its result, or raise GatehouseError."""

    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        try:
            return as_data({"changed": False, **self.perform(self._arguments(task_vars or {}), task_vars or {})})  # type: ignore[no-any-return]
        except GatehouseError as error:
            return {"changed": False, "failed": True, "msg": str(error), **self.failure, **error.fields}

    def environment(self, task_vars: dict[str, Any], names: Iterable[str]) -> dict[str, str]:
        """Return those of the named variables that the task's `environment:` sets. None may come from a fact."""
        found = task_environment(self)
        settings = native({name: found[name] for name in names if name in found})
        Facts(task_vars).check_environment(self._task, settings)
        return {name: str(value) for name, value in settings.items()}

    def _arguments(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        """Return the task's validated arguments, after checking that no setting among them comes from a fact."""
        layers = written_arguments(self._task)
        Facts(task_vars).check_arguments(self._task, layers, self.is_setting)
        written: dict[str, Any] = {}
        for layer in reversed(layers):
            mapping = referent(sole_expression(layer), task_vars) if isinstance(layer, str) else layer
            # A template that we cannot resolve may have overridden any argument of a weaker layer.
            written = {**written, **mapping} if isinstance(mapping, Mapping) else {}
        given = native(retyped(self._task.args, written, task_vars))
        known = spellings(self.options)
        if unknown := sorted(given.keys() - known):
            raise GatehouseError(f"{self._task.action} has no option '{unknown[0]}'.{suggestion(unknown[0], known)}")
        return validated(self._task.action, _argument_spec(self.options), given)
