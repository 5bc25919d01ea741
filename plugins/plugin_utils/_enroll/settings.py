# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The variables of the role node_enroll, as its argument specs declare them.

The role's tasks do not template them, because a fact that a host returned would outrank the inventory there.
"""

from __future__ import annotations

import posixpath
from pathlib import Path
from typing import Any

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible.module_utils.common.yaml import yaml_load

from .._ansible.spelling import warn_of_misspelt_variables
from .._errors import GatehouseError
from .node import Node

PREFIX = "node_enroll_"
# What the role sets, and what only pinned_ssh_args reads.
OTHER_NAMES = ("node", "delivery", "refusal", "host_ca", "domain")
# Read as the decimal numbers that they are, these would let the group write.
MEANT_AS_OCTAL = (400, 440, 444, 500)
_SPECS = Path(__file__).parents[3] / "roles/node_enroll/meta/argument_specs.yml"
OPTIONS = yaml_load(_SPECS.read_text())["argument_specs"]["main"]["options"]


def read_settings(node: Node) -> dict[str, Any]:
    """Return the role's variables, typed and with their defaults, under names without the prefix."""
    given = {name: value for name in OPTIONS if (value := node.variable(name)) is not None}
    outcome = ArgumentSpecValidator(OPTIONS).validate(given)
    if outcome.error_messages:
        raise GatehouseError(f"node_enroll: {outcome.error_messages[0]}")
    settings = {name.removeprefix(PREFIX): outcome.validated_parameters.get(name) for name in OPTIONS}
    warn_of_misspelt_variables(node.variables, PREFIX, {*settings, *OTHER_NAMES})
    _check_fields(given.get("node_enroll_secrets", []))
    _check_files(settings)
    return settings


def _check_fields(written: Any) -> None:
    """Validation makes a field that is null look like none, which would deliver every field."""
    for secret in written:
        if isinstance(secret, dict) and secret.get("field", True) in (None, ""):
            raise GatehouseError(
                f"node_enroll: the field of {secret['path']} is empty. "
                "Name a field, or leave `field` out to deliver the whole secret."
            )


def _check_files(settings: dict[str, Any]) -> None:
    files = [(secret["dest"], secret["mode"]) for secret in settings["secrets"]]
    if certificate := settings["certificate"]:
        files += [(certificate["dest"], certificate["mode"]), (certificate["key_dest"], certificate["key_mode"])]
    places = [posixpath.normpath(dest) for dest, _mode in files]
    for dest, mode in files:
        if not posixpath.basename(dest):
            raise GatehouseError(f"node_enroll: dest '{dest}' names no file. Give the file's whole path.")
        if places.count(posixpath.normpath(dest)) > 1:
            raise GatehouseError(
                f"node_enroll: two files have the dest {dest}, where one would replace the other. Give each its own."
            )
        if isinstance(mode, int) and (mode > 0o777 or mode in MEANT_AS_OCTAL):
            raise GatehouseError(
                f"node_enroll: the mode of {dest} is the decimal number {mode}. Quote it, as in '0640'."
            )
