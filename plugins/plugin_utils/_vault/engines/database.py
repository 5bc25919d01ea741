# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The `vault_database_*` tasks.

Reads and rotations go through hvac. Connections and roles go through `resource/`, which compares before it writes.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from typing import Literal, TypedDict, Union

from ..._util.json_values import Json, given
from .. import paths, redaction
from ..adapter import Database
from ..client import Client
from ..errors import AbsentError, CheckModeStop, VaultError
from ..http.messages import Call, Reply
from ..resource import reconcile
from ..resource.reconcile import Desired

# Vault says these with status 400 or 500.
UNKNOWN_NAME = re.compile(r"unknown role: |no static role found|failed to find entry for connection")
STATEMENTS = tuple(f"{use}_statements" for use in ("creation", "revocation", "rollback", "renew", "rotation"))

Statements = Union[str, list[str]]
Duration = Union[int, str]


class MountOptions(TypedDict):
    """Holds the option that every database task has."""

    engine_mount_point: str


class ConnectionName(MountOptions):
    """Names a connection."""

    connection_name: str


class RoleName(MountOptions):
    """Names a role or a static role."""

    role_name: str


class ConnectionOptions(ConnectionName):
    """Holds the options of `vault_database_connection_configure`."""

    plugin_name: str
    allowed_roles: list[str]
    connection_url: str
    connection_username: str
    connection_password: str
    update_secrets: Literal["on_create", "always"]


class RoleOptions(RoleName, ConnectionName, total=False):
    """Holds the options of `vault_database_role_create`."""

    creation_statements: Statements
    revocation_statements: Statements
    rollback_statements: Statements
    renew_statements: Statements
    default_ttl: Duration
    max_ttl: Duration


class StaticRoleOptions(RoleName, ConnectionName):
    """Holds the options of `vault_database_static_role_create`."""

    db_username: str
    rotation_statements: Statements
    rotation_period: Duration


# Reading


def read_connection(client: Client, options: ConnectionName) -> Json:
    return _result_of_read(client, Database(client.adapter()).read_connection(*_connection(options)))


def read_role(client: Client, options: RoleName) -> Json:
    return _result_of_read(client, Database(client.adapter()).read_role(*_role(options)))


def read_static_role(client: Client, options: RoleName) -> Json:
    return _result_of_read(client, Database(client.adapter()).read_static_role(*_role(options)))


def read_static_credentials(client: Client, options: RoleName) -> Json:
    return _result_of_read(client, Database(client.adapter()).get_static_credentials(*_role(options)))


def list_connections(client: Client, options: MountOptions) -> Json:
    return _list(client, options, "config", "connections")


def list_roles(client: Client, options: MountOptions) -> Json:
    return _list(client, options, "roles", "roles")


def list_static_roles(client: Client, options: MountOptions) -> Json:
    return _list(client, options, "static-roles", "roles")


def _connection(options: ConnectionName) -> tuple[str, str]:
    """Return a connection's name and its mount, checked, in the order that hvac takes them."""
    return paths.join(options["connection_name"]), paths.join(options["engine_mount_point"])


def _role(options: RoleName) -> tuple[str, str]:
    """Return a role's name and its mount, checked, in the order that hvac takes them."""
    return paths.join(options["role_name"]), paths.join(options["engine_mount_point"])


def _path(options: MountOptions, *parts: str) -> str:
    return paths.join(options["engine_mount_point"], *parts)


def _result_of_read(client: Client, reply: Reply) -> Json:
    """Return a task's result for a read, and have its secrets masked."""
    raw = _accept(client, reply)
    client.mask_data(raw["data"])
    return {"raw": raw, "data": raw["data"]}


def _list(client: Client, options: MountOptions, folder: str, result_key: str) -> Json:
    raw = client.list_all(Call("GET", _path(options, folder)))
    return {"raw": raw, "data": raw["data"], result_key: raw["data"]["keys"]}


def _accept(client: Client, reply: Reply) -> Json:
    """Return a good reply's body. All the ways in which Vault reports an unknown name give one error."""
    if reply.is_not_found or UNKNOWN_NAME.match(reply.errors):
        raise AbsentError(
            f"Invalid or missing path '{reply.call.path}': the mount has no such connection or role. Check the name, "
            "and whether the role is a static one.",
            status=reply.status,
        )
    return client.accept(reply)


# Actions, which leave no state to compare


def reset_connection(client: Client, options: ConnectionName) -> Json:
    """Have Vault close a connection to a database, and open it again."""
    name = options["connection_name"]
    with _one_host_at_a_time(client, _path(options, "config", name)):
        _accept(client, Database(client.adapter()).reset_connection(*_connection(options)))
    return _result_of_action(_path(options, "reset", name), "connects anew")


def rotate_root(client: Client, options: ConnectionName) -> Json:
    """Have Vault give a connection's own user a new password, which nobody else learns."""
    name = options["connection_name"]
    with _one_host_at_a_time(client, _path(options, "config", name)):
        _accept(client, Database(client.adapter()).rotate_root_credentials(*_connection(options)))
    return _result_of_action(_path(options, "rotate-root", name), "new password")


