# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The operations on any path of Vault's API: `vault_read`, `vault_list`, `vault_write` and `vault_delete`."""

from __future__ import annotations

import re
from typing import Any, TypedDict

from ..._util.json_values import Json, leaves, same_json
from .. import paths, redaction
from ..client import Client
from ..errors import AbsentError, OversizeError, VaultError
from ..http.messages import Call, Reply, api_call
from ..kv import store
from ..mounts import Mount
from ..resource import reconcile

REVOKES_BY_PREFIX = re.compile(r"sys/(leases/)?revoke-(prefix|force)/")

# The rest is for the option `creates`. These paths tell by one field whether the thing has happened.
EXISTENCE_FLAGS = {
    "sys/init": "initialized",
    "sys/generate-root": "started",
    "sys/generate-root/attempt": "started",
    "sys/rekey/init": "started",
}
# These read as empty values until something is written. So does sys/audit until a device is enabled.
READS_AS_EMPTY = re.compile(r"(^|/)(cache-)?config(/[\w-]+)?$|^sys/audit$")
EMPTY = (None, False, 0, "", "0s")
# An LDAP configuration reads as defaults that are not empty. A real one says where its users are.
LDAP_USERS = ("userdn", "binddn", "upndomain")
# These are reports, or settings whose defaults cannot be told from what somebody has written.
ALWAYS_ANSWERS = re.compile(
    r"^sys/(?!audit$)[\w-]+$"
    r"|^sys/(billing/|config/state/|internal/|replication/|storage/raft/(configuration|autopilot/))"
    r"|^sys/(config/auditing/request-headers|plugins/(catalog|pins|runtimes/catalog))$"
    r"|^auth/token/lookup(-self)?$|^identity/oidc/\.well-known/"
    r"|^(?!sys/|auth/|identity/).+(?<!/roles)(?<!/keys)/(config/(acme|auto-tidy|crl)|tidy-status|wrapping_key)$"
)


class PathOptions(TypedDict):
    """Holds the option that all these operations have."""

    path: str


class ReadOptions(PathOptions, total=False):
    """Holds the options of `vault_read` and `vault_list`."""

    default: bool
    """Whether the plugin has a default. An empty result then tells it to use that."""


class _RequiredWriteOptions(PathOptions):
    """Holds the options that are always sent."""

    data: Json


class WriteOptions(_RequiredWriteOptions, total=False):
    """Holds the options of `vault_write`."""

    creates: str
    wrap_ttl: str


def read(client: Client, options: ReadOptions) -> Json:
    """Perform `vault_read`."""
    reply = client.send_read(api_call("GET", options["path"]))
    try:
        if reply.is_absent and reply.status != 404:
            raise AbsentError(
                f"The path '{reply.call.path}' doesn't seem to exist: {reply.errors or 'it is empty'}.",
                status=reply.status,
            )
        return {"data": _response_or_text(client, reply)}
    except VaultError as error:
        is_absent = isinstance(error, AbsentError) or (client.check_mode and reply.is_unmounted)
        if is_absent and options.get("default"):
            return {}
        raise


def list_(client: Client, options: ReadOptions) -> Json:
    """Perform `vault_list`."""
    call = api_call("GET", options["path"])
    try:
        return {"data": client.list_all(call)}
    except VaultError as error:
        if not options.get("default"):
            raise
        if isinstance(error, AbsentError):
            return {}
        if client.check_mode and error.status == 404 and client.send(call).is_unmounted:
            return {}
        raise


def write(client: Client, options: WriteOptions) -> Json:
    """Perform `vault_write`."""
    call = api_call("POST", options["path"], body=options["data"], wrap_ttl=options.get("wrap_ttl"))
    client.mask_data(call.body)
    _check_kv_rules(client, call, paths.path_of(options["path"]))
    if "creates" not in options:
        return _write(client, call)
    probe = api_call("GET", options["creates"], is_probe=True)
    if not _exists(client, probe):
        # Of the hosts that find it missing together, only the first may write.
        with client.write_lock(probe.path):
            if client.check_mode or not _exists(client, probe):
                return _write(client, call)
    return {"changed": False, "data": {}}


def delete(client: Client, options: PathOptions) -> Json:
    """Perform `vault_delete`. Vault answers alike whether or not the path existed, so we read it before and after."""
    call = api_call("DELETE", options["path"])
    paths.refuse_empty_segments(paths.path_of(options["path"]))
    responses: list[Json] = [{}]
    before, after = reconcile.write_if_needed(
        client,
        call.path,
        read=lambda: _read_before_deleting(client, call.path),
        is_done=lambda current: current is None,
        write=lambda _current: responses.append(client.fetch(call)),
    )
    # Some paths, such as sys/config/cors, only go back to their defaults. One that shows no fields counts as gone.
    if client.check_mode or not after:
        after = None
    changed, diff = not same_json(before, after), redaction.diff_of_keys(call.path, before, after)
    if changed and "/metadata/" in call.path and _kv_endpoint(client, call.path) == (2, "metadata"):
        diff = store.with_destruction_note(diff)
    return {"changed": changed, "data": responses[-1], "diff": diff}


