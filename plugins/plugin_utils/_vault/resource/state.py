# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Interprets what a path reads, in the terms of the fields that a write takes."""

from __future__ import annotations

import dataclasses
import functools
import re
import urllib.parse
from typing import Any

from ..._util.json_values import Json
from .compare import Verdict, compare, to_send
from .quirks import READS_WHEN_UNSET
from .schema import Field, Schema

# What moves by itself, or with any write.
CLOCKS = re.compile(r"_(time|timestamp|index)$|^(last|next)_")


@dataclasses.dataclass(frozen=True)
class State:
    """Holds what a path reads now."""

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
        if value is None or (self.schema.knows_updates and _is_reshaped(field, value)):
            return False
        if value or field.default:
            return True
        # An empty value is what a reset gives anyway, and some paths refuse to be sent one. Only a number may have
        # a default that the schema does not tell.
        return value == 0 and not isinstance(value, bool) and not (self.schema.knows_updates or field.successor)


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
