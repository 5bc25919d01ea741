# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What `vault_lease` remembers between runs. Every later release must open it: docs/deploy.md gives the format."""

from __future__ import annotations

import dataclasses

from ..._util.json_values import Json
from ..client import Client
from ..errors import VaultError
from ..http.messages import Call
from ..kv import store
from ..kv.store import Place, Stored

FORMAT, VERSION = "gatehouse.core.vault_lease", 1
FIELDS = {"path": str, "lease_id": str, "duration": int, "token_accessor": str, "data": dict}


@dataclasses.dataclass(frozen=True)
class Record:
    path: str
    lease_id: str
    duration: int
    """The seconds for which the lease was issued, and for which it is renewed."""
    token_accessor: str
    data: Json = dataclasses.field(repr=False)


def parse(found: Stored, place: Place) -> Record | None:
    if (secret := found.data) is None:
        return None
    version = secret.get("version")
    if secret.get("format") != FORMAT or not isinstance(version, int) or version < 1:
        raise VaultError(
            f"'{place.path}' holds a secret that is no record of vault_lease, and it is left as it is. "
            "Give store a path of its own."
        )
    if version > VERSION:
        raise VaultError(
            f"The record in '{place.path}' has version {version}, and this gatehouse.core reads up to "
            f"version {VERSION}. Upgrade the collection."
        )
    for name, kind in FIELDS.items():
        if not isinstance(secret.get(name), kind) or not (secret[name] or kind is dict):
            raise VaultError(
                f"The record in '{place.path}' is damaged: it has no valid '{name}'. Restore an earlier version, "
                "or delete the secret to have a new lease issued."
            )
    return Record(**{name: secret[name] for name in FIELDS})


def write(client: Client, place: Place, record: Record, replacing: Stored) -> bool:
    """Store a record, unless another run has changed the secret since it was read."""
    if place.mount.kv_version == 1 and store.read(client, place) != replacing:
        return False
    secret = {"format": FORMAT, "version": VERSION, **dataclasses.asdict(record)}
    return store.write(client, place, secret, replacing) is not None


def delete(client: Client, place: Place, found: Stored) -> None:
    """Delete the record that was read, and not one that another run has written since."""
    if place.mount.kv_version == 2:
        client.fetch(Call("POST", place.api_path("delete"), {"versions": [found.version]}))
    elif store.read(client, place) == found:
        client.fetch(Call("DELETE", place.path))
