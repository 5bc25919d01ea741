# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Judges the desired fields of a path against the current ones: what differs, what to send, and what to show.

It is pure, and follows four rules.

1. A credential is written whole or not at all.
2. Doubt is a change.
3. A value that reads back in a form known to be equal is no change.
4. Nothing that is not given is altered.

`refusals.py` finds the plans that must not be carried out.
"""

from __future__ import annotations

import dataclasses
import functools
import re
import urllib.parse
from typing import Any

from ..._util.json_values import Json
from .. import redaction
from .compare import Verdict, compare, is_identical, to_send
from .quirks import READS_WHEN_UNSET
from .schema import Credential, Field, Schema

OLD, NEW = "(old value)", "(new value)"
# What moves by itself, or with any write.
CLOCKS = re.compile(r"_(time|timestamp|index)$|^(last|next)_")


@dataclasses.dataclass(frozen=True)
class State:
    """Interprets what a path reads now, in the terms of the fields that a write takes."""

    schema: Schema
    read: Json = dataclasses.field(repr=False)
    """The data of Vault's response. It is empty if the path is absent."""

    @functools.cached_property
    def values(self) -> Json:
        """Every value by its name, also those in a group such as `connection_details`, in the units of a write."""
        fields, translate = self.schema.fields, self.schema.quirks.translate
        groups = [value for name, value in self.read.items() if isinstance(value, dict) and name not in fields]
        values = {name: value for group in (*groups, self.read) for name, value in group.items()}
        return values | translate(self.read) if translate and self.read else values

    def name_for(self, field: Field) -> str:
        """Return the name under which a field reads."""
        # An old name reads as empty, or not at all, unless the value was set by that name.
        if field.successor in self.values and not self.values.get(field.name):
            return field.successor
        return self.schema.quirks.reads_as.get(field.name, field.name)

    def is_read_only(self, name: str) -> bool:
        """Tell whether the path reads a field that it does not take."""
        return name in self.read and name not in self.schema.fields

    @property
    def without_clocks(self) -> Json:
        return {name: value for name, value in self.read.items() if not CLOCKS.search(name)}

    @property
    def has_only_defaults(self) -> bool:
        """Whether no field shows that anyone has configured the path."""
        values = ((field, self.values.get(field.name)) for field in self.schema.fields.values())
        return all(not value or value == "default" or _is_default(field, value) for field, value in values)

    def to_resend(self, taken: set[str]) -> Json:
        """Return the fields that a POST must repeat, since many paths reset what they are not sent.

        `taken` names those that are sent anyway, or must not be. A value goes under one of its names only.
        """
        taken, repeated = set(taken), {}
        for field in sorted(self.schema.fields.values(), key=lambda field: not field.successor):
            value = self.values.get(self.schema.quirks.reads_as.get(field.name, field.name))
            if self._needs_resending(field, value) and taken.isdisjoint({field.name, field.successor or field.name}):
                repeated[field.name] = to_send(field, value)
                taken.add(field.successor)
        return repeated

    def _needs_resending(self, field: Field, value: Any) -> bool:
        """Tell whether a POST without this value might reset it, and one with it would be taken."""
        if value is None or (self.schema.knows_updates and _is_reshaped(field, value)):
            return False
        if value or field.default:
            return True
        # An empty value is what a reset gives anyway, and some paths refuse to be sent one. Only a number may have
        # a default that the schema does not tell.
        return value == 0 and not isinstance(value, bool) and not (self.schema.knows_updates or field.successor)


