# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""`vault_secret`: a KV secret by the path that `vault kv get` takes, on a mount of either version."""

from __future__ import annotations

import random
import time

from ..client import diagnosis, mounts
from ..client.calls import Call, Json, join
from ..client.client import Client
from ..client.errors import AbsentError, VaultError
from . import kv


def get(client: Client, options: Json) -> Json:
    mount, name = _locate(client, options["path"])
    if mount.kv_version == 1 and options.get("version"):
        raise VaultError(f"'{mount.path}' is a KV version 1 mount, which keeps no versions. Leave out version.")
    try:
        if mount.kv_version == 1:
            data = kv.read_v1(client, mount.path, name)["data"]
        else:
            data = kv.read_v2(client, mount.path, name, options.get("version"))["data"]["data"]
        field = options.get("field")
        return {"value": data if field is None else kv.field_of(data, field, options["path"])}
    except AbsentError:
        if not options["has_default"]:
            raise
        api_path = join(mount.path, "data", name) if mount.kv_version == 2 else join(mount.path, name)
        if advice := diagnosis.likely_slip(api_path, mount):
            client.warn(f"vault_secret returns its default for '{options['path']}'. {advice}")
        return {}


def ensure(client: Client, options: Json) -> Json:
    if (options["state"] == "present") != (options.get("data") is not None):
        raise VaultError("vault_secret needs data with state present, and takes none with absent or destroyed.")
    client.mask(options.get("data"))
    mount, name = _locate(client, options["path"])
    deadline = time.monotonic() + client.settings.timeout
    turn = client.memory.write_lock(client.settings.server, join(mount.path, name))
    if turn.acquire(timeout=client.settings.timeout):
        try:
            while time.monotonic() < deadline:
                if result := (_ensure_v1 if mount.kv_version == 1 else _ensure_v2)(client, mount.path, name, options):
                    return result
                time.sleep(random.uniform(0, 0.1))
        finally:
            turn.release()
    raise VaultError(
        f"Other writers kept '{options['path']}' busy for {client.settings.timeout} seconds, and this change was not "
        "made. Check Vault's health, or raise timeout."
    )


def _ensure_v1(client: Client, mount: str, name: str, options: Json) -> Json:
    call = Call("GET", join(mount, name))
    reply = client.send(call)
    before = None if kv.is_absence(reply) else client.accept(call, reply, kv_version=1)["data"]
    after = _wanted(before, options)
    changed = not kv.same(before, after)
    if changed and after == {}:
        raise VaultError(f"KV version 1 cannot hold an empty secret. To remove '{call.path}', use state absent.")
    if changed and not client.check_mode:
        client.fetch(Call("DELETE", call.path) if after is None else Call("POST", call.path, after))
    return _result(changed, call.path, before, after, version=None)


def _ensure_v2(client: Client, mount: str, name: str, options: Json) -> Json | None:
    """Return the task's result, or None if another writer came between the read and the write."""
    path = join(mount, "data", name)
    before, version = kv.latest(client, path)
    after = _wanted(before, options)
    if options["state"] == "destroyed":
        call = Call("DELETE", join(mount, "metadata", name))
        changed = version > 0 or _has_metadata(client, call.path)
    else:
        changed = not kv.same(before, after)
        call = Call("DELETE", path) if after is None else kv.write_call(path, after, cas=version)
    if changed and not client.check_mode:
        reply = client.send(call)
        if reply.status == 400 and "check-and-set" in reply.complaint:
            return None
        client.accept(call, reply)
    return _result(changed, join(mount, name), before, after, version=None if after is None else version + changed)


def _has_metadata(client: Client, path: str) -> bool:
    """Metadata can exist before any version. A token that may destroy a secret need not be allowed to read it."""
    call = Call("GET", path)
    reply = client.send(call)
    return reply.status != 403 and not kv.is_absence(reply) and bool(client.accept(call, reply))


def _wanted(before: Json | None, options: Json) -> Json | None:
    if options["state"] != "present":
        return None
    return {**((before or {}) if options["merge"] else {}), **options["data"]}


def _result(changed: bool, path: str, before: Json | None, after: Json | None, version: int | None) -> Json:
    def outline(side: Json | None, other: Json | None, label: str) -> str:
        differs = {
            key
            for key, value in (side or {}).items()
            if key not in (other or {}) or not kv.same(value, (other or {})[key])
        }
        return "".join(f"{key}: ({label if key in differs else 'unchanged'})\n" for key in sorted(side or {}))

    diff = {"before": outline(before, after, "old value"), "after": outline(after, before, "new value")}
    return {"changed": changed, "version": version, "diff": {**diff, "before_header": path, "after_header": path}}


def _locate(client: Client, path: str) -> tuple[mounts.Mount, str]:
    path = join(path)
    mount = client.mount_of(path)
    if not isinstance(mount, mounts.Mount):
        if mount.status == 403 and "preflight" in mount.complaint:
            raise VaultError(
                f"No such mount, or permission denied on all of it: Vault shows this token no mount at the start of "
                f"'{path}'. The path begins with the mount, as for `vault kv get`.{diagnosis.kv_mounts(client)}"
            )
        # Whatever went wrong, it does not show that the secret is absent.
        raise VaultError(str(diagnosis.explain(client, Call("GET", f"{mounts.ENDPOINT}/{path}"), mount, None)))
    if mount.engine == "cubbyhole":
        mount = mounts.Mount(mount.path, mount.engine, kv_version=1)
    if not mount.kv_version:
        raise VaultError(f"'{mount.path}' is a {mount.engine} mount, not a KV one. Use vault_read or vault_write.")
    if not mount.below(path):
        raise VaultError(f"'{path}' is a mount. Add the secret's name, as in '{path}/app'.")
    return mount, mount.below(path)
