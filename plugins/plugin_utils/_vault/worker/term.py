# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Parses the `hashi_vault` lookup's term: `key=value` words, of which the first may be a bare path.

A term can hold a password, and one with a space in it spills into further words. So errors count words, and quote none.
"""

from __future__ import annotations

from ..._util.errors import GatehouseError


def parse(term: str) -> dict[str, str]:
    """Return the options in a term. A bare path is the option `secret`."""
    options: dict[str, str] = {}
    for position, word in enumerate(term.split(), start=1):
        key, equals, value = word.partition("=")
        if not (equals and key.isidentifier()):
            if position > 1:
                raise GatehouseError(
                    f"Word {position} of the hashi_vault term is not key=value. A term has no quoting: give a value "
                    "with spaces as a keyword argument, and write a space in a path as %20."
                )
            key, value = "secret", word
        if key in options:
            raise GatehouseError(f"Word {position} of the hashi_vault term repeats a key. Give each only once.")
        options[key] = value
    return options