@dataclasses.dataclass(frozen=True)
class Plan:
    """Says how to get one path from its current fields to the desired ones."""

    schema: Schema
    desired: Json = dataclasses.field(repr=False)
    current: Json | None = dataclasses.field(repr=False)
    """None if the path is absent."""
    update_secrets: bool = False
    create_only: frozenset[str] = frozenset()

    # What counts

    @functools.cached_property
    def state(self) -> State:
        return State(self.schema, self.current or {})

    @functools.cached_property
    def credentials(self) -> list[Credential]:
        return self.schema.credentials(self.desired)

    @functools.cached_property
    def is_new(self) -> bool:
        """Whether the path is yet to be configured. Some, such as auth/ldap/config, read as defaults until then."""
        quirks = self.schema.quirks
        if self.current is None or self.current == quirks.blank:
            return True
        can_be_absent = "delete" in self.schema.methods and not self.credentials
        if can_be_absent or quirks.read_at or quirks.is_absent_until_written or not self.state.has_only_defaults:
            return False
        # If nothing but a secret is desired, the path would read the same after it has been written.
        return any(
            compare(self.schema.field(name), value, self.state.values[name]) is Verdict.DIFFERENT
            for name, value in self.desired.items()
            if name in self.state.values
        )

    @functools.cached_property
    def fields(self) -> Json:
        """The desired fields that may need a write, in the form that Vault takes."""
        return {
            name: to_send(self.schema.field(name), value)
            for name, value in self.desired.items()
            if not self.is_as_read(name) and not self.state.is_read_only(name) and not self._is_set_aside(name)
        }

    @property
    def overruled(self) -> list[str]:
        """The old names that are given beside their new names. Vault goes by the new ones."""
        return [name for name in self.desired if self.schema.field(name).successor in self.desired]

    def is_as_read(self, name: str) -> bool:
        """Tell whether a value is given exactly as the path reads it, or as a task's result shows it."""
        if name not in self.state.read:
            return False
        value = self.state.read[name]
        return any(is_identical(self.desired[name], form) for form in (value, self.schema.field(name).show(value)))

    def _is_set_aside(self, name: str) -> bool:
        """Tell whether a desired field is left alone: it is overruled, or is in create_only and was created before."""
        if name in self.overruled:
            return True
        if name not in self.create_only or self.is_new:
            return False
        # A credential that is not set yet is still to be created.
        secret = next((each.secret for each in self.credentials if each.name == name), name)
        return self.has_secret(secret) is not False

    def has_secret(self, secret: str) -> bool | None:
        """Tell whether Vault has a value for a write-only field. None means that nothing shows it."""
        values, quirks = self.state.values, self.schema.quirks
        if secret in quirks.shown_by:
            return bool(values.get(quirks.shown_by[secret]))
        signs = [f"{secret}_set", *(each.name for each in self.credentials if each.secret == secret)]
        if shown := [name for name in signs if name in values]:
            return bool(values[shown[0]])
        return True if secret in quirks.requires else None

    # What differs

    @functools.cached_property
    def readings(self) -> Json:
        """The current value of each desired field that Vault reads back, under whichever name."""
        names = {name: self.state.name_for(self.schema.field(name)) for name in self.desired}
        return {name: self.state.values[read] for name, read in names.items() if read in self.state.values}

    @functools.cached_property
    def verdicts(self) -> dict[str, Verdict]:
        """A verdict for each of `fields` that is not write-only."""
        fields = map(self.schema.field, self.fields)
        return {field.name: self._judge(field) for field in fields if not self._is_write_only(field)}

    def judged(self, verdict: Verdict) -> list[str]:
        """Return the fields that have this verdict."""
        return [name for name in self.verdicts if self.verdicts[name] is verdict]

    @property
    def rewritten(self) -> list[str]:
        """The fields that read as Vault may have rewritten them."""
        return [name for name in self.judged(Verdict.UNSURE) if name in self.readings]

    @property
    def unread(self) -> list[str]:
        """The fields that Vault does not show, most likely because they are empty, but perhaps never."""
        return [name for name in self.judged(Verdict.UNSURE) if name not in self.readings]

    @property
    def write_only(self) -> list[str]:
        return [name for name in self.fields if name not in self.verdicts]

    @functools.cached_property
    def secrets_due(self) -> list[str]:
        """The write-only fields that are to be set."""
        if self.is_new or self.update_secrets:
            return self.write_only
        return [name for name in self.write_only if self._is_first_value(name)]

    def _is_first_value(self, secret: str) -> bool:
        """Tell whether a write would set a secret that Vault shows to be unset."""
        # A secret without its name would read as unset after the write too, and be sent on each run.
        names = [each.name for each in self.credentials if each.secret == secret]
        return self.has_secret(secret) is False and bool(self.fields[secret]) and all(map(self.fields.get, names))

    @property
    def withheld(self) -> list[str]:
        """The write-only fields that an update does not send."""
        sent = (*self.secrets_due, *self.schema.quirks.forgets, *self.schema.quirks.requires)
        return [name for name in self.write_only if name not in sent]

    @property
    def pending(self) -> list[str]:
        """The fields that call for a write."""
        return [*self.judged(Verdict.DIFFERENT), *self.judged(Verdict.UNSURE), *self.secrets_due]

    @property
    def is_done(self) -> bool:
        """Whether the path is known to be as desired."""
        return self.current is not None and not self.pending

    @property
    def is_in_doubt(self) -> bool:
        """Whether nothing but doubt calls for the write."""
        return self.current is not None and self.pending == self.judged(Verdict.UNSURE)

    def _is_write_only(self, field: Field) -> bool:
        """Tell whether Vault never reads a field back, so that it cannot be compared."""
        if field.name in self.readings or field.promised:
            return False
        # Vault takes a client's certificate only together with its key.
        if field.name.endswith("_cert") and any(each.name == field.name for each in self.credentials):
            return True
        # Where Vault generates a key, whatever it does not read back is a parameter for that key.
        generates_key = any(name.startswith("generate") and name not in self.state.read for name in self.schema.fields)
        return field.is_secret or field.name in self.schema.quirks.write_only or generates_key

    def _judge(self, field: Field) -> Verdict:
        """Return the verdict on one field, also where Vault's response leaves it out."""
        value = self.fields[field.name]
        if field.name in self.readings:
            return compare(field, value, self.readings[field.name])
        if self.schema.quirks.hides(field.name):
            return Verdict.UNSURE
        # Vault leaves some fields out while they are empty, and never shows others.
        unset = {"boolean": False, "integer": 0}.get(field.type)
        if compare(field, value, unset) is Verdict.SAME:
            return Verdict.SAME
        would_show = field.promised or field.type in ("", "array", "object") or field.name.startswith("token_")
        return Verdict.DIFFERENT if would_show else Verdict.UNSURE

    # What to send

    def post(self) -> Json:
        """Return the body of a POST. It repeats the current fields that are not given."""
        if self.current is None:
            return self.fields
        quirks = self.schema.quirks
        # A plugin keeps its own fields, and one of them may hold a password that has been rotated since.
        kept_by_vault = [
            name
            for name in self.judged(Verdict.SAME)
            if name in quirks.refuses or (name not in self.schema.fields and not self._resends_plugin_field(name))
        ]
        body = {name: value for name, value in self.fields.items() if name not in (*kept_by_vault, *self.withheld)}
        for name, companion in quirks.goes_with.items():
            if name in body and self.state.values.get(companion):
                body.setdefault(companion, self.state.values[companion])
        successors = {self.schema.field(name).successor for name in self.fields}
        return self.state.to_resend({*self.fields, *successors, *quirks.refuses}) | body

    def _resends_plugin_field(self, name: str) -> bool:
        """Tell whether a field may hold a new password. One that is given as it reads has `xxxxx` in its place."""
        return self.update_secrets and self.fields[name] != self.readings.get(name)

    def patch(self) -> Json:
        """Return the body of a PATCH. That merges mappings, so a key to be removed is set to null."""
        body = {name: self.fields[name] for name in self.pending}
        for name, value in body.items():
            if isinstance(value, dict) and isinstance(self.readings.get(name), dict):
                body[name] = dict.fromkeys(self.readings[name]) | value
        return body

    # What to show

    def diff(self, outcome: Plan | None = None) -> Json:
        """Return `before` and `after` of the fields that would change, or that have changed by `outcome`."""
        if self.current is None:
            names = list(self.fields)
        elif outcome:
            names = self._changed_by(outcome)
        else:
            names = self.pending
        before, after = {}, {}
        for field in map(self.schema.field, names):
            name = field.name
            if name in self.readings:
                before[name] = field.show(self.readings[name], OLD)
            if outcome and name in outcome.readings:
                after[name] = field.show(outcome.readings[name], NEW)
            else:
                after[name] = self.shown(name)
        return {"before": before, "after": after}

    def shown(self, name: str) -> Any:
        """Return a desired value as a diff or a message may show it."""
        field, value = self.schema.field(name), self.fields.get(name, self.desired[name])
        return field.show(value, NEW) if self._is_plain(field, value) else NEW

    def _changed_by(self, outcome: Plan) -> list[str]:
        """Return the fields that a write has changed, as far as the plan for its outcome shows."""
        changed = [
            name for name in self.pending if not is_identical(self.readings.get(name), outcome.readings.get(name))
        ]
        # A field that is not read back may show by its effect, as a revocation list does by its serial numbers.
        has_other_effect = not changed and self.state.without_clocks != outcome.state.without_clocks
        changed += [name for name in outcome.unread if has_other_effect or self.schema.quirks.hides(name)]
        return list(dict.fromkeys([*changed, *self.secrets_due]))

    def altered_in(self, outcome: Plan) -> list[str]:
        """Return the fields that were set and are not given, and that read differently after the write."""
        if self.is_new:
            return []
        meant = {name.removeprefix("token_") for name in self.desired}
        before, after = self.state.without_clocks, outcome.state.read
        return [
            name
            for name, field in self.schema.fields.items()
            if not field.deprecated and name.removeprefix("token_") not in meant
            if before.get(name) and before[name] != after.get(name)
        ]

    def _is_plain(self, field: Field, value: Any) -> bool:
        """Tell whether a value may be shown. Text can be a secret under any name, unless Vault reads it back."""
        if field.name in self.schema.quirks.forgets:
            return False
        is_typed = field.type not in ("string", "") or field.format == "duration" or isinstance(value, (int, float))
        is_descriptive = not any(redaction.in_request(value, field.name))
        return is_typed or is_descriptive or field.promised or field.name in self.readings


