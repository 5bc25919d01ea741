# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The variables of the role node_enroll, as its argument specs declare them.

The role's task does not template them, because a fact that a host returned would outrank the inventory there.
"""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ansible.module_utils.common.yaml import yaml_load

from .._ansible.action import validated
from .._ansible.options import suggestion, warn_of_misspelt_variables
from .._delivery.files import check_places
from .._delivery.node import Node
from .._util.errors import GatehouseError

PREFIX = "node_enroll_"
# What the role sets, and what only pinned_ssh_args reads.
OTHER_NAMES = ("node", "delivery", "refusal", "host_ca", "domain")
_SPECS = Path(__file__).parents[3] / "roles/node_enroll/meta/argument_specs.yml"
OPTIONS = yaml_load(_SPECS.read_text())["argument_specs"]["main"]["options"]


def read_settings(node: Node, parameters: Iterable[str]) -> dict[str, Any]:
    """Return the role's variables, typed and with their defaults, under names without the prefix."""
    known = {*OPTIONS, *(PREFIX + name for name in OTHER_NAMES)}
    for name in sorted(set(parameters) - known):
        if name.startswith(PREFIX):
            raise GatehouseError(f"node_enroll has no parameter {name}.{suggestion(name, OPTIONS)}")
    given = {name: node.variable(name) for name in OPTIONS}
    settings = {name.removeprefix(PREFIX): value for name, value in validated("node_enroll", OPTIONS, given).items()}
    warn_of_misspelt_variables(node.variables, PREFIX, {*settings, *OTHER_NAMES})
    if settings["roles"] is None:
        raise GatehouseError("node_enroll: missing required arguments: node_enroll_roles")
    if settings["wait"] < 0:
        raise GatehouseError("node_enroll_wait is negative. Give the seconds to wait for a node, or 0.")
    _check_fields(given["node_enroll_secrets"] or [])
    check_places("node_enroll", settings["secrets"], settings["certificate"])
    return settings


def _check_fields(written: Any) -> None:
    """Validation makes a field that is null look like none, which would deliver every field."""
    for secret in written:
        if isinstance(secret, dict) and secret.get("field", True) in (None, ""):
            raise GatehouseError(
                f"node_enroll: the field of {secret['path']} is empty. "
                "Name a field, or leave `field` out to deliver the whole secret."
            )
