# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The auth methods: what each needs, and the login request that it makes of that."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Callable
from typing import Any

from .. import redaction
from ..config import token_source
from ..config.sources import Sources, as_mapping, read_text
from ..errors import VaultError
from ..http.messages import Call, Json, fits_a_header, join
from ..names import CREDENTIALS
from . import cloud

Values = dict[str, str]

# These become part of the headers of the request that is signed.
AWS_HEADERS = ("region", "aws_iam_server_id", "aws_access_key", "aws_security_token")


@dataclasses.dataclass(frozen=True)
class Method:
    mount: str = ""
    needs: tuple[str, ...] = ()
    takes: tuple[str, ...] = ()
    body: Callable[[Values], Json] | None = None
    """Makes the login's body. A method without one does not log in."""
    locks_out: bool = False
    """Whether Vault locks the account after a few failures."""
    advice: str = "Check the role and its bindings."


def _role_and_jwt(values: Values) -> Json:
    return {"role": values["role_id"], "jwt": values["jwt"]}


def _password_method(mount: str) -> Method:
    return Method(
        mount,
        needs=("username", "password"),
        body=lambda values: {"password": values["password"]},
        locks_out=True,
        advice="Check the username and password.",
    )


METHODS = {
    "none": Method(),
    "token": Method(needs=("token",)),
    "userpass": _password_method("userpass"),
    "ldap": _password_method("ldap"),
    "approle": Method(
        "approle",
        needs=("role_id",),
        takes=("secret_id",),
        body=lambda values: {"role_id": values["role_id"], "secret_id": values["secret_id"]},
        locks_out=True,
        advice="Check role_id and secret_id. A secret ID that has expired, or whose uses are spent, must be replaced.",
    ),
    "jwt": Method("jwt", needs=("role_id", "jwt"), body=_role_and_jwt),
    "gcp": Method("gcp", needs=("role_id", "jwt"), body=_role_and_jwt),
    "kubernetes": Method("kubernetes", needs=("role_id", "jwt"), body=_role_and_jwt),
    "cert": Method("cert", takes=("role_id",), body=lambda values: {"name": values["role_id"]}),
    "aws_iam": Method(
        "aws",
        takes=(
            "role_id",
            "region",
            "aws_iam_server_id",
            "aws_profile",
            "aws_access_key",
            "aws_secret_key",
            "aws_security_token",
        ),
        body=cloud.aws_iam,
        advice="Check the role's bound principals, and that region is the sts_region of Vault (us-east-1 by default).",
    ),
    "azure": Method(
        "azure",
        needs=("role_id",),
        takes=("jwt", "azure_tenant_id", "azure_client_id", "azure_client_secret", "azure_resource"),
        body=cloud.azure,
    ),
    "generic": Method(
        needs=("login_path",),
        takes=("login_data",),
        body=lambda values: dict(json.loads(values["login_data"])),
        locks_out=True,
        advice="Check login_path and login_data.",
    ),
}


@dataclasses.dataclass(frozen=True)
class Auth:
    method: str
    mount: str
    values: tuple[tuple[str, str], ...] = dataclasses.field(repr=False)
    """Only the options that the method uses, so that a difference in another costs no second login."""
    is_wrapped: bool = False
    """Whether `secret_id` is a wrapping token."""
    lack: str = ""
    """Why the method `token` has found none."""

    @property
    def traits(self) -> Method:
        return METHODS[self.method]

    @property
    def token(self) -> str:
        """The user's own token, or nothing."""
        return dict(self.values).get("token", "")

    @property
    def secrets(self) -> list[str]:
        values = {name: value for name, value in self.values if name in CREDENTIALS}
        return [*redaction.in_request(json.loads(values.pop("login_data", "{}"))), *values.values()]

    def login_call(self, secret_id: str | None = None) -> Call:
        """`secret_id` is the one that was unwrapped."""
        if self.traits.body is None:
            raise VaultError(f"auth_method {self.method} has no login. Choose another method.")
        values = dict(self.values) | ({"secret_id": secret_id} if secret_id else {})
        body = self.traits.body(values)
        if "login_path" in values:
            return Call("POST", values["login_path"], body, is_login=True)
        path = join("auth", self.mount, "login", *filter(None, [values.get("username")]))
        return Call("POST", path, {name: value for name, value in body.items() if value}, is_login=True)


def auth_from(sources: Sources, url: str) -> Auth:
    name = sources.get("auth_method")
    method = METHODS[name]
    if name == "token":
        token, lack = token_source.find(sources, url)
        return Auth(name, "", (("token", token),), lack=lack)
    values = {option: sources.text(option) for option in (*method.needs, *method.takes)}
    if "password" in values:
        values["password"] = sources.get("password") or ""  # Its spaces may be meant.
    if name == "kubernetes" and not values["jwt"]:
        values["jwt"] = read_text(sources.path("kubernetes_token_path"), "service account's token file")
    if missing := [option for option in method.needs if not values[option]]:
        raise VaultError(
            f"auth_method {name} needs {' and '.join(missing)}. Give the option {missing[0]}, the variable "
            f"ansible_hashi_vault_{missing[0]} or the environment variable ANSIBLE_HASHI_VAULT_{missing[0].upper()}."
        )
    if name == "aws_iam" and (odd := [option for option in AWS_HEADERS if not fits_a_header(values[option])]):
        raise VaultError(f"The option {odd[0]} holds a line break, or a character that is not ASCII.")
    if name == "generic":
        return _generic(values["login_path"], sources.get("login_data"))
    is_wrapped = name == "approle" and bool(sources.get("secret_id_wrapped"))
    if is_wrapped and not (values["secret_id"] and fits_a_header(values["secret_id"])):
        raise VaultError("secret_id_wrapped needs a wrapping token in secret_id, and that alone.")
    mount = method.mount and (sources.text("mount_point").strip("/") or method.mount)
    return Auth(name, mount, tuple(values.items()), is_wrapped)


def _generic(path: str, data: Any) -> Auth:
    path = join("auth", f"{join(path)}/".removeprefix("auth/"))
    try:
        text = json.dumps(dict(as_mapping(data or {})), sort_keys=True, allow_nan=False)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        raise VaultError("The option login_data must be a mapping, or the JSON text of one.") from None
    mount = path.removeprefix("auth/").partition("/login")[0]
    return Auth("generic", mount, (("login_path", path), ("login_data", text)))
