# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Operations on API paths. Each returns the result of the task of its name.

The option `default` only says that there is one. An empty result then tells the plugin to use it.
"""

from __future__ import annotations

import re
from typing import Any

from ..._util.json_values import Json
from .. import paths
from ..client import Client
from ..errors import AbsentError, OversizeError, VaultError
from ..http.messages import Call, Reply, api_call
from ..kv import store, values
from ..mounts import Mount
from ..resource import reconcile

REVOKES_BY_PREFIX = re.compile(r"sys/(leases/)?revoke-(prefix|force)/")


def read(client: Client, options: Json) -> Json:
    call = api_call("GET", options["path"])
    reply = client.send_read(call)
    try:
        if reply.is_absent and reply.status != 404:
            raise AbsentError(
                f"The path '{call.path}' doesn't seem to exist: {reply.errors or 'it is empty'}.",
                status=reply.status,
            )
        return {"data": _answer(client, call, reply)}
    except VaultError as error:
        is_absent = isinstance(error, AbsentError) or (client.check_mode and reply.is_unmounted)
        if is_absent and options.get("default"):
            return {}
        raise


def list_(client: Client, options: Json) -> Json:
    call = api_call("GET", options["path"])
    try:
        return {"data": client.list_all(call)}
    except VaultError as error:
        if options.get("default") and (
            isinstance(error, AbsentError)
            or (client.check_mode and error.status == 404 and client.send(call).is_unmounted)
        ):
            return {}
        raise


def write(client: Client, options: Json) -> Json:
    call = api_call("POST", options["path"], body=options["data"], wrap_ttl=options.get("wrap_ttl"))
    client.mask_data(call.body)
    _guard(client, call, paths.path_of(options["path"]))
    if "creates" not in options:
        return _write(client, call)
    proof = api_call("GET", options["creates"], is_probe=True)
    if not _exists(client, proof):
        # Of the hosts that find it missing together, only the first may write.
        with client.write_lock(proof.path):
            if client.check_mode or not _exists(client, proof):
                return _write(client, call)
    return {"changed": False, "data": {}}


def delete(client: Client, options: Json) -> Json:
    """Vault answers alike whether or not there was something to delete, so the path is read before and after."""
    call = api_call("DELETE", options["path"])
    paths.refuse_empty_segments(paths.path_of(options["path"]))
    responses: list[Json] = [{}]
    before, after = reconcile.settle(
        client,
        call.path,
        read=lambda: _glimpse(client, call.path),
        is_done=lambda held: held is None,
        write=lambda _held: responses.append(client.fetch(call)),
    )
    # Some paths, such as sys/config/cors, only go back to their defaults. One that shows no fields cannot tell.
    after = None if client.check_mode else after or None
    changed = not values.same(before, after)
    return {"changed": changed, "data": responses[-1], "diff": values.diff(call.path, before, after)}


def _write(client: Client, call: Call) -> Json:
    result = {"changed": True, "data": {}, "diff": values.diff(call.path, None, call.body)}
    if client.check_mode:
        return result
    reply = client.send(call)
    response = _answer(client, call, reply)
    if isinstance(response, str):
        client.warn(f"Vault's reply to '{call.path}' is not JSON, so it is returned as text.")
        return result | {"data": response}
    is_confirmed = call.wrap_ttl or "version" in (response.get("data") or {})
    if not is_confirmed and "/data/" in call.path and _kv_endpoint(client, call.path) == (2, "data"):
        raise store.incomplete(call, reply.status, "the secret's version")
    return result | {"data": response}


def _answer(client: Client, call: Call, reply: Reply) -> Any:
    """Return Vault's response, or the text of a file such as pki/ca/pem."""
    if not reply.is_file:
        response = client.accept(reply)
        client.mask_data(response.get("data"))
        return response
    if client.kv_version_of(call.path):
        raise store.incomplete(call, reply.status, "the JSON that a KV mount answers with")
    return reply.text


def _guard(client: Client, call: Call, written: str) -> None:
    """Hold a raw write to the rules of the KV tasks. Few writes come near one, and only those ask for their mount."""
    body = call.body or {}
    if REVOKES_BY_PREFIX.match(call.path):
        paths.refuse_empty_segments(written)
    if not (paths.has_empty_segment(written) or values.flaw(body, call.path, kv_version=2)):
        return
    kv_version, endpoint = _kv_endpoint(client, call.path)
    if endpoint in ("delete", "destroy"):
        paths.refuse_empty_segments(written)
    elif kv_version:
        client.warn_of_empty_segments(written)
        if flaw := values.flaw(body.get("data") if kv_version == 2 else body, call.path, kv_version):
            raise flaw


def _kv_endpoint(client: Client, path: str) -> tuple[int | None, str]:
    """Return the KV version of a path's mount, and on version 2 the endpoint, such as `data`."""
    mount = client.mount_of(path)
    if not isinstance(mount, Mount):
        return None, ""
    if mount.kv_version == 2:
        return 2, mount.below(path).partition("/")[0]
    return 1 if mount.engine == "cubbyhole" else mount.kv_version, ""


def _exists(client: Client, call: Call) -> bool:
    try:
        reply = client.send(call)
    except OversizeError:
        return True
    if reply.is_absent:
        return False
    if not reply.is_file or client.kv_version_of(call.path):
        client.accept(reply)
    return True


def _glimpse(client: Client, path: str) -> Json | None:
    """Return a path's fields, or None if it is absent. One that cannot be read may well exist, and has no fields."""
    call = Call("GET", path, is_probe=True)
    try:
        reply = client.send(call)
    except OversizeError:
        return {}
    if reply.is_absent:
        return None
    if reply.status in (403, 405) or reply.is_file:
        return {}
    return client.accept(reply).get("data") or {}
