# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Reads variables without believing what a host says.

Facts outrank the inventory and role defaults, and any module can return any fact. A host could therefore set
the variable that holds Vault's address, or one that it refers to, and draw the token to itself.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ansible.utils.vars import transform_to_native_types


def read_variable(templar: Any, variables: Mapping[str, Any], name: str) -> Any:
    """Return a variable's templated value in native types, or None if it is unset. Refuse a host's facts."""
    if name not in variables:
        return None
    value = variables[name]
    if might_be_fact(variables, name) or may_be_template(value):
        from .provenance import evaluate  # Loaded on demand, because a lookup pays for its imports in every worker.

        value = evaluate(templar, variables, name)
    return native(value)


def native(value: Any) -> Any:
    """Return a value without Ansible's tags. Its own conversion is slow in a new worker, so text goes round it."""
    return str.__str__(value) if isinstance(value, str) else transform_to_native_types(value, redact=False)


def may_be_template(value: Any) -> bool:
    return "{" in value if isinstance(value, str) else not isinstance(value, (int, type(None)))


def might_be_fact(variables: Mapping[str, Any], name: str) -> bool:
    """A quick test, which `provenance` then refines.

    Before ansible-core 2.22, what earlier items of the running loop returned is nested in `ansible_facts`, and only
    the last item's facts are listed there. So in such a loop any variable might be one.
    """
    facts = variables.get("ansible_facts") or {}
    return is_listed(facts, name) or "ansible_facts" in facts


def is_listed(facts: Any, name: str) -> bool:
    return isinstance(facts, Mapping) and (name.removeprefix("ansible_") in facts or name in facts)
