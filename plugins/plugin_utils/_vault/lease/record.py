# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The record in which `vault_lease` remembers a lease between runs.

Every later release must be able to read it. docs/deploy.md describes the format.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Container, Mapping

from ..._util.json_values import Json
from ..client import Client
from ..errors import VaultError
from ..kv import store
from ..kv.store import Place, Stored

FORMAT, VERSION = "gatehouse.core.vault_lease", 1
LEASE_FIELDS = {"path": str, "lease_id": str, "token_accessor": str}
RECORD_FIELDS = {**LEASE_FIELDS, "duration": int, "data": dict}


@dataclasses.dataclass(frozen=True)
class Lease:
    """Names a lease, the path that issued it, and the token that fetched it."""

    path: str
    lease_id: str
    token_accessor: str


@dataclasses.dataclass(frozen=True)
class Record:
    """Holds the current lease with its credential, and names the leases that it has replaced."""

    lease: Lease
    duration: int
    """The seconds for which the lease was issued, and for which it is renewed."""
    data: Json = dataclasses.field(repr=False)
    replaced: tuple[Lease, ...] = ()
    """Oldest first. An application may still be using any of them."""

    @property
    def leases(self) -> tuple[Lease, ...]:
        """The replaced leases, and then the current one."""
        return (*self.replaced, self.lease)

    def without(self, leases: Container[Lease]) -> Record:
        """Return the record without these replaced leases."""
        return dataclasses.replace(self, replaced=tuple(lease for lease in self.replaced if lease not in leases))


def parse(secret: Json, path: str) -> Record:
    """Return the record in a secret, or refuse a secret that this release cannot fully understand."""
    version = secret.get("version")
    if secret.get("format") != FORMAT or not isinstance(version, int) or version < 1:
        raise VaultError(
            f"'{path}' holds a secret that is no record of vault_lease, and it is left as it is. "
            "Give store a path of its own."
        )
    if version > VERSION:
        raise VaultError(
            f"The record in '{path}' has version {version}, and this gatehouse.core reads up to "
            f"version {VERSION}. Upgrade the collection."
        )
    entries = secret.get("replaced", [])
    damaged = _invalid_field(secret, RECORD_FIELDS)
    if not isinstance(entries, list) or any(_invalid_field(entry, LEASE_FIELDS) for entry in entries):
        damaged = "replaced"
    if damaged:
        raise VaultError(
            f"The record in '{path}' is damaged: it has no valid '{damaged}'. Restore an earlier version, "
            "or delete the secret to have a new lease issued."
        )
    current = _lease_in(secret)
    # Whatever the record says, the current lease must never be revoked as a replaced one.
    replaced = tuple(_lease_in(entry) for entry in entries if entry["lease_id"] != current.lease_id)
    return Record(current, secret["duration"], secret["data"], replaced)


def as_secret(record: Record) -> Json:
    """Return a record as it is stored. The field `replaced` is left out while it is empty."""
    secret = {"format": FORMAT, "version": VERSION, **dataclasses.asdict(record.lease)}
    secret |= {"duration": record.duration, "data": record.data}
    if record.replaced:
        secret["replaced"] = [dataclasses.asdict(lease) for lease in record.replaced]
    return secret


def _invalid_field(entry: object, types: Mapping[str, type]) -> str | None:
    """Return the name of a field that is missing, empty or of another type. Only a dict may be empty."""
    for name, kind in types.items():
        value = entry.get(name) if isinstance(entry, dict) else None
        if not isinstance(value, kind) or not (value or kind is dict):
            return name
    return None


def _lease_in(entry: Json) -> Lease:
    return Lease(**{name: entry[name] for name in LEASE_FIELDS})


def read(client: Client, place: Place) -> tuple[Stored, Record | None]:
    """Return the secret, which a later write must name, and the record in it. That is None if the secret is absent."""
    stored = store.read(client, place)
    return stored, None if stored.data is None else parse(stored.data, place.path)


def write(client: Client, place: Place, record: Record, replacing: Stored) -> bool:
    """Store a record. Return False if another run has changed the secret since it was read."""
    # Version 1 has no check-and-set, so this read only narrows the race.
    if place.mount.kv_version == 1 and store.read(client, place) != replacing:
        return False
    return store.write(client, place, as_secret(record), replacing) is not None


def delete(client: Client, place: Place, stored: Stored) -> None:
    """Delete the record that was read, and not one that another run has written since."""
    if stored.version is not None:
        store.delete(client, place, [stored.version])
    elif store.read(client, place) == stored:
        store.delete(client, place)