def _write(client: Client, call: Call) -> Json:
    """Send a write, and return the task's result. In check mode, only note it for the plans of later tasks."""
    result = {"changed": True, "data": {}, "diff": redaction.diff_of_keys(call.path, None, call.body)}
    if client.check_mode:
        client.earlier_plans.add_write(call.path)
        if mount := _mount_created_by(call):
            client.earlier_plans.add_mount(mount)
        return result
    reply = client.send(call)
    response = _response_or_text(client, reply)
    if isinstance(response, str):
        client.warn(f"Vault's reply to '{call.path}' is not JSON, so it is returned as text.")
        return result | {"data": response}
    is_confirmed = call.wrap_ttl or "version" in (response.get("data") or {})
    if not is_confirmed and "/data/" in call.path and _kv_endpoint(client, call.path) == (2, "data"):
        raise store.incomplete(call, reply.status, "the secret's version")
    return result | {"data": response}


def _mount_created_by(call: Call) -> str | None:
    """Return the mount that a write would create, such as `pki` or `auth/sso`."""
    if call.path == "sys/remount":
        return str((call.body or {}).get("to", "")).strip("/")
    if call.path.startswith(("sys/mounts/", "sys/auth/")) and not call.path.endswith("/tune"):
        return call.path.removeprefix("sys/").removeprefix("mounts/")
    return None


def _response_or_text(client: Client, reply: Reply) -> Any:
    """Return Vault's response, or the text of a file such as pki/ca/pem."""
    if not reply.is_file:
        response = client.accept(reply)
        client.mask_data(response.get("data"))
        return response
    if client.kv_version_of(reply.call.path):
        raise store.incomplete(reply.call, reply.status, "the JSON that a KV mount answers with")
    return reply.text


def _check_kv_rules(client: Client, call: Call, path_as_given: str) -> None:
    """Refuse a raw write that a KV task would refuse. Only a write that might break a rule asks for its mount."""
    body = call.body or {}
    if REVOKES_BY_PREFIX.match(call.path):
        paths.refuse_empty_segments(path_as_given)
    if not (paths.has_empty_segment(path_as_given) or store.storage_error(body, call.path, kv_version=2)):
        return
    kv_version, endpoint = _kv_endpoint(client, call.path)
    if endpoint in ("delete", "destroy"):
        paths.refuse_empty_segments(path_as_given)
    elif kv_version:
        client.warn_of_empty_segments(path_as_given)
        store.check_storable(body.get("data") if kv_version == 2 else body, call.path, kv_version)


def _kv_endpoint(client: Client, path: str) -> tuple[int | None, str]:
    """Return the KV version of a path's mount, and on version 2 the endpoint, such as `data`."""
    mount = None if path in paths.UNAUTHENTICATED else client.mount_of(path)
    if not isinstance(mount, Mount):
        return None, ""
    if mount.kv_version == 2:
        return 2, mount.below(path).partition("/")[0]
    return 1 if mount.engine == "cubbyhole" else mount.kv_version, ""


def _read_before_deleting(client: Client, path: str) -> Json | None:
    """Return a path's fields, or None if it is absent. One that cannot be read may well exist, and has no fields."""
    try:
        reply = client.send(Call("GET", path, is_probe=True))
    except OversizeError:
        return {}
    if reply.is_unmounted:
        store.warn_of_missing_mount(client, path)
    if reply.is_absent:
        return None
    if reply.status in (403, 405) or reply.is_file:
        return {}
    return client.accept(reply).get("data") or {}


# The option `creates`


def _exists(client: Client, probe: Call) -> bool:
    """Tell whether the path in `creates` exists, or raise if its answer cannot show that."""
    try:
        reply = client.send(probe)
    except OversizeError:
        return True
    if reply.is_absent:
        return False
    if reply.is_file and not client.kv_version_of(probe.path):
        return True
    response = client.accept(reply)
    exists = shows_existence(probe.path, response.get("data", response) or {})
    if exists or probe.verb == "list" or _is_kv_secret(client, probe.path):
        return True
    if exists is None:
        raise VaultError(
            f"'{probe.path}' always answers, so creates cannot tell from it whether the write has happened. Name a "
            "path that the write creates, such as sys/mounts/NAME, or sys/init for a new server. For settings, use "
            "vault_resource."
        )
    return False


def shows_existence(path: str, fields: Json) -> bool | None:
    """Tell whether the fields that a path answered with show that something exists. None means that they cannot.

    Most paths answer 404 until something is created there. Some always answer: with a flag, with defaults, or with a
    report. Taking that answer for existence would skip the write for ever, and report `ok`. A KV secret's fields are
    the user's, so the answer means nothing for one.
    """
    if path in EXISTENCE_FLAGS:
        return bool(fields.get(EXISTENCE_FLAGS[path]))
    if ALWAYS_ANSWERS.search(path):
        return None
    if not READS_AS_EMPTY.search(path):
        return True
    if all(name in fields for name in LDAP_USERS):
        return any(fields[name] for name in LDAP_USERS)
    return any(leaf not in EMPTY for leaf in leaves(fields))


def _is_kv_secret(client: Client, path: str) -> bool:
    kv_version, endpoint = _kv_endpoint(client, path)
    return kv_version is not None and endpoint != "config"
