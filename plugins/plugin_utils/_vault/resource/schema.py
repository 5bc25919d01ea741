# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Gets a path's schema from Vault's OpenAPI description: its methods, its fields, and the other paths of its kind."""

from __future__ import annotations

import dataclasses
import difflib
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from ..._util.json_values import Json
from .. import redaction
from ..client import Client
from ..errors import VaultError
from ..http.messages import Call
from .quirks import Quirks, quirks_of

# Some paths that can be read and written are actions all the same, and even reading them can issue a credential.
ACTION_NAME = re.compile(
    r"\b(generate|initialize|validate|verification|look-up|authorize|callback|user-info2?|rewrap|creds"
    r"|rotate-root)\b|^read-|-login$"
)
# The same, by route. An old Vault does not name a path's operations.
ACTION_ROUTE = re.compile(
    r"^(creds|sts|code|token|generate-root|rekey[\w-]*)(/|$)|/\*/(key|token)$"
    r"|(^|/)(init|login|lookup(-self)?|callback|authorize|userinfo|rewrap|rotate-root|openapi)$"
)
PARAMETER = re.compile(r"\{\w+\}")
SUCCESSOR = re.compile(r"""Use ["']?(\w+)["']? instead""")
# The ends of the names of a credential's two fields. They begin alike, as `oidc_client_id` and its secret do.
PAIRS = {
    "access_key": "secret_key",
    "binddn": "bindpass",
    "client_id": "client_secret",
    "public_key": "private_key",
    "service_account": "keytab",
    "username": "password",
    "_cert": "_key",
    "_certificate": "_key",
}


class UnmountedError(VaultError):
    """Nothing is mounted at the start of a path."""

    reason = "not_found"
    status = 404


class Credential(NamedTuple):
    """Names the two fields of a credential: one that Vault reads back, and a secret that it does not."""

    name: str
    secret: str


@dataclasses.dataclass(frozen=True)
class Field:
    """Describes one field that a path takes."""

    name: str
    type: str = ""
    """The JSON type. It is empty for a field that the schema lacks."""
    format: str = ""
    default: Any = None
    choices: tuple[Any, ...] = ()
    required: bool = False
    sensitive: bool = False
    is_public: bool = False
    """Whether it is known to be no secret, whatever its name."""
    deprecated: bool = False
    successor: str = ""
    """The field of which this is the old name."""
    promised: bool = False
    """Whether the schema says that a read returns it. Few paths describe their reads."""
    is_lowercased: bool = False
    """Whether Vault stores it in lower case."""
    is_foreign: bool = False
    """Whether it belongs to a secrets engine. There, `policies` are another system's, and their case counts."""
    default_keys: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """What Vault adds to this mapping if it is not given."""

    @property
    def is_secret(self) -> bool:
        """Whether its whole value is secret. A schema marks only a few such fields, so the name counts too."""
        is_text = self.type in ("string", "") and self.format != "duration"
        return self.sensitive or (is_text and not self.is_public and redaction.is_secret_name(self.name))

    def show(self, value: Any, placeholder: str = redaction.HIDDEN) -> Any:
        """Return a value of this field with the placeholder for each secret in it."""
        return redaction.hide_secrets(value, placeholder, is_secret=self.is_secret)


@dataclasses.dataclass(frozen=True)
class Schema:
    """Describes one kind of path."""

    fields: dict[str, Field] = dataclasses.field(default_factory=dict)
    methods: frozenset[str] = frozenset()
    quirks: Quirks = dataclasses.field(default_factory=Quirks)
    is_action: bool = False
    knows_updates: bool = False
    """Whether the engine tells an update from a creation. One that does not often resets what it is not sent."""
    kind: tuple[str | None, ...] = ()
    """The segments of each path that has this schema, with None for a name."""

    @property
    def is_state(self) -> bool:
        """Whether the path can be written and read back, and reading it issues nothing."""
        is_readable = "get" in self.methods or bool(self.quirks.read_at)
        return "post" in self.methods and is_readable and not self.is_action

    @property
    def has_plugin_fields(self) -> bool:
        """Whether the path hands the fields that it does not know to a plugin, as a database connection does."""
        return "plugin_name" in self.fields

    def field(self, name: str) -> Field:
        """Return a field's description, which is blank if the schema lacks it."""
        return self.fields.get(name) or Field(name)

    def credentials(self, given: Collection[str]) -> list[Credential]:
        """Return the credentials that the path takes. `given` counts where a plugin has further fields."""
        if self.has_plugin_fields:
            # A database user logs in with a password, unless a key is given in its place.
            uses_key = "private_key" in given and "password" not in given
            return [Credential("username", "private_key" if uses_key else "password")] + [
                Credential(name, PAIRS[name]) for name in ("access_key", "public_key") if name in given
            ]
        pairs = (
            Credential(name, name.removesuffix(end) + secret_end)
            for name in self.fields
            for end, secret_end in PAIRS.items()
            if name.endswith(end)
        )
        return [pair for pair in pairs if pair.secret in self.fields]

    def describes(self, path: str) -> bool:
        """Tell whether a path is of this kind."""
        segments = path.split("/")
        if len(segments) != len(self.kind):
            return False
        return all(expected in (None, segment) for expected, segment in zip(self.kind, segments))

    def refuse_unknown(self, names: Iterable[str], subject: str) -> None:
        """Raise for a field that the path does not have. Vault would ignore it."""
        unknown = [name for name in names if name not in self.fields]
        if unknown and not self.has_plugin_fields:
            nearest = difflib.get_close_matches(unknown[0], self.fields, n=1, cutoff=0.5)
            advice = f"Did you mean '{nearest[0]}'?" if nearest else f"It has: {', '.join(sorted(self.fields))}."
            raise VaultError(f"{subject} has no field '{unknown[0]}'. {advice}")


