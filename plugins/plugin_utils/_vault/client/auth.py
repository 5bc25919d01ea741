# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The auth methods: what each needs, and the login request that it makes of that."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable

from . import cloud
from .calls import Call, Json, join
from .errors import VaultError
from .sources import Sources, read_text

Values = dict[str, str]

SECRET_OPTIONS = (
    "token",
    "password",
    "secret_id",
    "jwt",
    "aws_secret_key",
    "aws_security_token",
    "azure_client_secret",
)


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
}


@dataclasses.dataclass(frozen=True)
class Auth:
    method: str
    mount: str
    values: tuple[tuple[str, str], ...] = dataclasses.field(repr=False)
    """Only the options that the method uses, so that a difference in another costs no second login."""

    @property
    def traits(self) -> Method:
        return METHODS[self.method]

    @property
    def token(self) -> str:
        """The user's own token, or nothing."""
        return dict(self.values).get("token", "")

    @property
    def secrets(self) -> list[str]:
        return [value for name, value in self.values if name in SECRET_OPTIONS]

    def login_call(self) -> Call:
        if self.traits.body is None:
            raise VaultError(f"auth_method {self.method} has no login. Choose another method.")
        values = dict(self.values)
        path = join("auth", self.mount, "login", *filter(None, [values.get("username")]))
        body = {name: value for name, value in self.traits.body(values).items() if value}
        return Call("POST", path, body, is_login=True)


def auth_from(sources: Sources) -> Auth:
    name = sources.get("auth_method")
    method = METHODS[name]
    values = {option: sources.text(option) for option in (*method.needs, *method.takes)}
    if "password" in values:
        values["password"] = sources.get("password") or ""  # Its spaces may be meant.
    if name == "token":
        values["token"] = _users_token(sources)
    if name == "kubernetes" and not values["jwt"]:
        values["jwt"] = read_text(sources.path("kubernetes_token_path"), "service account's token file")
    if missing := [option for option in method.needs if not values[option]]:
        raise VaultError(
            f"auth_method {name} needs {' and '.join(missing)}. Give the option {missing[0]}, the variable "
            f"ansible_hashi_vault_{missing[0]} or the environment variable ANSIBLE_HASHI_VAULT_{missing[0].upper()}."
        )
    mount = method.mount and (sources.text("mount_point").strip("/") or method.mount)
    return Auth(name, mount, tuple(values.items()))


def _users_token(sources: Sources) -> str:
    token, place = sources.text("token", "VAULT_TOKEN"), "The token that is set"
    if sources.get("token", "VAULT_TOKEN") is None:
        path = os.path.join(
            sources.path("token_path") or os.path.expanduser("~"), os.path.expanduser(sources.text("token_file"))
        )
        if not os.path.exists(path):
            raise VaultError(
                f"There is no Vault token: VAULT_TOKEN and the option token are unset, and {path} does not exist. "
                "Run `vault login`, set one of them, or choose another auth_method."
            )
        token, place = read_text(path, "token file"), f"The token file {path}"
    if not token:
        raise VaultError(f"{place} is empty. Run `vault login`, or set VAULT_TOKEN or the option token to a token.")
    if not (token.isascii() and token.isprintable()):
        raise VaultError(
            f"{place} holds a line break or a character that no Vault token has. It must be the token alone."
        )
    return token
