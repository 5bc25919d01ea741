# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""`vault_mount`, `vault_auth` and `vault_policy`: the state that Vault itself keeps, below sys/."""

from __future__ import annotations

import dataclasses

from ..._util.json_values import Json, given
from .. import paths
from ..client import Client
from ..errors import VaultError
from ..http.messages import Call
from ..kv import values
from ..paths import join
from . import discovery, policies, reconcile
from . import schema as schemas
from .compare import Verdict
from .plan import Plan
from .schema import Field, Schema

ALIASES = {"aws-ec2": "aws", "generic": "kv", "openldap": "ldap"}
# A tuning merges these maps. It is the only way to set the second, which then reads back with `user_` before each key.
MERGED = ("options", "user_lockout_config")


def mount(client: Client, options: Json) -> Json:
    path = join(options["path"])
    if f"{path}/".startswith("auth/"):
        raise VaultError(f"'{path}' is where auth methods are mounted. Use vault_auth, with the path below auth/.")
    return _ensure_mount(client, "sys/mounts", path, options)


def auth(client: Client, options: Json) -> Json:
    return _ensure_mount(client, "sys/auth", join(options["path"]).removeprefix("auth/"), options)


def policy(client: Client, options: Json) -> Json:
    path = join("sys/policies/acl", options["name"].strip().lower())

    def read() -> Json | None:
        return (client.fetch_if_present(Call("GET", path)) or {}).get("data")

    def text(held: Json | None) -> str:
        return f"{held['policy'].strip()}\n" if held else ""

    if options["state"] == "absent":
        paths.refuse_empty_segments(options["name"])
        wanted, before = None, reconcile.delete(client, path, read)[0]
    else:
        wanted = {"policy": policies.policy(options.get("rules"))}
        before = reconcile.settle(
            client,
            path,
            read=read,
            is_done=lambda held: text(held) == text(wanted),
            write=lambda _held: client.fetch(Call("POST", path, wanted)),
        )[0]
    diff = {"before": text(before), "after": text(wanted)}
    return {"changed": diff["before"] != diff["after"], "rules": diff["after"], "diff": values.headed(path, diff)}


def _ensure_mount(client: Client, table: str, name: str, options: Json) -> Json:
    path = f"{table}/{name}"
    if name.endswith("/tune"):
        raise VaultError(f"Vault takes '{path}' for the tuning of a mount. Leave out /tune.")
    type_ = options.get("type")

    def read() -> Json | None:
        return _read_mount(client, table, name, type_)

    if options["state"] == "absent":
        # Vault itself writes a mount's path with a slash at the end.
        paths.refuse_empty_segments(options["path"].removesuffix("/"))
        before = reconcile.delete(client, path, read)[0]
        diff = {"before": given(before or {}, ("type",)), "after": {}}
        return {"changed": before is not None, "diff": values.headed(path, diff)}

    schema = _schema(client, table)
    wanted = _wanted(schema, path, options)

    def plan(entry: Json | None) -> Plan:
        if entry is None and not type_:
            raise VaultError(f"Nothing is mounted at '{name}'. To enable it, give its type.")
        return Plan(schema, wanted, entry and _settings(entry, wanted))

    def write(entry: Json | None) -> None:
        if entry is None:
            config = {key: value for key, value in wanted.items() if key not in ("description", *MERGED)}
            body = {"type": type_, "config": config, **given(wanted, ("description", "options"))}
            client.fetch(Call("POST", path, body))
            entry = read()
        if due := {key: wanted[key] for key, verdict in plan(entry).verdicts.items() if verdict is not Verdict.SAME}:
            client.fetch(Call("POST", f"{path}/tune", due))

    before, after = reconcile.settle(client, path, read=read, is_done=lambda entry: plan(entry).is_done, write=write)
    result = reconcile.report(client, path, plan(before), plan(after).current)
    if before is None:
        result["diff"]["after"]["type"] = type_
    return {**result, "accessor": (after or {}).get("accessor")}


def _read_mount(client: Client, table: str, name: str, type_: str | None) -> Json | None:
    entry: Json | None = (client.fetch_if_present(Call("GET", f"{table}/{name}")) or {}).get("data")
    if entry is None:
        return None
    # For a path within a mount, sys/mounts reads and tunes that mount.
    if table == "sys/mounts" and "/" in name and not _is_mount(client, name):
        raise VaultError(
            f"'{name}' lies within another mount, and mounts do not nest. Check the path.", reason="conflict"
        )
    engine = ALIASES.get(entry["type"], entry["type"])
    its_type = f"kv-v{(entry.get('options') or {}).get('version') or 1}" if engine == "kv" else engine
    if type_ and ALIASES.get(type_, type_) not in (engine, its_type):
        upgrade = " To upgrade it, give type kv and the option version 2." * ((its_type, type_) == ("kv-v1", "kv-v2"))
        raise VaultError(
            f"'{name}' is a mount of type {its_type}, not {type_}, and replacing it would destroy its data. "
            f"Choose another path, or first remove it with its own type and state absent.{upgrade}",
            reason="conflict",
        )
    return entry


def _is_mount(client: Client, name: str) -> bool:
    try:
        return schemas.below_mount(discovery.help_of(client, name)) is None
    except VaultError as error:
        if error.status == 404:
            return False
        raise


def _schema(client: Client, table: str) -> Schema:
    """Return the fields of a tuning, which are the same for each mount. Vault reads each back unless it is empty."""
    tuning = discovery.schema_of(client, f"{table}/any/tune")
    fields = {**tuning.fields, "force_no_cache": Field("force_no_cache", "boolean")}
    return Schema({name: dataclasses.replace(field, promised=True) for name, field in fields.items()})


def _wanted(schema: Schema, path: str, options: Json) -> Json:
    config = options.get("config") or {}
    schema.refuse_unknown(config, f"The config of '{path}'")
    wanted = {**given(config, tuple(config)), **given(options, ("description", "options"))}
    for name in ("default_lease_ttl", "max_lease_ttl"):
        if wanted.get(name) == "system":
            wanted[name] = "0"
    if not all(isinstance(wanted.get(name, {}), dict) for name in MERGED):
        raise VaultError(f"In the config of '{path}', {' and '.join(MERGED)} must be mappings.")
    return wanted


def _settings(entry: Json, wanted: Json) -> Json:
    """Return a mount's entry in the terms of a tuning."""
    config = entry.get("config") or {}
    maps = {
        "options": {"version": "1", **(entry.get("options") or {})},
        "user_lockout_config": {
            key.removeprefix("user_"): value for key, value in (config.get("user_lockout_config") or {}).items()
        },
    }
    merged = {name: given(maps[name], tuple(wanted.get(name, ()))) for name in MERGED}
    return {**given(entry, ("description", "plugin_version")), **config, **merged}
