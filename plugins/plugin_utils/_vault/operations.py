# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""One row for each Vault task, and for each lookup that is not the task of its name."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple


class Operation(NamedTuple):
    sends: str
    """The function in `engines` that makes the requests, as `module.function`."""
    writes: bool = False
    """Whether to send it twice, or its paths side by side, could do harm."""
    planned: Mapping[str, Any] = {}
    """Its result, beside `changed`, where check mode has stopped it at its first write."""
    arguments: tuple[Any, ...] = ()
    """What the function takes after the client and the options, where several rows share it."""


def _database(function: str, *arguments: str) -> Operation:
    return Operation(f"engines.database.{function}", writes=function not in ("read", "list_"), arguments=arguments)


OPERATIONS = {
    "hashi_vault": Operation("kv.compat.hashi_vault"),
    "host_ca": Operation("engines.host_keys.authority"),
    "host_keys_sign": Operation("engines.host_keys.sign", writes=True),
    "pki_issuer": Operation("engines.pki.issuer"),
    "pki_sign": Operation("engines.pki.sign", writes=True),
    "secret_get": Operation("kv.secret.get"),
    "secret_tree": Operation("kv.tree.read"),
    "user_certificate": Operation("engines.ssh.user_certificate"),
    "vault_auth": Operation("resource.mounts.auth", writes=True),
    "vault_database_connection_configure": _database("keep_connection", "config/{connection_name}"),
    "vault_database_connection_delete": _database("delete", "config/{connection_name}"),
    "vault_database_connection_read": _database("read", "config/{connection_name}"),
    "vault_database_connection_reset": _database("act", "reset/{connection_name}", "connects anew"),
    "vault_database_connections_list": _database("list_", "config", "connections"),
    "vault_database_role_create": _database("keep_role", "roles/{role_name}"),
    "vault_database_role_delete": _database("delete_role", "roles/{role_name}"),
    "vault_database_role_read": _database("read", "roles/{role_name}"),
    "vault_database_roles_list": _database("list_", "roles", "roles"),
    "vault_database_rotate_root_credentials": _database("act", "rotate-root/{connection_name}", "new password"),
    "vault_database_static_role_create": _database("keep_static_role", "static-roles/{role_name}"),
    "vault_database_static_role_get_credentials": _database("read", "static-creds/{role_name}"),
    "vault_database_static_role_read": _database("read", "static-roles/{role_name}"),
    "vault_database_static_role_rotate_credentials": _database("act", "rotate-role/{role_name}", "new password"),
    "vault_database_static_roles_list": _database("list_", "static-roles", "roles"),
    "vault_delete": Operation("engines.raw.delete", writes=True),
    "vault_kv1_get": Operation("kv.compat.kv1_get"),
    "vault_kv2_delete": Operation("kv.compat.kv2_delete", writes=True, planned={"data": {}}),
    "vault_kv2_get": Operation("kv.compat.kv2_get"),
    "vault_kv2_write": Operation("kv.compat.kv2_write", writes=True),
    "vault_lease": Operation("lease.lease.ensure", writes=True),
    "vault_list": Operation("engines.raw.list_"),
    "vault_login": Operation("engines.token.login", writes=True),
    "vault_mount": Operation("resource.mounts.mount", writes=True),
    "vault_pki_generate_certificate": Operation("engines.pki.generate_certificate", writes=True, planned={"data": {}}),
    "vault_policy": Operation("resource.mounts.policy", writes=True),
    "vault_read": Operation("engines.raw.read"),
    "vault_resource": Operation("resource.reconcile.ensure", writes=True),
    "vault_secret": Operation("kv.secret.ensure", writes=True),
    "vault_token_create": Operation(
        "engines.token.create", writes=True, planned={"login": {"auth": {"client_token": None}}}
    ),
    "vault_write": Operation("engines.raw.write", writes=True, planned={"data": {}}),
}