# Asking Vault


def schema_of(client: Client, path: str) -> Schema:
    """Return the schema of a path that holds state, and refuse any other path. Vault is asked once for each kind."""
    known: list[Schema] = client.schemas

    def look_up() -> Schema | None:
        return next((schema for schema in known if schema.describes(path)), None)

    if schema := look_up():
        return schema
    # Paths that begin alike and are equally long are most likely of one kind, so one thread asks first.
    likely_kind = (id(known), path.partition("/")[0], path.count("/"))
    with client.run.single_flight.after_first(likely_kind, client.settings.timeout):
        if schema := look_up():
            return schema
        schema = parse(path, help_of(client, path))
        if schema.quirks.use:
            raise VaultError(f"vault_resource does not manage '{path}'. Use {schema.quirks.use} for it.")
        if not schema.is_state:
            raise VaultError(
                f"'{path}' is an action or a report, and no state that can be written and read back. "
                "Use vault_write, with creates if it is to happen once; or vault_read."
            )
        known.append(schema)
        return schema


def help_of(client: Client, path: str) -> Json:
    """Return Vault's description of a path. Any token may ask for it."""
    reply = client.send(Call("GET", path, query=(("help", "1"),)))
    if reply.is_unmounted:
        raise UnmountedError(
            f"No such mount: nothing is mounted at the start of '{path}'. Use vault_mount or vault_auth."
        )
    answer = client.accept(reply)
    if not isinstance(answer.get("help"), str):
        raise VaultError(f"Vault gave no description of '{path}'. Check that any proxy on the way passes ?help=1 on.")
    return answer


# Reading its answer


def below_mount(help_: Json) -> str | None:
    """Return the part of the path that its engine sees, or None if the path is the mount itself."""
    found = re.match(r"Request: +(.*)", help_["help"])
    return found[1] if found else None


def parse(path: str, help_: Json) -> Schema:
    """Return a path's schema, from Vault's answer to `PATH?help=1`."""
    request, openapi = below_mount(help_), help_.get("openapi") or {}
    if request is None:
        raise VaultError(f"'{path}' is a mount. Manage it with vault_mount or vault_auth, or name a path below it.")
    # A route with optional parts is described as several templates.
    templates = [name for name in openapi.get("paths") or () if re.fullmatch(_pattern(name), f"/{request}")]
    if not templates:
        return Schema()
    template = max(templates, key=lambda name: name.count("/"))
    segments, below = path.split("/"), request.split("/")
    schema = from_template(openapi, template, "/".join(segments[: -len(below)]))
    if len(below) == template.count("/"):
        return schema
    # The name has slashes. Only its end may vary, since another route may claim other beginnings.
    return dataclasses.replace(schema, kind=(*segments[:-1], None if template.endswith("}") else segments[-1]))


def from_template(openapi: Json, template: str, mount: str) -> Schema:
    """Return the schema of one template, such as `/role/{name}`, in the OpenAPI document of a mount."""
    described = openapi["paths"][template]
    route = PARAMETER.sub("*", template).removeprefix("/")
    post = described.get("post", {})
    body = _body(openapi, post.get("requestBody", {}))
    written = body.get("properties", {})
    read = _body(openapi, described.get("get", {}).get("responses", {}).get("200", {})).get("properties", {})
    quirks = quirks_of(route, written)
    is_foreign = {"auth", "identity"}.isdisjoint(mount.split("/"))

    def field(name: str, spec: Json) -> Field:
        successor = SUCCESSOR.match(spec.get("description", "")) if spec.get("deprecated") else None
        return Field(
            name,
            type=spec.get("type", ""),
            # An old Vault calls the format of a duration `seconds`.
            format=spec.get("format", "").replace("seconds", "duration"),
            default=spec.get("default"),
            choices=tuple(spec.get("enum", ())),
            required=name in body.get("required", ()),
            sensitive=spec.get("x-vault-displayAttrs", {}).get("sensitive", False),
            is_public=name in quirks.public,
            deprecated=spec.get("deprecated", False),
            successor=successor[1] if successor and successor[1] in written else "",
            promised=name in read,
            is_lowercased=name in quirks.lowercases,
            is_foreign=is_foreign,
            default_keys=quirks.completes.get(name, {}),
        )

    operation = post.get("operationId")
    # Of the routes `key/*`, only Google Cloud's issues something.
    is_action_route = bool(ACTION_ROUTE.search(route)) or (route == "key/*" and "key_algorithm" in written)
    return Schema(
        fields={name: field(name, spec) for name, spec in written.items()},
        methods=frozenset(described.keys() & {"get", "post", "patch", "delete"}),
        quirks=quirks,
        is_action=bool(ACTION_NAME.search(operation)) if operation else is_action_route,
        knows_updates=described.get("x-vault-createSupported", False),
        kind=(*mount.split("/"), *(None if "*" in part else part for part in route.split("/"))),
    )


def _body(openapi: Json, message: Json) -> Json:
    """Return the JSON schema of a request or a response. It stands in place, or among the document's components."""
    body: Json = message.get("content", {}).get("application/json", {}).get("schema", {})
    if "$ref" in body:
        body = openapi["components"]["schemas"].get(body["$ref"].rpartition("/")[2], {})
    return body


def _pattern(template: str) -> str:
    return ".+".join(map(re.escape, PARAMETER.split(template)))
