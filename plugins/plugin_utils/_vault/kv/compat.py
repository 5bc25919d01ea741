# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The KV operations that community.hashi_vault also has, with the results that it gives them."""

from __future__ import annotations

import contextlib
from typing import Any, TypedDict

from ..._util.json_values import Json, same_json
from .. import diagnosis, paths
from ..adapter import KvV2
from ..client import Client
from ..errors import AbsentError, VaultError
from ..http.messages import Call, Reply, api_call
from ..mounts import Mount
from ..paths import join
from . import store


class PathOptions(TypedDict):
    """Holds the options that name a secret."""

    engine_mount_point: str
    path: str


class GetOptions(PathOptions, total=False):
    """Holds the options of `vault_kv2_get`."""

    version: int


class _RequiredWriteOptions(PathOptions):
    """Holds the options that are always sent."""

    data: Json
    read_before_write: bool


class WriteOptions(_RequiredWriteOptions, total=False):
    """Holds the options of `vault_kv2_write`."""

    cas: int


class DeleteOptions(PathOptions, total=False):
    """Holds the options of `vault_kv2_delete`."""

    versions: list[int]


class TermOptions(TypedDict):
    """Holds the options of one term of the lookup `hashi_vault`."""

    secret: str
    return_format: str


def kv1_get(client: Client, options: PathOptions) -> Json:
    """Perform `vault_kv1_get`."""
    raw = read_v1(client, options["engine_mount_point"], options["path"])
    metadata = {key: value for key, value in raw.items() if key != "data"}
    return {"raw": raw, "data": raw["data"], "secret": raw["data"], "metadata": metadata}


def kv2_get(client: Client, options: GetOptions) -> Json:
    """Perform `vault_kv2_get`."""
    raw = read_v2(client, options["engine_mount_point"], options["path"], options.get("version"))
    return {"raw": raw, "data": raw["data"], "secret": raw["data"]["data"], "metadata": raw["data"]["metadata"]}


def kv2_write(client: Client, options: WriteOptions) -> Json:
    """Perform `vault_kv2_write`."""
    place, data = _assumed_place(options["engine_mount_point"], options["path"], kv_version=2), options["data"]
    client.mask_data(data)
    client.warn_of_empty_segments(options["path"])
    store.check_storable(data, place.api_path(), kv_version=2)
    if options["read_before_write"] and _is_stored(client, place, data):
        return {"changed": False}
    _require_version_2(client, Call("POST", place.api_path()))
    reply: Reply = KvV2(client.adapter()).create_or_update_secret(
        place.name, data, options.get("cas"), place.mount.path
    )
    raw = client.accept(reply)
    store.version_in(reply, raw.get("data"))  # Only a version shows that the write has reached Vault.
    return {"changed": True, "raw": raw}


def kv2_delete(client: Client, options: DeleteOptions) -> Json:
    """Perform `vault_kv2_delete`."""
    name, versions = options["path"], options.get("versions")
    place = _assumed_place(options["engine_mount_point"], name, kv_version=2)
    paths.refuse_empty_segments(name)
    if versions == []:
        client.warn(f"versions is empty, so nothing of '{name}' is deleted. Leave it out to delete the latest.")
        return {"changed": False, "data": {}}
    if client.check_mode:
        _warn_if_unmounted(client, place)
    _require_version_2(client, Call("DELETE", place.api_path()))
    return {"changed": True, "data": store.delete(client, place, versions)}


def hashi_vault(client: Client, options: TermOptions) -> Json:
    """Return the entries of the lookup `hashi_vault` for one term."""
    target, colon, field = options["secret"].rpartition(":")
    call = api_call("GET", target if colon else field)
    # A version 1 secret may have keys named data and metadata too, so we ask for the mount's version. We ask first,
    # because the read may spend the token's last use.
    may_be_versioned = "/data/" in call.path and client.kv_version_of(call.path) != 1
    response = client.accept(client.send_read(call))
    data = response.get("data")
    if may_be_versioned and _looks_versioned(response):
        data = response["data"]["data"]
    client.mask_data(data)
    if options["return_format"] == "raw":
        return {"entries": [response]}
    if not isinstance(data, dict):
        raise VaultError(f"The reply to '{call.path}' has no data. Ask for all of it with return_format=raw.")
    if options["return_format"] == "values":
        return {"entries": list(data.values())}
    return {"entries": [field_of(data, field, call.path) if colon and field else data]}


def read_v1(client: Client, mount: str, name: str) -> Json:
    """Return Vault's whole response for a secret of KV version 1, and have its secrets masked."""
    reply = store.send_read(client, _assumed_place(mount, name, kv_version=1), cached=True)
    response, call = client.accept(reply, kv_version=1), reply.call
    if not isinstance(response.get("data"), dict):
        if client.kv_version_of(call.path):
            raise store.incomplete(call, reply.status, "the secret's data")
        raise VaultError(f"'{call.path}' is no KV secret. Read it with vault_read.")
    client.mask_data(response["data"])
    return response


def read_v2(client: Client, mount: str, name: str, version: int | None) -> Json:
    """Return Vault's whole response for a secret of KV version 2, and have its secrets masked."""
    if version and version < 0:
        raise VaultError(f"There is no version {version}: they count from 1. Leave out version to read the latest.")
    reply = store.send_read(client, _assumed_place(mount, name, kv_version=2), version, cached=True)
    response, call = client.accept(reply, kv_version=2), reply.call
    if not _looks_versioned(response):
        _require_version_2(client, call)
        if client.kv_version_of(call.path) != 2:
            raise VaultError(f"'{call.path}' is no KV version 2 secret. Check engine_mount_point.")
    if not (_looks_versioned(response) and isinstance(response["data"]["data"], dict)):
        raise store.incomplete(call, reply.status, "the secret's data")
    client.mask_data(response["data"]["data"])
    return response


def field_of(data: Json, field: str, path: str) -> Any:
    """Return one field of a secret, or raise an error that lists the fields that it has."""
    if field not in data:
        raise AbsentError(
            f"No such field: '{path}' does not contain the field '{field}'. "
            f"Its fields: {', '.join(list(data)[:30]) or 'none'}."
        )
    return data[field]


def _assumed_place(mount: str, name: str, kv_version: int) -> store.Place:
    """Return a secret's place without asking Vault. These plugins are told the mount, and assume its version."""
    join(mount, name)  # An error for either part then quotes the whole path.
    return store.Place(Mount(join(mount), "kv", kv_version), join(name))


def _is_stored(client: Client, place: store.Place, data: Json) -> bool:
    """Tell whether a secret holds exactly this data already."""
    reply = store.send_read(client, place)
    if client.check_mode and reply.is_unmounted:
        return False
    return same_json(store.stored_in(client, reply, kv_version=2).data, data)


def _looks_versioned(response: Json) -> bool:
    data = response.get("data")
    return isinstance(data, dict) and "data" in data and "metadata" in data


def _require_version_2(client: Client, call: Call) -> None:
    """Refuse a call to a version 1 mount, which would take it, and store something else somewhere else."""
    client.stop_in_check_mode(call)
    mount = client.mount_of(call.path)
    if isinstance(mount, Mount) and (error := diagnosis.wrong_version(mount, call, assumed=2)):
        raise error


def _warn_if_unmounted(client: Client, place: store.Place) -> None:
    """Warn if a secret's mount is missing. In check mode no deletion is sent that would show it."""
    with contextlib.suppress(VaultError):
        if not isinstance(client.mount_of(place.path), Mount) and store.send_read(client, place).is_unmounted:
            store.warn_of_missing_mount(client, place.path)
