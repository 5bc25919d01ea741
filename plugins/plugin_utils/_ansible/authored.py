# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Reads the settings of optional checks, which a host could turn off by making them seem unset.

A fact of None does that. So does any fact that leaves a variable undefined under `default(omit)`. Here the
variables that facts displaced are therefore put back.
"""

from __future__ import annotations

from typing import Any

from .facts import might_be_fact, read_variable


def read_authored(templar: Any, variables: dict[str, Any], name: str) -> Any:
    """Like `read_variable`, which refuses the variable if it is itself a fact."""
    value = variables.get(name)
    if might_be_fact(variables, name) or may_read_facts(value, variables):
        variables = _undisplaced(variables) | ({} if value is None else {name: value})
    return read_variable(templar, variables, name)


def may_read_facts(value: Any, variables: dict[str, Any]) -> bool:
    return bool(variables.get("ansible_facts")) and "{" in str(value)


def without_facts(variables: dict[str, Any]) -> dict[str, Any]:
    from .provenance import Provenance

    return Provenance(_undisplaced(variables)).without_facts()


def _undisplaced(variables: dict[str, Any]) -> dict[str, Any]:
    from .provenance import Provenance  # Loaded on demand, because a lookup pays for its imports in every worker.

    known = Provenance(variables)
    return {**variables, **{name: known.authored[name] for name in known.facts() if name in known.authored}}
