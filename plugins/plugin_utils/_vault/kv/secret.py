# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""`vault_secret`: a KV secret by the path that `vault kv get` takes, on a mount of either version."""

from __future__ import annotations

from typing import Any

from ..._util.json_values import Json
from .. import diagnosis, paths, redaction
from ..client import Client
from ..errors import AbsentError, VaultError
from ..paths import join
from . import compat, store, values, write_batch
from .desired_state import Wish


def get(client: Client, options: Json) -> Json:
    """An empty result tells the lookup to use its default."""
    try:
        place = store.locate(client, options["path"])
    except store.NotYetMountedError:
        if options.get("default"):
            return {}
        raise
    client.warn_of_empty_segments(options["path"])
    try:
        data, metadata = _read(client, place, options.get("version"))
        origin = {"version": metadata.get("version"), "created_time": metadata.get("created_time")}
        if "field" not in options:
            return {"value": data, **origin}
        value = compat.field_of(data, options["field"], options["path"])
    except AbsentError:
        if not options.get("default"):
            raise
        if advice := diagnosis.repeated_segment_advice(place.api_path(), place.mount):
            client.warn(f"vault_secret returns its default for '{options['path']}'. {advice}")
        return {}
    _hide(client, value)
    return {"value": value, **origin}


def ensure(client: Client, options: Json) -> Json:
    wish, path = Wish.of(options), join(options["path"])
    client.mask_data(wish.data)
    if wish.state == "present":
        client.warn_of_empty_segments(options["path"])
    else:
        paths.refuse_empty_segments(options["path"])
    before, after, stored = (_predict if client.check_mode else _fulfil)(client, path, wish)
    result = {
        "changed": not values.same(before, after),
        "version": None if stored.data is None else stored.version,
        "diff": values.diff(path, before, after),
    }
    if wish.recipes and stored.data:
        client.mask_data(stored.data)
        _hide(client, [stored.data[field] for field in wish.recipes])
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


def _fulfil(client: Client, path: str, wish: Wish) -> write_batch.Outcome:
    place = store.locate(client, path)
    # One host's flaw must not hold up the write that it would share with others.
    if flaw := values.flaw(wish.data, path, place.mount.kv_version):
        raise flaw
    return write_batch.fulfil(client, place, wish)


def _predict(client: Client, path: str, wish: Wish) -> write_batch.Outcome:
    """Check mode stands in no line, so that its changes can never be part of another host's write."""
    try:
        place = store.locate(client, path)
    except store.NotYetMountedError:
        after = wish.applied_to(None, client)
        return write_batch.Outcome(None, after, store.Stored(after, None))
    found = write_batch.look(client, place, wish)
    if wish.is_met_by(found.data):
        return write_batch.Outcome(found.data, found.data, found)
    if (after := wish.applied_to(found.data, client)) is not None:
        store.check(place, after)
    return write_batch.Outcome(
        found.data, after, store.Stored(after, None if found.version is None else found.version + 1)
    )


def _hide(client: Client, value: Any) -> None:
    """A field that is asked for by name, or generated, is a secret whatever its name."""
    if client.settings.mask != "none":
        client.mask_values(redaction.texts(value))
