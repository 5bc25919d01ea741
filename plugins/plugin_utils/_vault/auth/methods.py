# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Logs in to Vault with each auth method, through hvac's class for it where there is a suitable one."""

from __future__ import annotations

import dataclasses
import json
import re
import urllib.parse
from collections.abc import Callable
from typing import Any

from ..._imports.require import require
from ..._util.errors import GatehouseError
from ..._util.json_values import Json
from .. import diagnosis, redaction
from ..adapter import Adapter, auth_methods
from ..config.settings import Settings
from ..errors import LoginRejectedError, VaultError
from ..http.messages import Call, Reply
from ..paths import join

Credentials = dict[str, str]
Send = Callable[[Call, str], Reply]
"""Sends a call with the given token."""


def log_in(settings: Settings, send: Send, secret_id: str | None = None) -> Json:
    """Log in, and return Vault's response. `secret_id` replaces the configured one, if that was wrapped."""
    auth = settings.auth
    credentials = dict(auth.values) | ({"secret_id": secret_id} if secret_id else {})

    reply = send(_login_call(auth.method, auth.mount, credentials), "")
    if not reply.ok or reply.body is None:
        raise diagnosis.failed_login(settings, reply)
    if not (reply.body.get("auth") or {}).get("client_token"):
        raise VaultError(
            f"The login at '{reply.call.path}' gave no token. One that needs MFA takes its passcode from VAULT_MFA.",
            reason="login_failed",
            status=reply.status,
        )
    return reply.body


def _login_call(method: str, mount: str, credentials: Credentials) -> Call:
    """Have hvac build the call. It is sent afterwards, so that only a failure to build it counts as login_failed."""
    try:
        call: Call = LOGINS[method](Adapter(lambda call: call), mount, credentials)
    except GatehouseError as error:
        raise VaultError(str(error), reason="login_failed") from None
    # hvac also sends the options that are unset. The body of a generic login is the user's, and stays as it is.
    body = {name: value for name, value in (call.body or {}).items() if value or method == "generic"}
    return dataclasses.replace(call, body=body, is_login=True)


def unwrap_secret_id(settings: Settings, send: Send) -> str:
    """Return the AppRole secret ID inside a wrapping token, after checking that a role of this mount made it."""
    token, mount = dict(settings.auth.values)["secret_id"], settings.auth.mount

    def ask(endpoint: str, body: Json | None, sender: str) -> Json:
        reply = send(Call("POST", f"sys/wrapping/{endpoint}", body, is_login=True), sender)
        if reply.ok and reply.body:
            return reply.data
        if trouble := diagnosis.server_trouble(settings, reply):
            raise trouble
        kind = LoginRejectedError if reply.status < 500 else VaultError
        raise kind(
            f"secret_id is no live wrapping token (status {reply.status}): it is not wrapped, has expired, or was "
            "unwrapped before. If that was not you, someone else has the secret ID: destroy it, and issue another.",
            reason="login_failed",
            status=reply.status,
        )

    made_at = str(ask("lookup", {"token": token}, "").get("creation_path"))
    namespace = re.escape(settings.server.namespace)
    if not re.fullmatch(rf"({namespace}/)?auth/{re.escape(mount)}/role/[^/]+/(custom-)?secret-id", made_at):
        raise LoginRejectedError(
            f"The wrapping token in secret_id was made at '{made_at[:200]}', not at "
            f"'auth/{mount}/role/NAME/secret-id', so it was not unwrapped. Someone may have replaced it."
        )
    return str(ask("unwrap", None, token).get("secret_id") or "")


def _userpass(adapter: Adapter, mount: str, given: Credentials) -> Any:
    # Unlike hvac's other logins, this one does not quote the names in its path.
    username, mount = urllib.parse.quote(join(given["username"])), urllib.parse.quote(mount)
    return auth_methods.Userpass(adapter).login(username, given["password"], mount_point=mount)


def _ldap(adapter: Adapter, mount: str, given: Credentials) -> Any:
    return auth_methods.Ldap(adapter).login(join(given["username"]), given["password"], mount_point=mount)


def _approle(adapter: Adapter, mount: str, given: Credentials) -> Any:
    return auth_methods.AppRole(adapter).login(given["role_id"], given["secret_id"], mount_point=mount)


def _jwt(adapter: Adapter, mount: str, given: Credentials) -> Any:
    return auth_methods.JWT(adapter).jwt_login(given["role_id"], given["jwt"], path=mount)


def _gcp(adapter: Adapter, mount: str, given: Credentials) -> Any:
    return auth_methods.Gcp(adapter).login(given["role_id"], given["jwt"], mount_point=mount)


def _kubernetes(adapter: Adapter, mount: str, given: Credentials) -> Any:
    return auth_methods.Kubernetes(adapter).login(given["role_id"], given["jwt"], mount_point=mount)


def _cert(_adapter: Adapter, mount: str, given: Credentials) -> Call:
    # hvac's login reads private settings of its own adapter. Our connection already presents the certificate.
    return Call("POST", join("auth", mount, "login"), {"name": given["role_id"]})


def _generic(_adapter: Adapter, _mount: str, given: Credentials) -> Call:
    return Call("POST", given["login_path"], json.loads(given["login_data"]))


def _aws_iam(adapter: Adapter, mount: str, given: Credentials) -> Any:
    """Sign a GetCallerIdentity request with the controller's AWS credentials. Vault sends it on to STS."""
    from ..._boto import BotoSettings, CredentialsError, current_keys, make_session

    settings = BotoSettings(
        access_key=given["aws_access_key"],
        secret_key=given["aws_secret_key"],
        session_token=given["aws_security_token"],
        profile=given["aws_profile"],
        region=given["region"],
    )
    try:
        keys = current_keys(make_session(settings))
    except CredentialsError as error:
        raise VaultError(f"The aws_iam login cannot be signed. {error}") from None
    return auth_methods.Aws(adapter).iam_login(
        keys.access_key,
        keys.secret_key,
        keys.token,
        header_value=given["aws_iam_server_id"],
        role=given["role_id"],
        region=given["region"] or "us-east-1",
        mount_point=mount,
    )


def _azure(adapter: Adapter, mount: str, given: Credentials) -> Any:
    return auth_methods.Azure(adapter).login(given["role_id"], given["jwt"] or _azure_token(given), mount_point=mount)


def _azure_token(given: Credentials) -> str:
    """Ask Azure for the token of a service principal, or else of the controller's managed identity."""
    tenant, client, secret = given["azure_tenant_id"], given["azure_client_id"], given["azure_client_secret"]
    if secret and not (tenant and client):
        raise VaultError("azure_client_secret needs azure_client_id and azure_tenant_id beside it.")
    identity = require("azure.identity")
    try:
        if secret:
            credential = identity.ClientSecretCredential(tenant, client, secret)
        else:
            credential = identity.ManagedIdentityCredential(client_id=client or None)
        return str(credential.get_token(f"{given['azure_resource']}/.default").token)
    except Exception as error:  # The library's failures share no base class with those of msal, which it wraps.
        who = "service principal" if secret else "managed identity"
        raise VaultError(f"Azure gave no token for the {who}: {redaction.without(str(error), [secret])}") from None


# Each function returns the call that logs in. config/credentials.py lists the options of each method.
LOGINS: dict[str, Callable[[Adapter, str, Credentials], Any]] = {
    "approle": _approle,
    "aws_iam": _aws_iam,
    "azure": _azure,
    "cert": _cert,
    "gcp": _gcp,
    "generic": _generic,
    "jwt": _jwt,
    "kubernetes": _kubernetes,
    "ldap": _ldap,
    "userpass": _userpass,
}
