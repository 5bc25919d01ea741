# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Suggests what a misspelt name was meant to be."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from ansible.utils.display import Display


def spellings(options: Mapping[str, Any]) -> list[str]:
    """Return each name under which documented options can be given."""
    return [name for option, spec in options.items() for name in (option, *spec.get("aliases", ())) if option[0] != "_"]


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the nearest known name, with a leading space, or nothing if none is near."""
    import difflib

    nearest = difflib.get_close_matches(name, list(known), n=1, cutoff=0.5)
    return f" Did you mean '{nearest[0]}'?" if nearest else ""


def warn_of_misspelt_variables(variables: Iterable[str], prefix: str, known: set[str]) -> None:
    """`known` are the names that may follow the prefix."""
    for name in {name.removeprefix(prefix) for name in variables if name.startswith(prefix)} - known:
        advice = suggestion(name, known).replace("'", f"'{prefix}", 1)
        Display().warning(f"The variable {prefix}{name} is no setting, and is ignored.{advice}")
