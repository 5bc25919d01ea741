# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The variables of the role node_enroll, as its argument specs declare them.

The role's tasks do not template them, because a fact that a host returned would outrank the inventory there.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible.module_utils.common.yaml import yaml_load

from .._ansible.node import Node
from .._errors import GatehouseError

PREFIX = "node_enroll_"
_SPECS = Path(__file__).parents[3] / "roles/node_enroll/meta/argument_specs.yml"
OPTIONS = yaml_load(_SPECS.read_text())["argument_specs"]["main"]["options"]


def read_settings(node: Node) -> dict[str, Any]:
    """Return the role's variables, typed and with their defaults, under names without the prefix."""
    given = {name: value for name in OPTIONS if (value := node.variable(name)) is not None}
    outcome = ArgumentSpecValidator(OPTIONS).validate(given)
    if outcome.error_messages:
        raise GatehouseError(f"node_enroll: {outcome.error_messages[0]}")
    return {name.removeprefix(PREFIX): outcome.validated_parameters.get(name) for name in OPTIONS}
