# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Finds the registry that a task or lookup is to use."""

from __future__ import annotations

from typing import Any

from .._ansible.fact_guard.guard import read_variable
from .._util.errors import GatehouseError

VARIABLE = "node_enroll_registry"


def registry_folder(given: object, templar: Any, variables: dict[str, Any]) -> str:
    """Return the folder in the option `registry`, or else in the role's variable, which no fact can set."""
    folder = read_variable(templar, variables, VARIABLE) if given is None else given
    if not isinstance(folder, str) or folder.strip().lower() in ("false", "no"):
        raise GatehouseError(
            f"No registry is given. Name its folder in the option registry or the variable {VARIABLE}, as in "
            f"-e {VARIABLE}=secret/nodes. A play on localhost sees only the variables of the group all."
        )
    return folder
