# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Tokens that are the user's to keep."""

from __future__ import annotations

from ..._util.json_values import Json, given
from .. import redaction
from ..client import Client
from ..errors import VaultError
from ..http.messages import Call
from ..paths import join

FIELDS = (
    *("id", "policies", "meta", "no_parent", "no_default_policy", "renewable", "ttl", "type"),
    *("explicit_max_ttl", "display_name", "num_uses", "period", "entity_alias"),
)


def login(client: Client, options: Json) -> Json:
    auth = client.settings.auth
    if auth.method == "none":
        raise VaultError("vault_login cannot log in with auth_method none. Choose another method.")
    if auth.missing_token:
        raise VaultError(auth.missing_token, reason="bad_token")
    if client.check_mode:
        return {"changed": not auth.token, "login": {"auth": {"client_token": None}}}
    if not auth.token:
        response = client.log_in()
        client.mask_values(redaction.credentials_in(response))
        return {"changed": True, "login": response}
    if not client.settings.validate_token:
        return {"login": {"auth": {"client_token": auth.token}}}
    response = client.fetch(Call("GET", "auth/token/lookup-self"))
    details = dict(response["data"])
    if metadata := details.pop("meta", None):
        details["metadata"] = metadata
    return {"login": {**response, "auth": {"client_token": auth.token, **details}}}


def create(client: Client, options: Json) -> Json:
    if options["orphan"] and options.get("role_name"):
        raise VaultError(
            "With role_name, the role decides whether a token is an orphan. Set orphan on the role instead."
        )
    client.mask_values(redaction.texts(options.get("id")))
    path = join(
        "auth/token", "create-orphan" if options["orphan"] else "create", *filter(None, [options.get("role_name")])
    )
    body = {"renewable": True, "display_name": "token", "num_uses": 0, **given(options, FIELDS)}
    return {"changed": True, "login": client.fetch(Call("POST", path, body, wrap_ttl=options.get("wrap_ttl")))}
