# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Manages a secrets engine or an auth method, in two steps: `plan` only reads, and `apply` writes.

The calls are our own. hvac's send `local` and other fields that the play did not give, which a policy may forbid.
"""

from __future__ import annotations

import dataclasses
from typing import Literal, TypedDict

from ..._util.durations import seconds_in
from ..._util.json_values import Json, given
from .. import paths
from ..client import Client
from ..errors import VaultError
from ..http.messages import Call
from . import reconcile
from .compare import Verdict
from .plan import Plan
from .reconcile import Change, Desired
from .schema import Field, Schema, below_mount, help_of, schema_of

ENGINES, AUTH_METHODS = "sys/mounts", "sys/auth"
# Vault mounts these types itself, and cannot remove them.
BUILT_IN = ("system", "cubbyhole", "identity", "token", "agent_registry")
CATALOG = "sys/plugins/catalog"
# Vault mounts these types although its catalog does not list them.
NOT_IN_CATALOG = ("database", "plugin")
TYPE_ALIASES = {"aws-ec2": "aws", "generic": "kv", "openldap": "ldap"}
LEASE_TTLS = ("default_lease_ttl", "max_lease_ttl")
# A tuning merges these maps. It is the only way to set the second, which then reads back with `user_` before each key.
MERGED = ("options", "user_lockout_config")
# These stand beside `config` when a mount is enabled, and no tuning changes them.
FLAGS = ("local", "seal_wrap")


class MountOptions(TypedDict, total=False):
    """Holds the options of `vault_mount` and `vault_auth`. Only `path` is required."""

    path: str
    type: str
    description: str
    options: Json
    config: Json
    local: bool
    seal_wrap: bool
    state: Literal["present", "absent"]


@dataclasses.dataclass(frozen=True)
class DesiredMount:
    """Describes the state that a mount should have."""

    table: str
    """`ENGINES` or `AUTH_METHODS`."""
    name: str
    type: str | None
    settings: Json | None
    """The settings that the play gives, by the names of a tuning. None if the mount should be absent."""

    @property
    def path(self) -> str:
        """The API path that enables the mount."""
        return f"{self.table}/{self.name}"

    @property
    def mount_point(self) -> str:
        """The path below which the mount is used."""
        return f"auth/{self.name}" if self.table == AUTH_METHODS else self.name

    @property
    def versioned_type(self) -> str:
        """The type that `type_of` will give for the mount, once it is enabled."""
        if self.type == "kv-v2":
            return self.type
        return type_of({"type": self.type or "", "options": (self.settings or {}).get("options")})


def mount(client: Client, options: MountOptions) -> Json:
    """Perform `vault_mount`."""
    return _ensure(client, desired_from(ENGINES, options))


def auth(client: Client, options: MountOptions) -> Json:
    """Perform `vault_auth`."""
    return _ensure(client, desired_from(AUTH_METHODS, options))


def _ensure(client: Client, desired: DesiredMount) -> Json:
    """Plan a mount, apply the plan unless this is check mode, and return the task's result."""
    change = plan(client, desired)
    if change.action == "create" and client.check_mode and not client.may_miss_earlier_plans:
        refuse_unknown_type(client, desired)
    elif change.action and not client.check_mode:
        change = apply(client, desired)
    result = given(change.result(), ("changed", "diff"))
    return result if desired.settings is None else {**result, "accessor": change.data.get("accessor")}


def desired_from(table: str, options: MountOptions) -> DesiredMount:
    """Return the desired state for a task's options, or raise the mistake in them."""
    name = paths.join(options["path"])
    if table == AUTH_METHODS:
        name = name.removeprefix("auth/")
    elif f"{name}/".startswith("auth/"):
        raise VaultError(f"'{name}' is where auth methods are mounted. Use vault_auth, with the path below auth/.")
    if name.endswith("/tune"):
        raise VaultError(f"Vault takes '{table}/{name}' for the tuning of a mount. Leave out /tune.")
    if options.get("state") == "absent":
        # Vault itself writes a mount's path with a slash at the end.
        paths.refuse_empty_segments(options["path"].removesuffix("/"))
        return DesiredMount(table, name, options.get("type"), None)

    config = options.get("config") or {}
    settings = {**given(config, config), **given(options, ("description", "options", *FLAGS))}
    for ttl in given(settings, LEASE_TTLS):
        if settings[ttl] == "system":
            settings[ttl] = "0"
        if seconds_in(str(settings[ttl]).strip() or "0") is None:
            raise VaultError(f"In the config of '{table}/{name}', {ttl} must be a duration, such as 90m or 30d.")
    if not all(isinstance(settings.get(key, {}), dict) for key in MERGED):
        raise VaultError(f"In the config of '{table}/{name}', {' and '.join(MERGED)} must be mappings.")
    return DesiredMount(table, name, options.get("type"), settings)


