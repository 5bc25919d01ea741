# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""A node's record, as the registry stores it. docs/registry.md describes the format, which every release must read.

Each class has a field `extra`. It holds the optional fields of later releases, so that a write by this one keeps them.
"""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Mapping
from typing import Any, Literal

from .._util.errors import GatehouseError

FORMAT, VERSION = "gatehouse.core.node", 1
# An ID is in lower case, because ssh and Vault's aliases ignore case and KV does not.
ID = re.compile(r"[a-z0-9._-]{1,64}")

# Why a node was withdrawn: an operator named its ID, or its instance is gone.
Cause = Literal["id", "terminated"]


@dataclasses.dataclass(frozen=True)
class Certificate:
    """Describes a certificate that Vault issued for the node's own key. Times are seconds since 1970."""

    kind: Literal["tls", "login", "ssh"]
    mount: str
    serial_number: str
    not_before: int
    expiration: int
    dest: str | None = None
    """Its file on the node."""
    pem: str | None = None
    """The certificate itself, if Vault has not stored it and so cannot revoke it by its serial number."""
    auth: str | None = None
    """The mount of the `cert` auth method, for a login certificate."""
    revoked: bool = False
    extra: Mapping[str, Any] = dataclasses.field(default_factory=dict, compare=False)


@dataclasses.dataclass(frozen=True)
class Secret:
    """Names one version of a secret that the node was given. The record never holds a value."""

    path: str
    field: str | None
    """None if the node got every field."""
    version: int | None
    """None on KV version 1."""
    created_time: str | None = None
    """When Vault created that version. A secret that is destroyed and written again reuses its version numbers."""
    withdrawn: Cause | None = None
    """Set when the node is withdrawn. It stays set after a readmission, since the old host still knows the value."""
    rotated: bool = False
    """An operator has said that the value was replaced, where we could not compare it."""
    extra: Mapping[str, Any] = dataclasses.field(default_factory=dict, compare=False)


@dataclasses.dataclass(frozen=True)
class Withdrawal:
    """Describes the node's last withdrawal."""

    cause: Cause
    time: int
    note: str = ""
    complete: bool = False
    """Every step has succeeded: the pin is removed, the certificates are revoked and the login is ended."""
    readmitted: bool = False
    """A rebuilt host may enroll under this ID. The state stays `withdrawn` until one does."""
    extra: Mapping[str, Any] = dataclasses.field(default_factory=dict, compare=False)


@dataclasses.dataclass(frozen=True)
class Record:
    """Holds all that the registry knows of one ID.

    `host` and `attestor` are None if it was withdrawn before it enrolled.
    """

    id: str
    state: Literal["enrolled", "withdrawn"]
    host: str | None = None
    attestor: str | None = None
    attributes: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """Where the attestor found the node: for `aws`, its `account_id` and `region`."""
    enrolled_at: int | None = None
    """When the node last enrolled with a new name or new keys."""
    host_keys: tuple[str, ...] = ()
    former_host_keys: tuple[str, ...] = ()
    """Keys that were replaced. A host certificate may still vouch for one, so a withdrawal revokes these too."""
    revoked_host_keys: tuple[str, ...] = ()
    certificates: tuple[Certificate, ...] = ()
    login_mounts: tuple[str, ...] = ()
    """The auth mounts at which the node could ever log in. A token can outlive the certificate that it came from."""
    secrets: tuple[Secret, ...] = ()
    withdrawal: Withdrawal | None = None
    extra: Mapping[str, Any] = dataclasses.field(default_factory=dict, compare=False)

    @property
    def trusted_keys(self) -> tuple[str, ...]:
        """The host keys that ssh may accept for this ID."""
        return self.host_keys if self.state == "enrolled" else ()

    @property
    def is_banned(self) -> bool:
        """Whether no host at all may enroll under this ID."""
        return self.state == "withdrawn" and not (self.withdrawal and self.withdrawal.readmitted)

    @property
    def is_fully_withdrawn(self) -> bool:
        """Whether the node is withdrawn, and no step of that is left to do."""
        return self.state == "withdrawn" and bool(self.withdrawal and self.withdrawal.complete)


def check_id(node_id: str) -> str:
    """Return the ID if it is valid. It becomes a part of Vault paths, ssh options and certificates."""
    if not ID.fullmatch(node_id) or not node_id.strip("."):
        raise GatehouseError(
            f"{node_id[:100]!r} is not a node's ID. An ID has 1 to 64 lower-case letters, digits, dots, hyphens and "
            "underscores, and not only dots."
        )
    return node_id


def to_json(record: Record) -> dict[str, Any]:
    """Return the record as it is stored, and as the lookup node_records returns it."""
    return {"format": FORMAT, "version": VERSION, **_plain(record)}


