# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""`vault_login` and `vault_token_create`. Their tokens are the user's, so the run neither renews nor revokes them."""

from __future__ import annotations

import urllib.parse
from typing import TypedDict

from ..._util.json_values import Json, given
from .. import redaction
from ..adapter import TokenApi
from ..client import Client
from ..errors import VaultError
from ..paths import join

# The options of `vault_token_create` that go to hvac under the same name, for a child token and an orphan alike.
PASSED_ON = (
    *("id", "policies", "meta", "no_default_policy", "renewable", "ttl", "type", "explicit_max_ttl"),
    *("display_name", "num_uses", "period", "entity_alias", "wrap_ttl"),
)


class LoginOptions(TypedDict):
    """Says that `vault_login` has no options beside the settings."""


class CreateOptions(TypedDict, total=False):
    """Holds those options of `vault_token_create` that are used here. `PASSED_ON` has the others."""

    orphan: bool
    no_parent: bool
    role_name: str
    id: str


def login(client: Client, _options: LoginOptions) -> Json:
    """Perform `vault_login`. With the method `token` there is no login, and the result describes the given token."""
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
    response = client.accept(TokenApi(client.adapter()).lookup_self())
    details = dict(response["data"])
    if metadata := details.pop("meta", None):
        details["metadata"] = metadata
    return {"login": {**response, "auth": {"client_token": auth.token, **details}}}


def create(client: Client, options: CreateOptions) -> Json:
    """Perform `vault_token_create`."""
    role = options.get("role_name")
    if options.get("orphan") and role:
        raise VaultError(
            "With role_name, the role decides whether a token is an orphan. Set orphan on the role instead."
        )
    client.mask_values(redaction.texts(options.get("id")))
    # None keeps hvac from sending its own default.
    fields: Json = {"no_default_policy": None, **given(options, PASSED_ON)}
    api = TokenApi(client.adapter())
    if options.get("orphan"):
        reply = api.create_orphan(**fields)
    else:
        fields["no_parent"] = options.get("no_parent")
        reply = api.create(role_name=urllib.parse.quote(join(role)) if role else None, **fields)
    return {"changed": True, "login": client.accept(reply)}
