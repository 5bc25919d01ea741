# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Reads and writes KV secrets by the path that `vault kv get` takes, on either KV version.

These are the lookup and the task `vault_secret`, and the lookup `vault_secret_tree`.
"""

from __future__ import annotations

import json
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any, TypedDict

from ..._broker import protocol
from ..._util.json_values import Json, same_json
from .. import diagnosis, paths, redaction
from ..client import Client
from ..errors import AbsentError, VaultError
from ..paths import join
from . import compat, store, write_batch
from .desired_state import DesiredState, Rotation, SecretOptions
from .write_batch import Outcome

MOST_AT_ONCE = 16


class _RequiredGetOptions(TypedDict):
    """Holds the options that are always sent."""

    path: str


class GetOptions(_RequiredGetOptions, total=False):
    """Holds the options of the lookup `vault_secret`."""

    field: str
    version: int
    default: bool
    """Whether the lookup has a default. Its value stays in the worker."""


class TreeOptions(TypedDict):
    """Holds the options of the lookup `vault_secret_tree`."""

    path: str
    max_secrets: int


# One secret


def get(client: Client, options: GetOptions) -> Json:
    """Return a secret or one field as `value`, with its `version` and `created_time`, which are None on KV version 1.

    An empty result tells the lookup to use its default.
    """
    try:
        place = store.locate(client, options["path"])
    except store.NotYetMountedError:
        if options.get("default"):
            return {}
        raise
    client.warn_of_empty_segments(options["path"])
    try:
        value, metadata = _read(client, place, options.get("version"))
        if "field" in options:
            value = compat.field_of(value, options["field"], options["path"])
            _mask_whatever_its_name(client, value)
    except AbsentError:
        if not options.get("default"):
            raise
        if advice := diagnosis.repeated_segment_advice(place.api_path(), place.mount):
            client.warn(f"vault_secret returns its default for '{options['path']}'. {advice}")
        return {}
    return {"value": value, "version": metadata.get("version"), "created_time": metadata.get("created_time")}


def ensure(client: Client, options: SecretOptions) -> Json:
    """Bring a secret into the state that the task describes, and return the task's result."""
    path = join(options["path"])
    desired = DesiredState.from_options(options, Rotation(client, path) if options["rotate"] else None)
    client.mask_data(desired.data)
    if desired.state == "present":
        client.warn_of_empty_segments(options["path"])
    else:
        paths.refuse_empty_segments(options["path"])

    before, after, stored = _predict(client, path, desired) if client.check_mode else _apply(client, path, desired)

    changed, diff = not same_json(before, after), redaction.diff_of_keys(path, before, after)
    if changed and desired.state == "destroyed":
        diff = store.with_destruction_note(diff)
    result = {"changed": changed, "version": None if stored.data is None else stored.version, "diff": diff}
    if desired.recipes and stored.data:
        client.mask_data(stored.data)
        _mask_whatever_its_name(client, [stored.data[field] for field in desired.recipes])
        result["secret"] = stored.data
    return result


def _read(client: Client, place: store.Place, version: int | None) -> tuple[Json, Json]:
    """Return a secret's data and its metadata, which is empty on KV version 1."""
    if place.mount.kv_version == 2:
        content = compat.read_v2(client, place.mount.path, place.name, version)["data"]
        return content["data"], content["metadata"] or {}
    if version:
        raise VaultError(f"'{place.mount.path}' is a KV version 1 mount, which keeps no versions. Leave out version.")
    return compat.read_v1(client, place.mount.path, place.name)["data"], {}


def _apply(client: Client, path: str, desired: DesiredState) -> Outcome:
    """Make the change in a write batch, and note the fields that it has rotated."""
    place = store.locate(client, path)
    # One host's bad data is refused here, so that it does not hold up the write that it would share with others.
    store.check_storable(desired.data, path, place.mount.kv_version)
    outcome = write_batch.apply(client, place, desired)
    if desired.rotation:
        desired.rotation.confirm(*desired.recipes)
    return outcome


def _predict(client: Client, path: str, desired: DesiredState) -> Outcome:
    """Return what `_apply` would. It joins no write batch, so its changes can never be part of another host's write."""
    try:
        place = store.locate(client, path)
    except store.NotYetMountedError:
        if desired.state != "present":
            store.warn_of_missing_mount(client, path)
        after = desired.applied_to(None, client)
        return Outcome(None, after, store.Stored(after, None))
    current = write_batch.read_current(client, place, desired)
    if desired.is_met_by(current.data):
        return Outcome(current.data, current.data, current)
    after = desired.applied_to(current.data, client)
    if after is not None:
        store.check_writable(place, after)
    next_version = None if current.version is None else current.version + 1
    return Outcome(current.data, after, store.Stored(after, next_version))


def _mask_whatever_its_name(client: Client, value: Any) -> None:
    """Mask a field that was asked for by name, or generated. Such a field is taken for a secret."""
    if client.settings.mask != "none":
        client.mask_values(redaction.texts(value))


# A tree of secrets


def get_tree(client: Client, options: TreeOptions) -> Json:
    """Return the secrets below a folder as `value`, by their paths below it.

    They are read in parallel. If one of them cannot be read, that is an error, and no part of the tree is returned.
    """
    if options["max_secrets"] < 1:
        raise VaultError("The option max_secrets must be 1 or more.")
    try:
        top = store.locate_folder(client, options["path"])
    except store.NotYetMountedError:
        return {"value": {}}
    client.warn_of_empty_segments(options["path"].removesuffix("/"))

    def fetch(name: str) -> Json | None:
        return store.read(client, top.below(name), cached=True).data

    tree, size = {}, 0
    pool = ThreadPoolExecutor(MOST_AT_ONCE)
    try:
        names = _list_tree(client, top, options["max_secrets"], pool)
        for name, data in zip(names, pool.map(fetch, names)):
            if data is not None:
                tree[name] = data
                client.mask_data(data)
                size += len(json.dumps(data))
                if size > protocol.LIMIT:
                    raise VaultError(
                        f"The secrets below '{top.path}' are over the limit of {protocol.LIMIT >> 20} MiB together. "
                        "Read its folders one by one."
                    )
    finally:
        pool.shutdown(cancel_futures=True)
    if not names and (advice := diagnosis.repeated_segment_advice(top.api_path(), top.mount)):
        client.warn(f"There is no secret below '{top.path}'. {advice}")
    return {"value": tree}


def _list_tree(client: Client, top: store.Place, max_secrets: int, pool: Executor) -> list[str]:
    """List the tree level by level, so that one that is too large is refused before any secret is read."""
    names: list[str] = []
    folders = [""]
    while folders:
        level, folders = folders, []
        for folder, keys in zip(level, pool.map(lambda folder: store.list_folder(client, top.below(folder)), level)):
            for key in keys:
                if key.endswith("/"):
                    folders.append(folder + key)
                else:
                    names.append(folder + key)
            # Each folder holds at least one secret.
            if len(names) + len(folders) > max_secrets:
                raise VaultError(
                    f"There are more than {max_secrets} secrets below '{top.path}'. Read a smaller folder, or "
                    "raise max_secrets."
                )
    return sorted(names)