def from_json(data: Mapping[str, Any], path: str) -> Record:
    """Return the record that is stored at `path`. Refuse any other secret, and quote nothing from it."""
    version: Any = data.get("version")
    if data.get("format") != FORMAT or not _is_number(version) or version < 1:
        raise GatehouseError(
            f"The secret '{path}' is not a node's record, and is left as it is. Move it out of the registry's folder, "
            "or give the registry a folder of its own."
        )
    if version > VERSION:
        raise GatehouseError(
            f"The record '{path}' has format version {version}, and this release reads version {VERSION}. "
            "Upgrade the collection gatehouse.core."
        )
    try:
        record: Record = _parse(Record, {name: data[name] for name in data.keys() - {"format", "version"}})
        if record.id != path.rpartition("/")[2]:
            raise _InvalidFieldError("id")
    except _InvalidFieldError as field:
        raise GatehouseError(
            f"The record '{path}' is damaged: its field {field} is missing or wrong. Restore an earlier version with "
            f"`vault kv rollback -version=VERSION {path}`."
        ) from None
    return record


class _InvalidFieldError(Exception):
    """Names a field of a stored record that is missing, or has a value that the format does not allow."""


Check = Callable[[Any], bool]


def _matches(pattern: str) -> Check:
    compiled = re.compile(pattern, re.DOTALL)
    return lambda value: isinstance(value, str) and bool(compiled.fullmatch(value))


def _or_null(check: Check) -> Check:
    return lambda value: value is None or check(value)


def _list_of(check: Check) -> Check:
    return lambda value: isinstance(value, list) and all(map(check, value))


def _is_text(value: Any) -> bool:
    return isinstance(value, str)


def _is_number(value: Any) -> bool:
    return isinstance(value, int) and not isinstance(value, bool)


def _is_flag(value: Any) -> bool:
    return isinstance(value, bool)


def _is_object(value: Any) -> bool:
    return isinstance(value, dict)


_is_cause = _matches("id|terminated")
# Keys go into a known_hosts file, where a space or a line break would start something else.
_are_keys = _list_of(_matches(r"[a-z][A-Za-z0-9@.-]+ [A-Za-z0-9+/]+=*"))

# What each field of a stored object may hold. A field that has a default may be left out.
_CHECKS: dict[type, dict[str, Check]] = {
    Certificate: {
        "kind": _matches("tls|login|ssh"),
        "mount": _is_text,
        "serial_number": _matches("[0-9a-f]+(:[0-9a-f]+)*"),
        "not_before": _is_number,
        "expiration": _is_number,
        "dest": _or_null(_is_text),
        "pem": _or_null(_is_text),
        "auth": _or_null(_is_text),
        "revoked": _is_flag,
    },
    Secret: {
        "path": _is_text,
        "field": _or_null(_is_text),
        "version": _or_null(_is_number),
        "created_time": _or_null(_is_text),
        "withdrawn": _or_null(_is_cause),
        "rotated": _is_flag,
    },
    Withdrawal: {
        "cause": _is_cause,
        "time": _is_number,
        "note": _is_text,
        "complete": _is_flag,
        "readmitted": _is_flag,
    },
    Record: {
        "id": _matches(ID.pattern),
        "state": _matches("enrolled|withdrawn"),
        "host": _or_null(_is_text),
        "attestor": _or_null(_is_text),
        "attributes": lambda value: _is_object(value) and all(map(_is_text, value.values())),
        "enrolled_at": _or_null(_is_number),
        "host_keys": _are_keys,
        "former_host_keys": _are_keys,
        "revoked_host_keys": _are_keys,
        "certificates": _list_of(_is_object),
        "login_mounts": _list_of(_is_text),
        "secrets": _list_of(_is_object),
        "withdrawal": _or_null(_is_object),
    },
}
_NESTED = {"certificates": Certificate, "secrets": Secret, "withdrawal": Withdrawal}
_REQUIRED = {
    kind: [field.name for field in dataclasses.fields(kind) if field.default is field.default_factory]
    for kind in _CHECKS
}


def _parse(kind: type, data: Mapping[str, Any]) -> Any:
    """Return a stored object as an instance of its class."""
    checks = _CHECKS[kind]
    if missing := [name for name in _REQUIRED[kind] if name not in data]:
        raise _InvalidFieldError(missing[0])
    known, extra = {}, {}
    for name, value in data.items():
        if name not in checks:
            extra[name] = value
        elif checks[name](value):
            known[name] = _parse_value(value, _NESTED.get(name))
        else:
            raise _InvalidFieldError(name)
    return kind(**known, extra=extra)


def _parse_value(value: Any, kind: type | None) -> Any:
    if isinstance(value, list):
        return tuple(_parse_value(item, kind) for item in value)
    return _parse(kind, value) if kind and value is not None else value


def _plain(value: Any) -> Any:
    """Return a part of a record as JSON."""
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    if type(value) in _CHECKS:
        return {**value.extra, **{name: _plain(getattr(value, name)) for name in _CHECKS[type(value)]}}
    return value
