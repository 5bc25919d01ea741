# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Operations on API paths, and on tokens. Each returns the result of the task of its name."""

from __future__ import annotations

import dataclasses

from ..client import sensitive
from ..client.calls import Call, Json, api_call, join
from ..client.client import Client
from ..client.errors import VaultError

TOKEN_FIELDS = (
    *("id", "policies", "meta", "no_parent", "no_default_policy", "renewable", "ttl", "type"),
    *("explicit_max_ttl", "display_name", "num_uses", "period", "entity_alias"),
)
CERTIFICATE_FIELDS = ("common_name", "ttl", "format", "private_key_format", "exclude_cn_from_sans")
CERTIFICATE_LISTS = ("alt_names", "ip_sans", "uri_sans", "other_sans")


def _no_login() -> Json:
    return {"auth": {"client_token": None}}


def _given(options: Json, names: tuple[str, ...]) -> Json:
    return {name: options[name] for name in names if options.get(name) is not None}


def get(client: Client, call: Call) -> Json:
    """Only a KV read is cached: any other can issue something new each time, and no write would drop a listing."""
    is_kv = client.settings.cache_ttl > 0 and call.verb == "read" and client.kv_version_of(call.path)
    return client.accept(call, client.read_kv(call) if is_kv else client.send(call))


def read(client: Client, options: Json) -> Json:
    response = get(client, api_call("GET", options["path"]))
    client.mask(response.get("data"))
    return {"data": response}


def list_(client: Client, options: Json) -> Json:
    call = api_call("GET", options["path"])
    return {"data": client.fetch(dataclasses.replace(call, query=(*call.query, ("list", "true"))))}


def write(client: Client, options: Json) -> Json:
    call = api_call("POST", options["path"], body=options["data"], wrap_ttl=options.get("wrap_ttl"))
    client.mask(call.body)
    if client.check_mode:
        return {"changed": True, "data": {}}
    reply = client.send(call)
    if reply.ok and reply.text and reply.content_type not in ("text/html", "application/json"):
        client.warn(f"Vault's reply to '{call.path}' is not JSON, so it is returned as text.")
        return {"changed": True, "data": reply.text}
    response = client.accept(call, reply)
    client.mask(response.get("data"))
    return {"changed": True, "data": response}


def login(client: Client, options: Json) -> Json:
    auth = client.settings.auth
    if auth.method == "none":
        raise VaultError("vault_login cannot log in with auth_method none. Choose another method.")
    if client.check_mode:
        return {"changed": not auth.token, "login": _no_login()}
    if not auth.token:
        response = client.log_in()
        client.hide(sensitive.credentials_in(response))
        return {"changed": True, "login": response}
    if not client.settings.validate_token:
        return {"login": {"auth": {"client_token": auth.token}}}
    response = client.fetch(Call("GET", "auth/token/lookup-self"))
    details = dict(response["data"])
    if metadata := details.pop("meta", None):
        details["metadata"] = metadata
    return {"login": {**response, "auth": {"client_token": auth.token, **details}}}


def token_create(client: Client, options: Json) -> Json:
    if options["orphan"] and options.get("role_name"):
        raise VaultError(
            "With role_name, the role decides whether a token is an orphan. Set orphan on the role instead."
        )
    client.hide(sensitive.texts(options.get("id")))
    if client.check_mode:
        return {"changed": True, "login": _no_login()}
    path = join(
        "auth/token", "create-orphan" if options["orphan"] else "create", *filter(None, [options.get("role_name")])
    )
    body = {"renewable": True, "display_name": "token", "num_uses": 0, **_given(options, TOKEN_FIELDS)}
    return {"changed": True, "login": client.fetch(Call("POST", path, body, wrap_ttl=options.get("wrap_ttl")))}


def pki_generate_certificate(client: Client, options: Json) -> Json:
    if client.check_mode:
        return {"changed": True, "data": {}}
    body = _given(options, CERTIFICATE_FIELDS) | {name: ",".join(options[name]) for name in CERTIFICATE_LISTS}
    response = client.fetch(Call("POST", join(options["engine_mount_point"], "issue", options["role_name"]), body))
    client.mask(response.get("data"))
    return {"changed": True, "data": response}
