# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The lookup and the task `vault_secret`: a KV secret by the path that `vault kv get` takes, on either KV version."""

from __future__ import annotations

from typing import Any, TypedDict

from ..._util.json_values import Json
from .. import diagnosis, paths, redaction
from ..client import Client
from ..errors import AbsentError, VaultError
from ..paths import join
from . import compat, store, values, write_batch
from .desired_state import DesiredState, SecretOptions
from .rotation import Rotation
from .write_batch import Outcome


class _RequiredGetOptions(TypedDict):
    """The options that are always sent."""

    path: str


class GetOptions(_RequiredGetOptions, total=False):
    """The options of the lookup `vault_secret`."""

    field: str
    version: int
    default: bool
    """Whether the lookup has a default. Its value stays in the worker."""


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

    changed, diff = not values.same(before, after), values.diff(path, before, after)
    if changed and desired.state == "destroyed":
        diff = values.with_destruction_note(diff)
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
    place = store.locate(client, path)
    # One host's bad data is refused here, so that it does not hold up the write that it would share with others.
    values.check_storable(desired.data, path, place.mount.kv_version)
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
