# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""A request to Vault's API and its reply, as plain values."""

from __future__ import annotations

import dataclasses
import re
import urllib.parse
from collections.abc import Iterator
from typing import Any

from ..errors import OversizeError, VaultError

Json = dict[str, Any]

DEEPEST = 64
QUERY = re.compile(r"\?(\w+=[^?]*)$")
UPGRADING = ("Upgrading from non-versioned to versioned data", "Waiting for the primary to upgrade")
WRONG_CREDENTIALS = re.compile(r"invalid (credentials|username|role|secret)|failed to bind as user", re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class Call:
    method: str
    path: str
    """Below /v1/, not URL-encoded."""
    body: Json | None = dataclasses.field(default=None, repr=False)
    query: tuple[tuple[str, str], ...] = ()
    wrap_ttl: str | None = None
    is_login: bool = False
    is_query: bool = False
    """It is a POST that only reads."""
    is_probe: bool = False
    """Nobody will use a lease in its answer. That is revoked, so no cache on the way may share it."""

    def __post_init__(self) -> None:
        refuse_deep(self.body, "The data to write")
        if not fits_a_header(self.wrap_ttl or ""):
            raise VaultError("The option wrap_ttl must be a duration, such as 5m.")

    @property
    def writes(self) -> bool:
        return self.method != "GET" and not (self.is_login or self.is_query)

    @property
    def verb(self) -> str:
        if ("list", "true") in self.query:
            return "list"
        if self.method == "PATCH":
            return "patch"
        return {"GET": "read", "DELETE": "delete"}.get(self.method, "write")

    @property
    def target(self) -> str:
        query = f"?{urllib.parse.urlencode(self.query)}" if self.query else ""
        return f"/v1/{urllib.parse.quote(self.path)}{query}"


@dataclasses.dataclass(frozen=True)
class Reply:
    status: int
    body: Json | None = dataclasses.field(repr=False)
    """None unless the reply is Vault's JSON."""
    text: str = dataclasses.field(default="", repr=False)
    """A reply that is no JSON."""
    content_type: str = ""
    retry_after: str | None = None
    location: str | None = None

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def data(self) -> Json:
        return (self.body or {}).get("data") or {}

    @property
    def is_file(self) -> bool:
        """Whether it is text that an engine serves as it is, such as pki/ca/pem. Binary data is not."""
        is_text = bool(self.text) and "\ufffd" not in self.text
        return self.ok and is_text and self.content_type not in ("text/html", "application/json")

    @property
    def is_too_early(self) -> bool:
        """A standby is behind, or a KV version 2 mount is not ready yet."""
        return self.status == 412 or (self.status == 400 and self.complaint.startswith(UPGRADING))

    @property
    def turned_away(self) -> bool:
        """Whether the call was surely not carried out. A 503 that is not Vault's can be a proxy that gave up."""
        return self.is_too_early or self.status == 429 or (self.status == 503 and bool(self.complaint))

    @property
    def refuses_credentials(self) -> bool:
        """Judge a login. Vault 1.13.0 to 1.14.0 answers a wrong password with 500, or for LDAP with 204."""
        if self.status == 500:
            return bool(WRONG_CREDENTIALS.search(self.complaint))
        return self.status == 204 or (400 <= self.status < 500 and not self.turned_away)

    @property
    def lease_was_taken_back(self) -> bool:
        """Vault revokes at once what a token's last use has leased."""
        return "token had one use left" in self.complaint

    @property
    def complaint(self) -> str:
        """Vault's errors on one line, without the scaffolding of its lists."""
        errors = (self.body or {}).get("errors")
        text = "\n".join(map(str, errors)) if isinstance(errors, list) else ""
        lines = (line.strip("\t *") for line in re.sub(r"\d+ errors? occurred:", "", text).splitlines())
        return "; ".join(filter(None, lines))


def fits_a_header(text: str) -> bool:
    return text.isascii() and text.isprintable()


def join(*parts: str) -> str:
    """Join parts of a path. URL libraries resolve `..`, by which a name could reach into another mount."""
    segments = [segment for part in parts for segment in part.split("/") if segment]
    if not all(part.strip("/") for part in parts):
        raise VaultError("A Vault path or mount is empty. Check the variable that it is built from.")
    if "." in segments or ".." in segments:
        raise VaultError(f"The Vault path '{'/'.join(segments)}' holds '.' or '..'. Write the path out in full.")
    return "/".join(segments)


def api_call(method: str, target: str, **fields: Any) -> Call:
    """An API path is the end of a URL, so `%20` and `?version=2` have their meaning there."""
    query = QUERY.search(target)
    path = join(urllib.parse.unquote(target[: query.start()] if query else target))
    return Call(method, path, query=tuple(urllib.parse.parse_qsl(query[1])) if query else (), **fields)


def given(options: Json, names: tuple[str, ...]) -> Json:
    return {name: options[name] for name in names if options.get(name) is not None}


def _children(value: Any) -> Any:
    return value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()


def depth(value: Any) -> int:
    levels, level = 0, [value]
    while level := [child for parent in level for child in _children(parent)]:
        levels += 1
    return levels


def refuse_deep(value: Any, what: str) -> None:
    """Ansible walks data recursively, and would fail obscurely."""
    if depth(value) > DEEPEST:
        raise OversizeError(f"{what} is nested more than {DEEPEST} levels deep. Store such a value as text.")


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, (dict, list)):
        for child in _children(value):
            yield from leaves(child)
    else:
        yield value
