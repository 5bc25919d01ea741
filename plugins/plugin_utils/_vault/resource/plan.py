# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Judges the wanted fields of a path against those that Vault holds: what differs, what to send, and what to show."""

from __future__ import annotations

import dataclasses
import functools
import re
from typing import Any

from ..._util.json_values import Json
from ..errors import VaultError
from . import secrecy
from .compare import Verdict, compare, to_send
from .schema import Field, Schema

OLD, NEW = "(old value)", "(new value)"
# What any write moves, even one that changes nothing.
CLOCKS = re.compile(r"_(time|index)$|^last_")


@dataclasses.dataclass(frozen=True)
class Plan:
    schema: Schema
    desired: Json = dataclasses.field(repr=False)
    current: Json | None = dataclasses.field(repr=False)
    """None where the path is absent."""
    update_secrets: bool = False

    @functools.cached_property
    def readings(self) -> Json:
        """What Vault holds for each wanted field that it reads back, under whichever name and at whichever depth."""
        current = self.current or {}
        groups = [
            value for name, value in current.items() if isinstance(value, dict) and name not in self.schema.fields
        ]
        found = {name: value for group in (*groups, current) for name, value in group.items()}
        readings = {}
        for field in self._wanted_fields:
            # An old name reads as empty, or not at all, unless the value was set by that name.
            is_superseded = field.successor in found and not found.get(field.name)
            name = field.successor if is_superseded else self.schema.quirks.reads_as.get(field.name, field.name)
            if name in found:
                readings[field.name] = found[name]
        return readings

    @functools.cached_property
    def verdicts(self) -> dict[str, Verdict]:
        """One for each wanted field that is not write-only."""
        return {field.name: self._judge(field) for field in self._wanted_fields if not self._is_write_only(field)}

    def judged(self, verdict: Verdict) -> list[str]:
        return [name for name, its in self.verdicts.items() if its is verdict]

    @functools.cached_property
    def secrets_due(self) -> list[str]:
        """The write-only fields that are to be set."""
        everything = self.current is None or self.update_secrets or self._is_first_configuration
        return [name for name in self._write_only if everything or (self.current or {}).get(f"{name}_set") is False]

    @property
    def withheld(self) -> list[str]:
        return [name for name in self._write_only if name not in (*self.secrets_due, *self.schema.quirks.forgets)]

    @property
    def rewritten(self) -> list[str]:
        """The fields that read as Vault may have rewritten them."""
        return [name for name in self.judged(Verdict.UNSURE) if name in self.readings]

    @property
    def unread(self) -> list[str]:
        """The fields that Vault does not show, most likely because they are empty, but perhaps ever."""
        return [name for name in self.judged(Verdict.UNSURE) if name not in self.readings]

    @property
    def is_done(self) -> bool:
        return self.current is not None and not self._pending

    def post(self) -> Json:
        """Return the body of a POST. Many paths reset what it lacks, so it has the fields that are not given too."""
        if self.current is None:
            return self.desired
        for name in self.schema.quirks.forgets:
            if self.current.get(f"{name}_set") and name not in self.desired:
                raise VaultError(f"Vault would drop {name} in this update, and never reads it back. Give it in data.")
        # A plugin keeps its own fields, and one of them may hold a password that has been rotated since.
        settled = [
            name
            for name in self.judged(Verdict.SAME)
            if name in self.schema.quirks.refuses or not (name in self.schema.fields or self.update_secrets)
        ]
        given = {name: value for name, value in self.desired.items() if name not in (*settled, *self.withheld)}
        return {**self._kept(self.current), **given}

    def patch(self) -> Json:
        """Return the body of a PATCH, which merges maps: a key goes only if it is set to null."""
        body = {name: self.desired[name] for name in self._pending}
        for name, value in body.items():
            if isinstance(value, dict) and isinstance(self.readings.get(name), dict):
                body[name] = {**dict.fromkeys(self.readings[name]), **value}
        return body

    def diff(self, outcome: Plan | None = None) -> Json:
        """Show the fields that have changed by `outcome`, or without one those that would."""
        if self.current is None:
            names = list(self.desired)
        elif outcome:
            moved = [name for name in self._pending if not _equal(self.readings, outcome.readings, name)]
            # A field that is not read back may show by its effect, as a revocation list does by its serial numbers.
            if not moved and self._state != outcome._state:
                moved = outcome.unread
            names = [*moved, *self.secrets_due]
        else:
            names = [name for name in self._pending if name not in self.rewritten]
        before, after = {}, {}
        for field in map(self.schema.field, names):
            if field.name in self.readings:
                before[field.name] = secrecy.shown(field, self.readings[field.name], OLD)
            if outcome and field.name in outcome.readings:
                after[field.name] = secrecy.shown(field, outcome.readings[field.name], NEW)
            else:
                value = self.desired[field.name]
                after[field.name] = secrecy.shown(field, value, NEW) if self._is_plain(field, value) else NEW
        return {"before": before, "after": after}

    @property
    def _state(self) -> Json:
        return {name: value for name, value in (self.current or {}).items() if not CLOCKS.search(name)}

    @property
    def _wanted_fields(self) -> list[Field]:
        return [self.schema.field(name) for name in self.desired]

    @property
    def _write_only(self) -> list[str]:
        return [name for name in self.desired if name not in self.verdicts]

    @property
    def _pending(self) -> list[str]:
        return [*self.judged(Verdict.DIFFERENT), *self.judged(Verdict.UNSURE), *self.secrets_due]

    def _is_write_only(self, field: Field) -> bool:
        if field.name in self.readings or field.promised:
            return False
        # Vault takes a client's certificate only together with its key.
        if field.name.endswith("_cert") and f"{field.name.removesuffix('_cert')}_key" in self.schema.fields:
            return True
        # Where Vault generates a key, whatever it does not read back is an order for that key.
        orders = (
            name for name in self.schema.fields if name.startswith("generate") and name not in (self.current or {})
        )
        return secrecy.is_secret(field) or field.name in self.schema.quirks.write_only or any(orders)

    def _judge(self, field: Field) -> Verdict:
        value = self.desired[field.name]
        if field.name in self.readings:
            return compare(field, value, self.readings[field.name])
        # Vault leaves some fields out while they are empty, and never shows others.
        if compare(field, value, {"boolean": False, "integer": 0}.get(field.type)) is Verdict.SAME:
            return Verdict.SAME
        would_show = field.promised or field.type in ("", "array", "object") or field.name.startswith("token_")
        return Verdict.DIFFERENT if would_show else Verdict.UNSURE

    def _is_plain(self, field: Field, value: Any) -> bool:
        """Text may be a secret under any name, unless Vault is known to read it back."""
        is_typed = field.type not in ("string", "") or field.format == "duration" or isinstance(value, (int, float))
        return is_typed or field.promised or field.name in self.readings

    @property
    def _is_first_configuration(self) -> bool:
        """A path that always exists, as auth/ldap/config does, reads as its defaults until it is created."""
        if "delete" in self.schema.methods or self.schema.quirks.read_at or not self.judged(Verdict.DIFFERENT):
            return False
        return all(
            not value or value == "default" or compare(field, field.default, value) is Verdict.SAME
            for field in self.schema.fields.values()
            for value in [(self.current or {}).get(field.name)]
        )

    def _kept(self, current: Json) -> Json:
        fields = self.schema.fields
        # A value goes under one name only, since Vault lets the new name overrule the old.
        taken = {*self.desired, *(field.successor for field in self._wanted_fields), *self.schema.quirks.refuses}
        kept = {}
        for field in sorted(fields.values(), key=lambda field: not field.successor):
            value = current.get(field.name)
            # An empty value is what a reset gives anyway, and some paths refuse to be sent one.
            is_zero = value == 0 and not (self.schema.knows_updates or field.successor)
            is_needed = value or is_zero or (value is not None and field.default)
            if is_needed and taken.isdisjoint({field.name, field.successor or field.name}):
                kept[field.name] = to_send(field, value)
                taken.add(field.successor)
        return kept


def _equal(one: Json, other: Json, name: str) -> bool:
    """To Python, true is 1."""
    return repr(one.get(name)) == repr(other.get(name))
