# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The table of operations that a worker can ask for, and the function that performs a request for one."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, Generic, TypedDict, TypeVar

from .._broker.caller import CURRENT
from .._util.errors import GatehouseError
from .._util.json_values import Json
from .._util.threads import map_in_parallel
from .adapter import TokenApi
from .client import Client, Notes
from .config.settings import settings_from
from .config.sources import Sources
from .errors import CheckModeStop
from .redaction import redact
from .run_state import RunState

MOST_AT_ONCE = 8

Options = TypeVar("Options")


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Operation(Generic[Options]):
    """Describes what the broker does for one Vault task or lookup."""

    function: Callable[[Client, Options], Json]
    """Makes the calls, and returns the result. It declares its options as a TypedDict."""
    writes: bool = False
    """Whether it could do harm to perform it twice, or for several paths in parallel."""
    check_mode_result: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """Its result, beside `changed`, where check mode has stopped it at its first write."""


# The table has three parts. Each is imported on first use, so that a run's first read waits only for the code it needs.
# A task's row has the task's name. So has a lookup's, if it does the same as a task.
Table = dict[str, Operation[Any]]


@cache
def compat_operations() -> Table:
    """Return the rows for the KV plugins that community.hashi_vault also has."""
    from .kv import compat

    return {
        "hashi_vault": Operation(compat.hashi_vault),
        "vault_kv1_get": Operation(compat.kv1_get),
        "vault_kv2_delete": Operation(compat.kv2_delete, writes=True, check_mode_result={"data": {}}),
        "vault_kv2_get": Operation(compat.kv2_get),
        "vault_kv2_write": Operation(compat.kv2_write, writes=True),
    }


@cache
def secret_operations() -> Table:
    """Return the rows for `vault_secret` and `vault_secret_tree`."""
    from .kv import secret

    return {
        "secret_get": Operation(secret.get),
        "secret_tree": Operation(secret.get_tree),
        "vault_secret": Operation(secret.ensure, writes=True),
    }


@cache
def other_operations() -> Table:
    """Return the rest of the table."""
    from .document import export, task
    from .engines import database, node_login, pki, raw, registry, ssh, token
    from .lease import lease
    from .resource import mounts, policies, reconcile

    return {
        "config_export": Operation(export.export),
        "host_ca": Operation(ssh.host_ca),
        "host_keys_sign": Operation(ssh.sign_host_keys, writes=True),
        "login_block": Operation(node_login.block, writes=True),
        "login_end": Operation(node_login.end, writes=True),
        "pki_certificate": Operation(pki.certificate),
        "pki_denied": Operation(pki.denied),
        "pki_issuer": Operation(pki.issuer),
        "pki_revoke": Operation(pki.revoke, writes=True),
        "pki_role": Operation(pki.role),
        "pki_sign": Operation(pki.sign, writes=True),
        "registry_compare": Operation(registry.compare),
        "registry_read": Operation(registry.read),
        "registry_write": Operation(registry.write, writes=True),
        "user_certificate": Operation(ssh.user_certificate),
        "vault_auth": Operation(mounts.auth, writes=True),
        "vault_config": Operation(task.ensure, writes=True),
        "vault_database_connection_configure": Operation(database.configure_connection, writes=True),
        "vault_database_connection_delete": Operation(database.remove_connection, writes=True),
        "vault_database_connection_read": Operation(database.read_connection),
        "vault_database_connection_reset": Operation(database.reset_connection, writes=True),
        "vault_database_connections_list": Operation(database.list_connections),
        "vault_database_role_create": Operation(database.create_role, writes=True),
        "vault_database_role_delete": Operation(database.remove_role, writes=True),
        "vault_database_role_read": Operation(database.read_role),
        "vault_database_roles_list": Operation(database.list_roles),
        "vault_database_rotate_root_credentials": Operation(database.rotate_root, writes=True),
        "vault_database_static_role_create": Operation(database.create_static_role, writes=True),
        "vault_database_static_role_get_credentials": Operation(database.read_static_credentials),
        "vault_database_static_role_read": Operation(database.read_static_role),
        "vault_database_static_role_rotate_credentials": Operation(database.rotate_static_role, writes=True),
        "vault_database_static_roles_list": Operation(database.list_static_roles),
        "vault_delete": Operation(raw.delete, writes=True),
        "vault_lease": Operation(lease.ensure, writes=True),
        "vault_list": Operation(raw.list_),
        "vault_login": Operation(token.login, writes=True),
        "vault_mount": Operation(mounts.mount, writes=True),
        "vault_pki_generate_certificate": Operation(
            pki.generate_certificate, writes=True, check_mode_result={"data": {}}
        ),
        "vault_policy": Operation(policies.ensure, writes=True),
        "vault_read": Operation(raw.read),
        "vault_resource": Operation(reconcile.ensure, writes=True),
        "vault_token_create": Operation(
            token.create, writes=True, check_mode_result={"login": {"auth": {"client_token": None}}}
        ),
        "vault_write": Operation(raw.write, writes=True, check_mode_result={"data": {}}),
    }


def operation_named(name: str) -> Operation[Any]:
    """Return a row of the table."""
    return compat_operations().get(name) or secret_operations().get(name) or other_operations()[name]


class Item(TypedDict):
    """Holds the resolved options of a task, or of one term of a lookup."""

    settings: Json
    """How to reach Vault, and how to log in."""
    options: Json
    """What the operation's function takes."""


class Request(TypedDict):
    """Holds what a worker sends: one operation, to be performed for each item."""

    operation: str
    items: list[Item]
    check_mode: bool
    environment: dict[str, str]


def perform(request: Request, run: RunState) -> Json:
    """Return `results` or `failure`, and with either one the `warnings` to show and the `secrets` to mask."""
    operation, items, notes = operation_named(request["operation"]), request["items"], Notes()
    caller = CURRENT.get()

    def perform_item(item: Item) -> Json:
        sources = Sources(item["settings"], request["environment"])
        notes.warnings += sources.warnings
        client = Client(settings_from(sources), run, notes, caller, check_mode=request["check_mode"])
        # vault_login validates the token by itself, since it returns what Vault says of it.
        if client.settings.validate_token and client.settings.auth.token and request["operation"] != "vault_login":
            client.accept(TokenApi(client.adapter()).lookup_self())
        try:
            return operation.function(client, item["options"])
        except CheckModeStop:
            return {"changed": True, **operation.check_mode_result}

    outcome: Json
    try:
        if operation.writes:
            outcome = {"results": [perform_item(item) for item in items]}
        else:
            outcome = {"results": map_in_parallel(perform_item, items, MOST_AT_ONCE)}
    except GatehouseError as error:
        outcome = {"failure": redact(str(error)), "fields": {"status": None, "reason": "rejected"} | error.fields}
    return outcome | {"warnings": [redact(warning) for warning in notes.warnings], "secrets": list(set(notes.secrets))}
