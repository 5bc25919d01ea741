# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""One resolved setting of a connection, and where it came from."""

from __future__ import annotations

from typing import Any, NamedTuple

MASK = "********"


class Setting(NamedTuple):
    """Holds a value and its `source`: a few phrases that say where it is set, and which aliases it beats."""

    value: Any = None
    source: tuple[str, ...] = ()
    broken: bool = False
    """Whether its variable could not be evaluated. Only `explain` carries on past that."""
    parts: tuple[Setting, ...] = ()
    """The settings that a list of arguments is joined from."""

    def with_value(self, value: Any) -> Setting:
        """Return another value from the same source."""
        return Setting(value, self.source, self.broken)


UNSET = Setting()