def plan(client: Client, desired: DesiredMount) -> Change:
    """Return the change that would bring a mount to the desired state, or raise what is known to fail."""
    if desired.settings is None:
        return _removal(desired, _read(client, desired))
    schema = tuning_schema(client, desired.table)
    schema.refuse_unknown(desired.settings, f"The config of '{desired.path}'")
    entry = _read(client, desired)
    planned = _compare(schema, desired, entry)
    if entry is None:
        client.earlier_plans.add_mount(desired.mount_point)
    return _change(desired, entry, planned.diff(), changed=not planned.is_done, after=entry)


def apply(client: Client, desired: DesiredMount) -> Change:
    """Bring a mount to the desired state, and return what has really changed. The mount is read again first."""
    if desired.settings is None:
        before, _after = reconcile.write_under_lock(
            client,
            desired.path,
            lambda: _read(client, desired),
            lambda entry: entry is None,
            lambda _entry: client.fetch(Call("DELETE", desired.path)),
        )
        return _removal(desired, before)

    schema, settings = tuning_schema(client, desired.table), desired.settings

    def write(entry: Json | None) -> None:
        if entry is None:
            beside_config = given(settings, ("description", "options", *FLAGS))
            config = {key: value for key, value in settings.items() if key not in (*beside_config, *MERGED)}
            client.fetch(Call("POST", desired.path, {"type": desired.type, "config": config, **beside_config}))
            entry = _read(client, desired)
        verdicts = _compare(schema, desired, entry).verdicts
        if due := {key: settings[key] for key, verdict in verdicts.items() if verdict is not Verdict.SAME}:
            client.fetch(Call("POST", f"{desired.path}/tune", due))

    before, after = reconcile.write_under_lock(
        client,
        desired.path,
        lambda: _read(client, desired),
        lambda entry: _compare(schema, desired, entry).is_done,
        write,
    )
    outcome = reconcile.report(
        client, desired.path, _compare(schema, desired, before), _as_tuning(after, settings) if after else None
    )
    return _change(desired, before, outcome["diff"], changed=outcome["changed"], after=after)


def refuse_unknown_type(client: Client, desired: DesiredMount) -> None:
    """Raise if Vault's catalog has no plugin of the mount's type. Nothing is known if the token may not read it."""
    kind, engine = "auth" if desired.table == AUTH_METHODS else "secret", engine_of(desired.type or "")
    registrations = (f"{CATALOG}/{kind}/{engine}", f"{CATALOG}/{engine}")
    if client.check_mode and any(client.earlier_plans.has_write(path) for path in registrations):
        return
    catalog = client.send(Call("GET", CATALOG)).data
    known = catalog.get(kind)
    if known and engine not in (*known, *catalog.get("unknown", ()), *NOT_IN_CATALOG):
        raise VaultError(
            f"Vault has no plugin '{desired.type}' for '{desired.path}'. It has: {', '.join(known)}.", status=400
        )


def tuning_schema(client: Client, table: str) -> Schema:
    """Return the settings that each mount of a table has. Vault reads each one back unless it is empty."""
    tuning = schema_of(client, f"{table}/any/tune")
    fields = {**tuning.fields, **{name: Field(name, "boolean") for name in ("force_no_cache", *FLAGS)}}
    return Schema({name: dataclasses.replace(field, promised=True) for name, field in fields.items()})


def engine_of(type_: str) -> str:
    """Return the name of the plugin behind a type, which is `kv` for both versions."""
    return "kv" if type_ in ("kv-v1", "kv-v2") else TYPE_ALIASES.get(type_, type_)


def type_of(entry: Json) -> str:
    """Return the type of an existing mount, with the version for KV."""
    engine = engine_of(entry["type"])
    return f"kv-v{(entry.get('options') or {}).get('version') or 1}" if engine == "kv" else engine


