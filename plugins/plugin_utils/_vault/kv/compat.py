# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The KV operations that community.hashi_vault also has, with its result shapes."""

from __future__ import annotations

from typing import Any

from ..._util.json_values import Json, given
from .. import diagnosis, paths
from ..client import Client
from ..errors import AbsentError, VaultError
from ..http.messages import Call, api_call
from ..mounts import Mount
from ..paths import join
from . import store, values


def read_v1(client: Client, mount: str, name: str) -> Json:
    call = Call("GET", join(mount, name))
    reply = client.send_cached(call)
    response = client.accept(reply, kv_version=1)
    if not isinstance(response.get("data"), dict):
        if client.kv_version_of(call.path):
            raise store.incomplete(call, reply.status, "the secret's data")
        raise VaultError(f"'{call.path}' is no KV secret. Read it with vault_read.")
    client.mask_data(response["data"])
    return response


def read_v2(client: Client, mount: str, name: str, version: int | None) -> Json:
    if version and version < 0:
        raise VaultError(f"There is no version {version}: they count from 1. Leave out version to read the latest.")
    call = Call("GET", join(mount, "data", name), query=(("version", str(version)),) if version else ())
    reply = client.send_cached(call)
    response = client.accept(reply, kv_version=2)
    if not _looks_versioned(response):
        _insist_on_v2(client, call)
        if client.kv_version_of(call.path) != 2:
            raise VaultError(f"'{call.path}' is no KV version 2 secret. Check engine_mount_point.")
    if not (_looks_versioned(response) and isinstance(response["data"]["data"], dict)):
        raise store.incomplete(call, reply.status, "the secret's data")
    client.mask_data(response["data"]["data"])
    return response


def kv1_get(client: Client, options: Json) -> Json:
    raw = read_v1(client, options["engine_mount_point"], options["path"])
    metadata = {key: value for key, value in raw.items() if key != "data"}
    return {"raw": raw, "data": raw["data"], "secret": raw["data"], "metadata": metadata}


def kv2_get(client: Client, options: Json) -> Json:
    raw = read_v2(client, options["engine_mount_point"], options["path"], options.get("version"))
    return {"raw": raw, "data": raw["data"], "secret": raw["data"]["data"], "metadata": raw["data"]["metadata"]}


def kv2_write(client: Client, options: Json) -> Json:
    path, data = join(options["engine_mount_point"], "data", options["path"]), options["data"]
    client.mask_data(data)
    client.warn_of_empty_segments(options["path"])
    if flaw := values.flaw(data, path, kv_version=2):
        raise flaw
    if options["read_before_write"] and _holds(client, Call("GET", path), data):
        return {"changed": False}
    call = Call("POST", path, {"data": data, "options": given(options, ("cas",))})
    _insist_on_v2(client, call)
    reply = client.send(call)
    raw = client.accept(reply)
    store.version_in(call, reply, raw.get("data"))
    return {"changed": True, "raw": raw}


def kv2_delete(client: Client, options: Json) -> Json:
    mount, name, versions = options["engine_mount_point"], options["path"], options.get("versions")
    call = (
        Call("DELETE", join(mount, "data", name))
        if versions is None
        else Call("POST", join(mount, "delete", name), {"versions": versions})
    )
    paths.refuse_empty_segments(name)
    if versions == []:
        client.warn(f"versions is empty, so nothing of '{name}' is deleted. Leave it out to delete the latest.")
        return {"changed": False, "data": {}}
    _insist_on_v2(client, call)
    return {"changed": True, "data": client.fetch(call)}


def hashi_vault(client: Client, options: Json) -> Json:
    """Return the lookup's entries for one term."""
    target, colon, field = options["secret"].rpartition(":")
    call = api_call("GET", target if colon else field)
    # A version 1 secret may have keys named data and metadata too, so the mount is asked: first, because the read
    # may spend the token's last use.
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


def field_of(data: Json, field: str, path: str) -> Any:
    if field not in data:
        raise AbsentError(
            f"No such field: '{path}' does not contain the field '{field}'. "
            f"Its fields: {', '.join(list(data)[:30]) or 'none'}."
        )
    return data[field]


def _holds(client: Client, call: Call, data: Json) -> bool:
    reply = client.send(call)
    if client.check_mode and reply.is_unmounted:
        return False
    return values.same(store.stored_in(client, call, reply, kv_version=2).data, data)


def _looks_versioned(response: Json) -> bool:
    data = response.get("data")
    return isinstance(data, dict) and "data" in data and "metadata" in data


def _insist_on_v2(client: Client, call: Call) -> None:
    """A version 1 mount would take the call, and store something else somewhere else."""
    client.stop_in_check_mode(call)
    mount = client.mount_of(call.path)
    if isinstance(mount, Mount) and (mistake := diagnosis.wrong_version(mount, call, assumed=2)):
        raise mistake
