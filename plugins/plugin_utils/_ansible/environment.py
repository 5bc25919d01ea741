# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The settings that a task's `environment:` holds for the controller."""

from __future__ import annotations

from typing import Any

from ansible.errors import AnsibleError, AnsibleValueOmittedError
from ansible.template import trust_as_template
from ansible.utils.vars import transform_to_native_types

from .._errors import GatehouseError
from .provenance import Provenance, refusal_in
from .replay import replaying

PREFIXES = ("VAULT_", "AWS_", "EC2_")
# The variable `environment` has the play's, the blocks' and the task's keyword as they were written.
AS_WRITTEN = trust_as_template(
    "environment[_layer][_name] if environment[_layer] is mapping and _name in environment[_layer] else omit"
)


def settings_in_environment(
    action: Any, task_vars: dict[str, Any], prefixes: tuple[str, ...] = PREFIXES
) -> dict[str, str]:
    """Return Vault's and AWS's variables. Ansible has templated them with facts, so each is evaluated again without."""
    environment: dict[str, Any] = {}
    action._compute_environment_string(environment)
    found = transform_to_native_types(environment, redact=False)
    settings = {name: str(value) for name, value in found.items() if name.startswith(prefixes)}
    variables = Provenance(task_vars).without_facts() if settings else {}
    for name in settings:
        # Only the strongest layer that sets the name counts: a weaker one may well read facts.
        for layer in reversed(range(len(variables["environment"]))):
            templar = action._templar.copy_with_new_env(
                available_variables={**variables, "_name": name, "_layer": layer}
            )
            try:
                with replaying():
                    templar.evaluate_expression(AS_WRITTEN)
                break
            except AnsibleValueOmittedError:
                continue
            except AnsibleError as error:
                if refusal := refusal_in(error):
                    raise GatehouseError(f"{name} in the task's environment cannot be used: {refusal}") from None
                raise
    return settings
