# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Reads and checks the variables of the role node_enroll, as its argument specs declare them.

The role's task does not take them as arguments, because there a fact that a host returned would outrank the inventory.
"""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ansible.module_utils.common.yaml import yaml_load

from .._ansible.action import validated
from .._ansible.options import suggestion, warn_of_misspelt_variables
from .._delivery.deliver import check_settings
from .._delivery.node import Node
from .._util.errors import GatehouseError
from .attestors.table import ATTESTORS
from .ssh_args import registry_folder

PREFIX = "node_enroll_"
# These are no settings of the role. It sets the first three, and only pinned_ssh_args reads the others.
OTHER_NAMES = ("node", "delivery", "refusal", "host_ca", "domain")
_SPECS = Path(__file__).parents[3] / "roles/node_enroll/meta/argument_specs.yml"
OPTIONS = yaml_load(_SPECS.read_text())["argument_specs"]["main"]["options"]


def read_settings(node: Node, parameters: Iterable[str]) -> dict[str, Any]:
    """Return the role's variables, typed and with their defaults, under names without the prefix."""
    _check_parameter_names(parameters)
    unused = _of_other_attestors(node.variable("node_enroll_attestor") or "aws")
    given = {name: node.variable(name) for name in OPTIONS if name not in unused}
    given["node_enroll_registry"] = registry_folder(given["node_enroll_registry"])
    if isinstance(keys := given.get("node_enroll_host_key"), str) and " " in keys.strip():
        given["node_enroll_host_key"] = [keys]  # Ansible would split the text at a comma in a key's comment.

    settings = {name.removeprefix(PREFIX): value for name, value in validated("node_enroll", OPTIONS, given).items()}
    warn_of_misspelt_variables(node.variables, PREFIX, {*settings, *OTHER_NAMES})
    if settings["wait"] < 0:
        raise GatehouseError("node_enroll_wait is negative. Give the seconds to wait for a node, or 0.")
    _check_fields(given["node_enroll_secrets"] or [])
    check_settings(settings)
    return settings


def _check_parameter_names(parameters: Iterable[str]) -> None:
    known = {*OPTIONS, *(PREFIX + name for name in OTHER_NAMES)}
    if unknown := sorted(name for name in parameters if name.startswith(PREFIX) and name not in known):
        raise GatehouseError(f"node_enroll has no parameter {unknown[0]}.{suggestion(unknown[0], OPTIONS)}")


def _of_other_attestors(attestor: object) -> set[str]:
    """Return the variables that this attestor does not use. In a mixed group, they may be undefined for this host."""
    chosen = ATTESTORS.get(str(attestor))
    names = {name for each in ATTESTORS.values() for name in each.variables}
    return {PREFIX + name for name in names.difference(chosen.variables if chosen else ())}


def _check_fields(secrets: Any) -> None:
    """Refuse a `field` that is null or empty. After validation it would look absent, which delivers every field."""
    for secret in secrets:
        if isinstance(secret, dict) and secret.get("field", True) in (None, ""):
            raise GatehouseError(
                f"node_enroll: the field of {secret['path']} is empty. "
                "Name a field, or leave `field` out to deliver the whole secret."
            )
