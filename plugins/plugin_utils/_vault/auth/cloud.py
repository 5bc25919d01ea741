# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Login bodies for the auth methods that must first ask a cloud who we are."""

from __future__ import annotations

import base64
import json

from ..._imports.require import require
from ..errors import VaultError, without
from ..http.messages import Json


def _base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def aws_iam(values: dict[str, str]) -> Json:
    """Sign a GetCallerIdentity request, which Vault sends to STS."""
    from hvac import aws_utils

    from ..._boto import BotoSettings, CredentialsError, current_keys, make_session

    settings = BotoSettings(
        access_key=values["aws_access_key"],
        secret_key=values["aws_secret_key"],
        session_token=values["aws_security_token"],
        profile=values["aws_profile"],
        region=values["region"],
    )
    try:
        keys = current_keys(make_session(settings))
    except CredentialsError as error:
        raise VaultError(f"The aws_iam login cannot be signed. {error}", reason="login_failed") from None
    request = aws_utils.generate_sigv4_auth_request(header_value=values["aws_iam_server_id"])
    aws_utils.SigV4Auth(keys.access_key, keys.secret_key, keys.token, values["region"] or "us-east-1").add_auth(request)
    return {
        "role": values["role_id"],
        "iam_http_request_method": request.method,
        "iam_request_url": _base64(request.url),
        "iam_request_headers": _base64(json.dumps({name: [value] for name, value in request.headers.items()})),
        "iam_request_body": _base64(request.body),
    }


def azure(values: dict[str, str]) -> Json:
    return {"role": values["role_id"], "jwt": values["jwt"] or _azure_token(values)}


def _azure_token(values: dict[str, str]) -> str:
    tenant, client, secret = values["azure_tenant_id"], values["azure_client_id"], values["azure_client_secret"]
    if secret and not (tenant and client):
        raise VaultError(
            "azure_client_secret needs azure_client_id and azure_tenant_id beside it.", reason="login_failed"
        )
    identity = require("azure.identity")
    try:
        if secret:
            credential = identity.ClientSecretCredential(tenant, client, secret)
        else:
            credential = identity.ManagedIdentityCredential(client_id=client or None)
        return str(credential.get_token(f"{values['azure_resource']}/.default").token)
    except Exception as error:  # The library's failures share no base class with those of msal, which it wraps.
        who = "service principal" if secret else "managed identity"
        raise VaultError(
            f"Azure gave no token for the {who}: {without(str(error), [secret])}", reason="login_failed"
        ) from None
