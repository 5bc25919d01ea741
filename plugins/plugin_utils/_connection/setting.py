# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""One resolved value, with the story of where it came from."""

from __future__ import annotations

from typing import Any, NamedTuple

MASK = "********"


class Setting(NamedTuple):
    """`source` is a few short phrases: where the value is set, then each alias that it beats."""

    value: Any = None
    source: tuple[str, ...] = ()
    broken: bool = False
    """Whether its variable could not be evaluated. Only a survey of a host carries on past that."""
    parts: tuple[Setting, ...] = ()
    """The settings that a list of arguments is joined from."""

    def holding(self, value: Any) -> Setting:
        return Setting(value, self.source, self.broken)


UNSET = Setting()