def exportable(schema: Schema, current: Json) -> Json:
    """Return the fields that declare a path as it is now, without defaults, old names, secrets or read-only fields."""
    if current == schema.quirks.blank:
        return {}
    state, exported = State(schema, current), {}
    plugin_fields = current.get("connection_details") or {} if schema.has_plugin_fields else {}
    for field in map(schema.field, (*schema.fields, *plugin_fields)):
        value = state.values.get(state.name_for(field))
        if field.name == "connection_url" and "%7B%7B" in str(value):
            value = urllib.parse.unquote(str(value))
        is_shown = field.show(value) == value and ":xxxxx@" not in str(value)
        if value is not None and is_shown and not field.deprecated and not is_unset(field, value):
            exported[field.name] = to_send(field, value) if field.type == "array" else value
    return exported


def is_unset(field: Field, value: Any) -> bool:
    """Tell whether a field reads as it would if nobody had set it."""
    if field.name not in READS_WHEN_UNSET:
        return _is_default(field, value)
    return not value or (sorted(value) if isinstance(value, list) else value) in READS_WHEN_UNSET[field.name]


def _is_default(field: Field, value: Any) -> bool:
    """Tell whether a value is the default that the schema gives, or empty if it gives none."""
    if field.default is None:
        return not value or value == "0s"
    return compare(field, field.default, value) is Verdict.SAME


def _is_reshaped(field: Field, value: Any) -> bool:
    """Tell whether a value reads as a structure that its field would not take back."""
    items = value if isinstance(value, list) else [value]
    return field.type != "object" and any(isinstance(item, dict) for item in items)