def is_built_in(entry: Json) -> bool:
    """Tell whether Vault itself has mounted this. Within a namespace, such a type begins with `ns_`."""
    return entry["type"].removeprefix("ns_") in BUILT_IN


def config_of(entry: Json) -> Json:
    """Return the `config` of an existing mount, by the names of a tuning."""
    config = dict(entry.get("config") or {})
    if lockout := config.get("user_lockout_config"):
        config["user_lockout_config"] = {key.removeprefix("user_"): value for key, value in lockout.items()}
    return {**given(entry, ("plugin_version",)), **config}


def _read(client: Client, desired: DesiredMount) -> Json | None:
    """Return the mount's entry in Vault's table, or None. Raise if something other than the desired mount is there."""
    name, type_ = desired.name, desired.type
    entry: Json | None = (client.fetch_if_present(Call("GET", desired.path)) or {}).get("data")
    if entry is None:
        return None
    # For a path within a mount, sys/mounts reads and tunes that mount.
    if desired.table == ENGINES and "/" in name and not _is_mount_point(client, name):
        raise VaultError(
            f"'{name}' lies within another mount, and mounts do not nest. Check the path.", reason="conflict"
        )
    its_type = type_of(entry)
    if type_ and TYPE_ALIASES.get(type_, type_) not in (engine_of(its_type), its_type):
        message = (
            f"'{name}' is a mount of type {its_type}, not {type_}, and replacing it would destroy its data. "
            "Choose another path, or first remove it with its own type and state absent."
        )
        if (its_type, type_) == ("kv-v1", "kv-v2"):
            message += " To upgrade it, give type kv and the option version 2."
        raise VaultError(message, reason="conflict")
    return entry


def _is_mount_point(client: Client, name: str) -> bool:
    """Tell whether a path is a mount itself, and not a path within one."""
    try:
        return below_mount(help_of(client, name)) is None
    except VaultError as error:
        if error.status == 404:
            return False
        raise


def _compare(schema: Schema, desired: DesiredMount, entry: Json | None) -> Plan:
    """Compare the desired settings with a mount's entry, and raise for a difference that no write can remove."""
    settings = desired.settings or {}
    if entry is None:
        if not desired.type:
            raise VaultError(f"Nothing is mounted at '{desired.name}'. To enable it, give its type.")
        return Plan(schema, settings, None)
    current = _as_tuning(entry, settings)
    planned = Plan(schema, settings, current)
    for name in ("force_no_cache", *FLAGS):
        if planned.verdicts.get(name, Verdict.SAME) is not Verdict.SAME:
            raise VaultError(
                f"Of '{desired.path}', {name} reads {current.get(name, False)}, and is fixed once a mount is enabled. "
                "Give it as it reads, or leave it out."
            )
    if type_of(entry) == "kv-v2" and str(settings.get("options", {}).get("version")) == "1":
        raise VaultError(f"'{desired.name}' is KV version 2, which Vault cannot downgrade. Choose another path.")
    return planned


def _as_tuning(entry: Json, settings: Json) -> Json:
    """Return a mount's entry by the names of a tuning. Of a merged map, only the keys in `settings` count."""
    current = {**given(entry, ("description", *FLAGS)), **config_of(entry)}
    current["options"] = {"version": "1", **(entry.get("options") or {})}
    return current | {name: given(current.get(name) or {}, settings.get(name, ())) for name in MERGED}


def _change(desired: DesiredMount, before: Json | None, diff: Json, *, changed: bool, after: Json | None) -> Change:
    """Return the change that creates or tunes a mount. `before` and `after` are its entries in Vault's table."""
    target = Desired(desired.path, desired.settings)
    if before is None:
        return Change(target, "create", after={"type": desired.type, **diff["after"]}, data=after or {})
    return Change(target, "update" if changed else None, diff["before"], diff["after"], after or {})


def _removal(desired: DesiredMount, entry: Json | None) -> Change:
    """Return the change that removes a mount, and refuse to remove a built-in one."""
    target = Desired(desired.path, None)
    if entry is None:
        return Change(target)
    if is_built_in(entry):
        raise VaultError(f"'{desired.mount_point}' is built in, and Vault cannot remove it. Leave it out.", status=400)
    note = "Everything in the mount is destroyed, and its leases and tokens are revoked."
    return Change(target, "remove", before={"type": entry["type"]}, note=note)
