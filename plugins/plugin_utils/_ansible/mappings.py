# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Keeps a host's facts out of settings that one template gives as a whole mapping, as in `args: "{{ settings }}"`.

Ansible evaluates such a template with facts, before it shows an action the single arguments.
"""

from __future__ import annotations

from typing import Any

from ansible.errors import AnsibleError, AnsibleValueOmittedError
from ansible.parsing.mod_args import ModuleArgsParser

from .._errors import GatehouseError
from .provenance import Provenance, refusal_in
from .replay import replaying


def refuse_facts_in_mappings(action: Any, task_vars: dict[str, Any]) -> None:
    for template in _templates(action._task):
        templar = action._templar.copy_with_new_env(available_variables=Provenance(task_vars).without_facts())
        with replaying():
            try:
                for name, value in templar._engine.resolve_to_container(template).items():
                    # Text is either free of facts by now, or a template that was checked as an argument.
                    if action.is_setting(name) and not isinstance(value, str):
                        templar.template([value])  # In a list, `omit` is no error.
            except AnsibleValueOmittedError:
                continue
            except AnsibleError as error:
                if not (refusal := refusal_in(error)):
                    raise
                if settings := list(filter(action.is_setting, action._templar._engine.resolve_to_container(template))):
                    raise GatehouseError(
                        f"{action._task.action} gets {settings[0]} from a mapping in args or module_defaults that "
                        f"reads a fact. Give what needs the fact as an argument of its own: {refusal}"
                    ) from None


def _templates(task: Any) -> list[str]:
    defaults = {name: value for layer in task.module_defaults or () for name, value in layer.items()}
    groups = task.get_play()._action_groups.get(task.resolved_action, ())
    found = [defaults.get(name) for name in (task.resolved_action, *(f"group/{group}" for group in groups))]

    # The task has given up these templates for their values, so they are read again from its source.
    source = task.get_ds() or {}
    written = {key: source[key] for key in (task.action, "action", "local_action", "args") if key in source}
    if any(isinstance(value, str) for value in written.values()):
        arguments = ModuleArgsParser(written).parse(skip_action_validation=True)[1]
        found += [arguments.get("_variable_params"), arguments.get("_raw_params")]
    return [template for template in found if isinstance(template, str)]