def rotate_static_role(client: Client, options: RoleName) -> Json:
    """Have Vault give a static role's user a new password now."""
    name = options["role_name"]
    with _one_host_at_a_time(client, _path(options, "static-roles", name)):
        _accept(client, Database(client.adapter()).rotate_static_role_credentials(*_role(options)))
    return _result_of_action(_path(options, "rotate-role", name), "new password")


@contextlib.contextmanager
def _one_host_at_a_time(client: Client, path: str) -> Iterator[None]:
    """Let one host at a time act on a connection or a role, so that none uses a password that is being replaced.

    In check mode the action is skipped, and the task still gets its diff.
    """
    with client.write_lock(path), contextlib.suppress(CheckModeStop):
        yield


def _result_of_action(path: str, effect: str) -> Json:
    return {"changed": True, "diff": {"prepared": f"{path}: {effect}"}}


# Connections and roles


def configure_connection(client: Client, options: ConnectionOptions) -> Json:
    """Create or update a connection. Its password is sent for a new connection or user, or on request."""
    path = _path(options, "config", options["connection_name"])
    user, password = options["connection_username"], options["connection_password"]
    client.mask_values(redaction.texts(password))
    fields = given(options, ("plugin_name", "allowed_roles", "connection_url"))
    send_password = options["update_secrets"] == "always" or _has_another_user(client, path, user)
    with _refusal_begins("Error creating database connection"):
        return _reconcile(client, Desired(path, {**fields, "username": user, "password": password}, send_password))


def create_role(client: Client, options: RoleOptions) -> Json:
    """Create or update a role."""
    return _reconcile(client, Desired(_path(options, "roles", options["role_name"]), _role_fields(options)))


def create_static_role(client: Client, options: StaticRoleOptions) -> Json:
    """Create or update a static role."""
    fields = {**_role_fields(options), "username": options["db_username"]}
    with _refusal_begins("Cannot update static role"):
        return _reconcile(client, Desired(_path(options, "static-roles", options["role_name"]), fields))


def remove_connection(client: Client, options: ConnectionName) -> Json:
    return _remove(client, options, "config", options["connection_name"])


def remove_role(client: Client, options: RoleName) -> Json:
    """Remove a role. A static role of that name stays, as it does with community.hashi_vault."""
    result = _remove(client, options, "roles", options["role_name"])
    static = _path(options, "static-roles", options["role_name"])
    if not result["changed"] and client.send(Call("GET", static)).ok:
        client.warn(
            f"'{static}' is a static role, which vault_database_role_delete leaves in place. "
            "Remove it with vault_resource and state absent."
        )
    return result


def _remove(client: Client, options: MountOptions, folder: str, name: str) -> Json:
    """Remove a connection or a role. A name with an empty segment is refused, since it could hit another."""
    path = _path(options, folder, name)
    paths.refuse_empty_segments(f"{options['engine_mount_point'].rstrip('/')}/{folder}/{name}")
    return _reconcile(client, Desired(path, None))


def _reconcile(client: Client, desired: Desired) -> Json:
    """Bring a path to the desired state, or just write if the token may not read it.

    A policy that was written for community.hashi_vault may allow the write, and no read to compare with.
    """
    path = desired.path
    try:
        return given(reconcile.reconcile(client, desired).result(), ("changed", "diff"))
    except VaultError as error:
        if error.reason != "denied" or client.send(Call("GET", path)).status != 403:
            raise
    write = Call("DELETE" if desired.fields is None else "POST", path, desired.fields)
    if not client.check_mode:
        client.fetch(write)
    client.warn(f"The token may not read '{path}', so each run reports a change. Add read to its policy.")
    return _result_of_action(path, f"{write.verb}, whatever it holds")


def _has_another_user(client: Client, path: str, user: str) -> bool:
    """Tell whether the connection exists with another user. The password that Vault has is then that user's."""
    try:
        stored = client.fetch_if_present(Call("GET", path))
    except VaultError as error:
        if error.reason != "denied":
            raise
        hint = "Or say update_secrets: always, which writes without reading, even over a rotated password."
        raise error.with_message(f"{error} {hint}") from None
    return stored is not None and (stored["data"].get("connection_details") or {}).get("username") != user


def _role_fields(options: RoleOptions | StaticRoleOptions) -> Json:
    """Return a role's fields by Vault's names. A single statement becomes a list, so that no comma splits it."""
    fields = {"db_name": options["connection_name"], **given(options, ("default_ttl", "max_ttl", "rotation_period"))}
    for name, value in given(options, STATEMENTS).items():
        fields[name] = value if isinstance(value, list) else [value]
        if not all(isinstance(statement, str) for statement in fields[name]):
            raise VaultError(f"{name} must be a statement or a list of them, as text. Quote one that holds ': '.")
    return fields


@contextlib.contextmanager
def _refusal_begins(words: str) -> Iterator[None]:
    """Put words before a refusal's message. Playbooks that were written for community.hashi_vault look for them."""
    try:
        yield
    except VaultError as error:
        if error.status == 400 and error.reason == "rejected":
            raise error.with_message(f"{words}. {error}") from None
        raise
