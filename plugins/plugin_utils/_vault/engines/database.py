# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The database engine. A row of `operations` gives each function its path below the mount, with options in braces."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterator

from ..._util.json_values import Json, given
from .. import paths, redaction
from ..client import Client
from ..errors import AbsentError, VaultError
from ..http.messages import Call
from ..paths import join
from ..resource import reconcile

# Vault answers these with status 400 or 500.
UNKNOWN_NAME = re.compile(r"unknown role: |no static role found|failed to find entry for connection")
STATEMENTS = tuple(f"{use}_statements" for use in ("creation", "revocation", "rollback", "renew", "rotation"))
RESULT = ("changed", "diff")


def read(client: Client, options: Json, path: str) -> Json:
    raw = _fetch(client, Call("GET", _fill(path, options)))
    client.mask_data(raw["data"])
    return {"raw": raw, "data": raw["data"]}


def list_(client: Client, options: Json, path: str, result_key: str) -> Json:
    raw = client.list_all(Call("GET", _fill(path, options)))
    return {"raw": raw, "data": raw["data"], result_key: raw["data"]["keys"]}


def act(client: Client, options: Json, path: str, effect: str) -> Json:
    """Have Vault do something that leaves no state to compare."""
    call = Call("POST", _fill(path, options))
    if not client.check_mode:
        _fetch(client, call)
    return {"changed": True, "diff": {"prepared": f"{call.path}: {effect}"}}


def delete(client: Client, options: Json, path: str) -> Json:
    target = _fill(path, options)
    paths.refuse_empty_segments(f"{options['engine_mount_point'].rstrip('/')}/{path.format_map(options)}")
    return _or_blindly(
        client, Call("DELETE", target), lambda: reconcile.reconcile(client, reconcile.Desired(target, None)).result()
    )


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
    client.mask_values(redaction.texts(password))
    fields = given(options, ("plugin_name", "allowed_roles", "connection_url"))
    send_password = options["update_secrets"] == "always" or _has_another_user(client, path, user)
    with _refusal_begins("Error creating database connection"):
        return _keep(client, path, {**fields, "username": user, "password": password}, update_secrets=send_password)


def keep_role(client: Client, options: Json, path: str) -> Json:
    return _keep(client, _fill(path, options), _role_fields(options))


def keep_static_role(client: Client, options: Json, path: str) -> Json:
    with _refusal_begins("Cannot update static role"):
        return _keep(client, _fill(path, options), {**_role_fields(options), "username": options["db_username"]})


def _keep(client: Client, path: str, fields: Json, *, update_secrets: bool = False) -> Json:
    return _or_blindly(
        client,
        Call("POST", path, fields),
        lambda: reconcile.reconcile(client, reconcile.Desired(path, fields, update_secrets)).result(),
    )


def _or_blindly(client: Client, write: Call, settle: Callable[[], Json]) -> Json:
    """A policy that was written for community.hashi_vault may allow the write, and no read to compare with."""
    try:
        return given(settle(), RESULT)
    except VaultError as error:
        if error.reason != "denied" or client.send(Call("GET", write.path)).status != 403:
            raise
    if not client.check_mode:
        client.fetch(write)
    client.warn(f"The token may not read '{write.path}', so each run reports a change. Add read to its policy.")
    return {"changed": True, "diff": {"prepared": f"{write.path}: {write.verb}, whatever it holds"}}


def _has_another_user(client: Client, path: str, user: str) -> bool:
    """If so, the password that Vault has is that user's."""
    try:
        stored = client.fetch_if_present(Call("GET", path))
    except VaultError as error:
        if error.reason != "denied":
            raise
        hint = "Or say update_secrets: always, which writes without reading, even over a rotated password."
        raise error.with_message(f"{error} {hint}") from None
    return stored is not None and (stored["data"].get("connection_details") or {}).get("username") != user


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
    if (reply.status == 404 and (reply.body or {}).get("errors") == []) or UNKNOWN_NAME.match(reply.errors):
        raise AbsentError(
            f"Invalid or missing path '{call.path}': the mount has no such connection or role. Check the name, and "
            "whether the role is a static one.",
            status=reply.status,
        )
    return client.accept(reply)


@contextlib.contextmanager
def _refusal_begins(words: str) -> Iterator[None]:
    """Playbooks that were written for community.hashi_vault look for these words."""
    try:
        yield
    except VaultError as error:
        if error.status == 400 and error.reason == "rejected":
            raise error.with_message(f"{words}. {error}") from None
        raise
