# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The KV operations that community.hashi_vault also has, with its result shapes."""

from __future__ import annotations

from decimal import Decimal
from typing import Any

from ..client import diagnosis
from ..client.calls import Call, Json, Reply, api_call, join, leaves
from ..client.client import Client
from ..client.errors import AbsentError, VaultError
from ..client.mounts import Mount
from . import api


def read_v1(client: Client, mount: str, name: str) -> Json:
    call = Call("GET", join(mount, name))
    response = client.accept(call, client.read_kv(call), kv_version=1)
    if not isinstance(response.get("data"), dict):
        raise VaultError(f"'{call.path}' is no KV secret. Read it with vault_read.")
    client.mask(response["data"])
    return response


def read_v2(client: Client, mount: str, name: str, version: int | None) -> Json:
    call = Call("GET", join(mount, "data", name), query=(("version", str(version)),) if version else ())
    response = client.accept(call, client.read_kv(call), kv_version=2)
    if not _looks_versioned(response):
        _insist_on_v2(client, call)
        raise VaultError(f"'{call.path}' is no KV version 2 secret. Check engine_mount_point.")
    client.mask(response["data"]["data"])
    return response


def kv1_get(client: Client, options: Json) -> Json:
    raw = read_v1(client, options["engine_mount_point"], options["path"])
    metadata = {key: value for key, value in raw.items() if key != "data"}
    return {"raw": raw, "data": raw["data"], "secret": raw["data"], "metadata": metadata}


def kv2_get(client: Client, options: Json) -> Json:
    raw = read_v2(client, options["engine_mount_point"], options["path"], options.get("version"))
    return {"raw": raw, "data": raw["data"], "secret": raw["data"]["data"], "metadata": raw["data"]["metadata"]}


def kv2_write(client: Client, options: Json) -> Json:
    call = write_call(join(options["engine_mount_point"], "data", options["path"]), options["data"], options.get("cas"))
    client.mask(options["data"])
    if options["read_before_write"] and same(latest(client, call.path)[0], options["data"]):
        return {"changed": False}
    _insist_on_v2(client, call)
    return {"changed": True, "raw": client.fetch(call)}


def kv2_delete(client: Client, options: Json) -> Json:
    mount, name, versions = options["engine_mount_point"], options["path"], options.get("versions")
    call = (
        Call("POST", join(mount, "delete", name), {"versions": versions})
        if versions
        else Call("DELETE", join(mount, "data", name))
    )
    _insist_on_v2(client, call)
    return {"changed": True, "data": client.fetch(call)}


def hashi_vault(client: Client, options: Json) -> Json:
    """Return the lookup's entries for one term."""
    target, colon, field = options["secret"].rpartition(":")
    call = api_call("GET", target if colon else field)
    # A version 1 secret may have keys named data and metadata too, so the mount is asked: first, because the read
    # may spend the token's last use.
    may_be_versioned = "/data/" in call.path and client.kv_version_of(call.path) != 1
    response = api.get(client, call)
    data = response.get("data")
    if may_be_versioned and _looks_versioned(response):
        data = response["data"]["data"]
    client.mask(data)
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
            f"No such field: '{path}' has no '{field}'. Its fields: {', '.join(list(data)[:30]) or 'none'}."
        )
    return data[field]


def latest(client: Client, path: str) -> tuple[Json | None, int]:
    """Return a version 2 secret's current data, or None if it is absent, and the version that a write must name."""
    call = Call("GET", path)
    reply = client.send(call)
    response = (reply.body or {}) if is_absence(reply) else client.accept(call, reply, kv_version=2)
    data = response.get("data") or {}
    return data.get("data"), (data.get("metadata") or {}).get("version", 0)


def is_absence(reply: Reply) -> bool:
    """Whether the KV engine itself says that nothing is there, rather than Vault's router or a proxy."""
    body = reply.body or {}
    return reply.status == 404 and (body.get("errors") == [] or "metadata" in (body.get("data") or {}))


def write_call(path: str, data: Json, cas: int | None) -> Call:
    call = Call("POST", path, {"data": data, "options": {} if cas is None else {"cas": cas}})
    if any(isinstance(leaf, int) and not _survives(leaf) for leaf in leaves(data)):
        raise VaultError(
            f"KV version 2 would round an integer in the data for '{path}', as it is beyond 2^53. Quote it."
        )
    return call


def same(one: Any, other: Any) -> bool:
    """Compare as JSON does. To Python, true is 1."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same, one, other))
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


def _survives(number: int) -> bool:
    """KV version 2 keeps a number as a float, and gives back its shortest digits: below 1e21, with no exponent."""
    return abs(number) < 10**21 and Decimal(repr(float(number))) == number


def _looks_versioned(response: Json) -> bool:
    data = response.get("data")
    return isinstance(data, dict) and "data" in data and "metadata" in data


def _insist_on_v2(client: Client, call: Call) -> None:
    """A version 1 mount would take the call, and store something else somewhere else."""
    client.hold_back(call)
    mount = client.mount_of(call.path)
    if isinstance(mount, Mount) and (mistake := diagnosis.wrong_version(mount, call, assumed=2)):
        raise mistake
