# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The broker's side of the node registry: versioned reads, check-and-set writes, and comparing secrets.

It knows nothing of a record's format. That is in `_registry`, which runs in the worker.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any, NamedTuple, TypedDict, TypeVar

from ..._util.json_values import Json
from ..._util.singleflight import Once
from ..._util.threads import map_in_parallel
from ..client import Client
from ..errors import VaultError, is_cancellation
from ..kv import store

T = TypeVar("T")

MOST_AT_ONCE = 16
# The cache's name for a listing. No ID has a slash.
LISTING = "/"


class ReadOptions(TypedDict):
    """Holds the options of `read`. With `ids` as None, it reads the whole folder."""

    folder: str
    ids: list[str] | None
    cached: bool


class WriteOptions(TypedDict):
    """Holds the options of `write`. `version` is the one that was read, or 0 for a new record."""

    folder: str
    id: str
    data: Json
    version: int


class Delivered(TypedDict):
    """Names one version of a secret that a node was given. With `field` as None, it got every field."""

    path: str
    field: str | None
    version: int | None
    created_time: str | None


class CompareOptions(TypedDict):
    """Holds the options of `compare`."""

    secrets: list[Delivered]


def read(client: Client, options: ReadOptions) -> Json:
    """Return the `data` and `version` of each ID. A missing one has version 0, and a deleted one has no data."""
    try:
        folder = _locate(client, options["folder"])
    except store.NotYetMountedError:
        return {"secrets": {name: {"data": None, "version": 0} for name in options["ids"] or ()}}

    def through_cache(name: str, fetch: Callable[[], T]) -> T:
        cache = _caches(client)
        if not options["cached"]:
            cache.pop(name, None)
        key = (client.settings.server, client.settings.auth, folder.path)
        return cache.setdefault(name, Once()).get(key, fetch, retry_if=is_cancellation)

    def read_one(name: str) -> Json:
        stored = through_cache(name, lambda: store.read(client, folder.below(name)))
        return {"data": stored.data, "version": stored.version}

    names = options["ids"]
    if names is None:
        names = through_cache(LISTING, lambda: _names(client, folder))
    return {"secrets": dict(zip(names, map_in_parallel(read_one, names, MOST_AT_ONCE)))}


def write(client: Client, options: WriteOptions) -> Json:
    """Write a record, unless another writer has come first. `written` tells which."""
    place = _locate(client, options["folder"]).below(options["id"])
    try:
        stored = store.write(client, place, options["data"], store.Stored(None, options["version"]))
    finally:
        for name in (options["id"], LISTING):
            _caches(client).pop(name, None)
    return {"written": stored is not None}


def compare(client: Client, options: CompareOptions) -> Json:
    """Return, for each delivered secret, an `outcome` (same, changed or unknown) and its `reason`. No value leaves."""
    versions = Once()

    def read_version(place: store.Place, version: int | None) -> _Version:
        return versions.get((place, version), lambda: _read_version(client, place, version))

    def compare_one(delivered: Delivered) -> Json:
        try:
            outcome, reason = _compare(client, delivered, read_version)
        except VaultError as error:
            if is_cancellation(error):
                raise
            outcome, reason = "unknown", str(error)
        return {"outcome": outcome, "reason": f"it cannot be compared. {reason}" if outcome == "unknown" else reason}

    return {"comparisons": map_in_parallel(compare_one, options["secrets"], MOST_AT_ONCE)}


class _Version(NamedTuple):
    """Holds one version of a secret. `data` is None if it is deleted, destroyed or too old to be kept."""

    data: Json | None
    created_time: str | None


def _compare(
    client: Client, delivered: Delivered, read_version: Callable[[store.Place, int | None], _Version]
) -> tuple[str, str]:
    """Return the outcome and the reason for one delivered secret."""
    place = store.locate(client, delivered["path"])
    if delivered["version"] is None or place.mount.kv_version != 2:
        return "unknown", "KV version 1 does not keep the value that was delivered."
    current = read_version(place, None).data
    if current is None:
        return "unknown", "The secret is deleted, and its last value may still be in use."
    old = read_version(place, delivered["version"])
    if old.data is None or delivered["created_time"] not in (None, old.created_time):
        return "unknown", f"Vault no longer has version {delivered['version']}, which was delivered."

    fields = list(old.data) if delivered["field"] is None else [delivered["field"]]
    kept = [field for field in fields if field in old.data and field in current]
    same = [field for field in kept if _as_delivered(old.data[field]) == _as_delivered(current[field])]
    if same == fields:
        return "same", "its value is still the one that was delivered."
    if same:
        return "unknown", f"The whole secret was delivered, and these fields have not changed: {', '.join(same)}."
    if removed := [field for field in fields if field not in kept]:
        return "unknown", f"These fields are removed, and their values may still be in use: {', '.join(removed)}."
    return "changed", ""


def _read_version(client: Client, place: store.Place, version: int | None) -> _Version:
    """Read a version, or with None the current one. `cache_ttl` does not apply, since a stale value could clear it."""
    reply = store.send_read(client, place, version)
    if reply.is_not_found:
        return _Version(None, None)
    client.accept(reply, 2)
    return _Version(reply.data.get("data"), (reply.data.get("metadata") or {}).get("created_time"))


def _as_delivered(value: Any) -> str:
    """Return a value as text, so that 1234 and "1234" are the same password."""
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True)


def _locate(client: Client, path: str) -> store.Place:
    """Return the place of the registry's folder, which needs the check-and-set of KV version 2."""
    folder = store.locate_folder(client, path)
    if folder.mount.kv_version != 2:
        raise VaultError(
            f"The registry '{folder.path}' is in a KV version 1 mount, where racing runs would overwrite each other. "
            "Give a folder in a KV version 2 mount."
        )
    return folder


def _names(client: Client, folder: store.Place) -> list[str]:
    """Return the names of the secrets in a folder, without its subfolders."""
    return [name for name in store.list_folder(client, folder) if not name.endswith("/")]


def _caches(client: Client) -> dict[str, Once]:
    """Return the run's cached reads, grouped by ID so that a write by any identity can drop them all.

    A read that is in flight at that moment fills a group which is already dropped.
    """
    return client.run.get_or_create("node records", dict)
