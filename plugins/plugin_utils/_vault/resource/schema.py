# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What Vault says of a path in its answer to `?help=1`: the methods, the fields, and which paths are of its kind."""

from __future__ import annotations

import dataclasses
import difflib
import re
from collections.abc import Iterable
from typing import Any

from ..._util.json_values import Json
from ..errors import VaultError
from .quirks import QUIRKS, Quirks

# Some paths that can be read and written are actions all the same, and even reading them can issue a credential.
ACTION = re.compile(
    r"\b(generate|initialize|validate|verification|look-up|authorize|callback|user-info2?|rewrap|creds)\b|^read-"
)
SUCCESSOR = re.compile(r"""Use ["']?(\w+)["']? instead""")


@dataclasses.dataclass(frozen=True)
class Field:
    name: str
    type: str = ""
    """Empty for a field that the schema lacks."""
    format: str = ""
    default: Any = None
    sensitive: bool = False
    promised: bool = False
    """Whether the schema says that a read returns it. Few paths describe their reads."""
    successor: str = ""
    """The field of which this is the old name."""


@dataclasses.dataclass(frozen=True)
class Schema:
    fields: dict[str, Field] = dataclasses.field(default_factory=dict)
    methods: frozenset[str] = frozenset()
    operation: str = ""
    knows_updates: bool = False
    """Whether the engine tells an update from a creation."""
    kind: tuple[str | None, ...] = ()
    """The segments of each path that has this schema, with None for a name."""

    @property
    def quirks(self) -> Quirks:
        return QUIRKS.get(self.operation, Quirks())

    @property
    def is_state(self) -> bool:
        is_readable = "get" in self.methods or bool(self.quirks.read_at)
        return "post" in self.methods and is_readable and not ACTION.search(self.operation)

    def field(self, name: str) -> Field:
        return self.fields.get(name) or Field(name)

    def describes(self, path: str) -> bool:
        segments = path.split("/")
        return len(segments) == len(self.kind) and all(ours in (None, its) for ours, its in zip(self.kind, segments))

    def refuse_unknown(self, names: Iterable[str], subject: str) -> None:
        """A path that names a plugin hands it whatever else it is given."""
        unknown = [name for name in names if name not in self.fields]
        if unknown and "plugin_name" not in self.fields:
            nearest = difflib.get_close_matches(unknown[0], self.fields, n=1, cutoff=0.5)
            advice = f"Did you mean '{nearest[0]}'?" if nearest else f"It has: {', '.join(sorted(self.fields))}."
            raise VaultError(f"{subject} has no field '{unknown[0]}'. {advice}")


def below_mount(help_: Json) -> str | None:
    """Return the part of the path that its engine sees, or None if the path is the mount itself."""
    found = re.match(r"Request: +(.*)", help_["help"])
    return found[1] if found else None


def parse(path: str, help_: Json) -> Schema:
    request, openapi = below_mount(help_), help_.get("openapi") or {}
    if request is None:
        raise VaultError(f"'{path}' is a mount. Keep it with vault_mount or vault_auth, or name a path below it.")
    # A route with optional parts is described as several templates.
    templates = [name for name in openapi.get("paths") or () if re.fullmatch(_pattern(name), f"/{request}")]
    if not templates:
        return Schema()
    template = max(templates, key=lambda name: name.count("/"))
    described = openapi["paths"][template]

    def properties(message: Json) -> Json:
        reference = message.get("content", {}).get("application/json", {}).get("schema", {}).get("$ref", "")
        found: Json = openapi["components"]["schemas"].get(reference.rpartition("/")[2], {}).get("properties", {})
        return found

    post = described.get("post", {})
    written = properties(post.get("requestBody", {}))
    read = properties(described.get("get", {}).get("responses", {}).get("200", {}))
    return Schema(
        fields={name: _field(name, written, promised=name in read) for name in written},
        methods=frozenset(described.keys() & {"get", "post", "patch", "delete"}),
        operation=post.get("operationId", ""),
        knows_updates=described.get("x-vault-createSupported", False),
        kind=_kind(path.split("/"), request.split("/"), template.split("/")[1:]),
    )


def _pattern(template: str) -> str:
    return ".+".join(map(re.escape, re.split(r"\{\w+\}", template)))


def _field(name: str, written: Json, *, promised: bool) -> Field:
    spec = written[name]
    named = SUCCESSOR.match(spec.get("description", "")) if spec.get("deprecated") else None
    return Field(
        name,
        type=spec.get("type", ""),
        format=spec.get("format", ""),
        default=spec.get("default"),
        sensitive=spec.get("x-vault-displayAttrs", {}).get("sensitive", False),
        promised=promised,
        successor=named[1] if named and named[1] in written else "",
    )


def _kind(path: list[str], request: list[str], template: list[str]) -> tuple[str | None, ...]:
    if len(request) == len(template):
        return (*path[: -len(request)], *(None if "{" in part else part for part in template))
    # A name with slashes. Only its end may vary, since another route may claim other beginnings.
    return (*path[:-1], None if "{" in template[-1] else path[-1])
