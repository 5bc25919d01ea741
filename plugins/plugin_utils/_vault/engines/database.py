# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The database engine. A row of `operations` gives each function its path below the mount, with options in braces."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator

from ..client import sensitive
from ..client.calls import Call, Json, given, join
from ..client.client import Client
from ..client.errors import AbsentError, VaultError
from . import absence, gaps, resource

# Vault answers these with status 400 or 500.
UNKNOWN_NAME = re.compile(r"unknown role: |no static role found|failed to find entry for connection")
STATEMENTS = tuple(f"{use}_statements" for use in ("creation", "revocation", "rollback", "renew", "rotation"))
RESULT = ("changed", "diff")


def read(client: Client, options: Json, path: str) -> Json:
    raw = _fetch(client, Call("GET", _fill(path, options)))
    client.mask(raw["data"])
    return {"raw": raw, "data": raw["data"]}


def list_(client: Client, options: Json, path: str, result_key: str) -> Json:
    raw = client.list(Call("GET", _fill(path, options)))
    return {"raw": raw, "data": raw["data"], result_key: raw["data"]["keys"]}


def act(client: Client, options: Json, path: str, effect: str) -> Json:
    """Have Vault do something that leaves no state to compare."""
    call = Call("POST", _fill(path, options))
    if not client.check_mode:
        _fetch(client, call)
    return {"changed": True, "diff": {"prepared": f"{call.path}: {effect}"}}


def delete(client: Client, options: Json, path: str) -> Json:
    target = _fill(path, options)
    gaps.refuse(f"{options['engine_mount_point'].rstrip('/')}/{path.format_map(options)}")
    return given(resource.remove(client, target), RESULT)


def delete_role(client: Client, options: Json, path: str) -> Json:
    result = delete(client, options, path)
    static = _fill("static-roles/{role_name}", options)
    if not result["changed"] and client.send(Call("GET", static)).ok:
        client.warn(
            f"'{static}' is a static role, which vault_database_role_delete leaves in place. "
            "Remove it with vault_resource and state absent."
        )
    return result


def keep_connection(client: Client, options: Json, path: str) -> Json:
    path, user, password = _fill(path, options), options["connection_username"], options["connection_password"]
    client.hide(sensitive.texts(password))
    fields = given(options, ("plugin_name", "allowed_roles", "connection_url"))
    stored = absence.read(client, Call("GET", path))
    # The password that Vault has is the old user's.
    is_new_user = stored is not None and (stored["data"].get("connection_details") or {}).get("username") != user
    send_password = is_new_user or options["update_secrets"] == "always"
    with _refusal_begins("Error creating database connection"):
        return _keep(client, path, {**fields, "username": user, "password": password}, update_secrets=send_password)


def keep_role(client: Client, options: Json, path: str) -> Json:
    return _keep(client, _fill(path, options), _role_fields(options))


def keep_static_role(client: Client, options: Json, path: str) -> Json:
    with _refusal_begins("Cannot update static role"):
        return _keep(client, _fill(path, options), {**_role_fields(options), "username": options["db_username"]})


def _keep(client: Client, path: str, fields: Json, *, update_secrets: bool = False) -> Json:
    return given(resource.keep(client, path, fields, update_secrets=update_secrets), RESULT)


def _role_fields(options: Json) -> Json:
    fields = {"db_name": options["connection_name"], **given(options, ("default_ttl", "max_ttl", "rotation_period"))}
    for name, value in given(options, STATEMENTS).items():
        fields[name] = value if isinstance(value, list) else [value]
        if not all(isinstance(statement, str) for statement in fields[name]):
            raise VaultError(f"{name} must be a statement or a list of them, as text. Quote one that holds ': '.")
    return fields


def _fill(path: str, options: Json) -> str:
    return join(options["engine_mount_point"], *(part.format_map(options) for part in path.split("/")))


def _fetch(client: Client, call: Call) -> Json:
    reply = client.send(call)
    if (reply.status == 404 and (reply.body or {}).get("errors") == []) or UNKNOWN_NAME.match(reply.complaint):
        raise AbsentError(
            f"Invalid or missing path '{call.path}': the mount has no such connection or role. Check the name, and "
            "whether the role is a static one.",
            status=reply.status,
        )
    return client.accept(call, reply)


@contextlib.contextmanager
def _refusal_begins(words: str) -> Iterator[None]:
    """Playbooks that were written for community.hashi_vault look for these words."""
    try:
        yield
    except VaultError as error:
        if error.status == 400 and error.reason == "rejected":
            raise error.saying(f"{words}. {error}") from None
        raise
