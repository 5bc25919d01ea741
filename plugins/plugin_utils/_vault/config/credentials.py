# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Reads the credentials of the chosen auth method from the settings. `auth/methods.py` logs in with them."""

from __future__ import annotations

import dataclasses
import json
import os
import re
from typing import Any, NamedTuple

from ..._util.singleflight import Once
from .. import redaction
from ..errors import VaultError
from ..names import CREDENTIALS
from ..paths import join
from .sources import PADDING, Sources, as_mapping, fits_a_header, read_text

# These options become headers of the request that the aws_iam login signs.
AWS_HEADERS = ("region", "aws_iam_server_id", "aws_access_key", "aws_security_token")

DEFAULT_TOKEN_FILE = ".vault-token"
COMMAND_CONFIGURATIONS = {"VAULT_CONFIG_PATH": "~/.vault", "BAO_CONFIG_PATH": "~/.bao"}
# The command's configuration is HCL or JSON with this one key. Comments match too, so that they are passed over.
TOKEN_HELPER = r'(?s)#[^\n]*|//[^\n]*|/\*.*?\*/|\btoken_helper"?\s*[=:]\s*("(?:[^"\\\n]|\\["\\])*")'
TOKEN_HELPER_TIMEOUT = 60

# A token helper may ask a keychain or its user. So it runs once for each address, until Vault refuses its token.
tokens_from_helpers = Once()


class Method(NamedTuple):
    """Lists the options of an auth method."""

    default_mount: str = ""
    required: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    locks_out: bool = False
    """Whether Vault locks the account after a few failed logins."""
    advice: str = "Check the role and its bindings."
    """What to tell the user when Vault refuses the credentials."""


METHODS = {
    "none": Method(),
    "token": Method(required=("token",)),
    "userpass": Method("userpass", ("username", "password"), locks_out=True, advice="Check the username and password."),
    "ldap": Method("ldap", ("username", "password"), locks_out=True, advice="Check the username and password."),
    "approle": Method(
        "approle",
        required=("role_id",),
        optional=("secret_id",),
        locks_out=True,
        advice="Check role_id and secret_id. A secret ID that has expired, or whose uses are spent, must be replaced.",
    ),
    "jwt": Method("jwt", required=("role_id", "jwt")),
    "gcp": Method("gcp", required=("role_id", "jwt")),
    "kubernetes": Method("kubernetes", required=("role_id", "jwt")),
    "cert": Method("cert", optional=("role_id",)),
    "aws_iam": Method(
        "aws",
        optional=(
            "role_id",
            "region",
            "aws_iam_server_id",
            "aws_profile",
            "aws_access_key",
            "aws_secret_key",
            "aws_security_token",
        ),
        advice="Check the role's bound principals, and that region is the sts_region of Vault (us-east-1 by default).",
    ),
    "azure": Method(
        "azure",
        required=("role_id",),
        optional=("jwt", "azure_tenant_id", "azure_client_id", "azure_client_secret", "azure_resource"),
    ),
    "generic": Method(
        required=("login_path",),
        optional=("login_data",),
        locks_out=True,
        advice="Check login_path and login_data.",
    ),
}


@dataclasses.dataclass(frozen=True, repr=False)
class Auth:
    """Holds an auth method with its credentials. Requests share a login only if this is equal."""

    method: str
    mount: str
    values: tuple[tuple[str, str], ...]
    """Only the options that the method uses, so that a difference in another option costs no second login."""
    is_wrapped: bool = False
    """Whether `secret_id` is a wrapping token."""
    missing_token: str = ""
    """If the method `token` found no token, the error that says why."""

    @classmethod
    def of_token(cls, token: str, missing_token: str = "") -> Auth:
        return cls("token", "", (("token", token),), missing_token=missing_token)

    @property
    def logs_in(self) -> bool:
        """Whether the token comes from a login, and so can be replaced, renewed and revoked."""
        return self.method not in ("none", "token")

    @property
    def token(self) -> str:
        """The user's own token, or an empty string."""
        return dict(self.values).get("token", "")

    @property
    def secrets(self) -> list[str]:
        """The values that no output may show."""
        values = {name: value for name, value in self.values if name in CREDENTIALS}
        return [*redaction.in_request(json.loads(values.pop("login_data", "{}"))), *values.values()]


def auth_from(sources: Sources, url: str) -> Auth:
    """Read the auth method and its credentials, and refuse those that are incomplete."""
    name = sources.get("auth_method")
    method = METHODS[name]
    if name == "token":
        return _own_token(sources, url)
    values = {option: sources.text(option) for option in (*method.required, *method.optional)}
    if "password" in values:
        values["password"] = sources.get("password") or ""  # Its spaces may be meant.
    if name == "kubernetes" and not values["jwt"]:
        values["jwt"] = read_text(sources.path("kubernetes_token_path"), "service account's token file")
    if missing := [option for option in method.required if not values[option]]:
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
    mount = join(sources.text("mount_point").strip("/") or method.default_mount) if method.default_mount else ""
    return Auth(name, mount, tuple(values.items()), is_wrapped)


def _generic(path: str, data: Any) -> Auth:
    """Return the credentials of the method `generic`. Its data is kept as JSON text, which can be hashed."""
    path = join("auth", f"{join(path)}/".removeprefix("auth/"))
    try:
        text = json.dumps(dict(as_mapping(data or {})), sort_keys=True, allow_nan=False)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        raise VaultError("The option login_data must be a mapping, or the JSON text of one.") from None
    mount = path.removeprefix("auth/").partition("/login")[0]
    return Auth("generic", mount, (("login_path", path), ("login_data", text)))


def _own_token(sources: Sources, url: str) -> Auth:
    """Find the user's own token, where the `vault` command finds it.

    A missing token is no error yet, because Vault Agent or Vault Proxy may add one on the way.
    """
    token, place = sources.text("token", "TOKEN"), "The token that is set"
    if sources.get("token", "TOKEN") is None:
        is_default_file = not sources.path("token_path") and sources.text("token_file") == DEFAULT_TOKEN_FILE
        path = _token_file(sources)
        if is_default_file:
            path = sources.path("", "TOKEN_PATH") or path
        if is_default_file and (helper := _token_helper()):
            token = _token_from_helper(helper, url, sources.text("namespace", "NAMESPACE"))
            place = f"The answer of the token helper {helper}"
        elif os.path.exists(path):
            token, place = read_text(path, "token file"), f"The token file {path}"
        else:
            return Auth.of_token(
                "",
                f"There is no Vault token: VAULT_TOKEN and the option token are unset, and {path} does not exist. "
                "Run `vault login`, set one of them, or choose another auth_method.",
            )
    if not fits_a_header(token):
        raise VaultError(
            f"{place} holds a line break or a character that no Vault token has. It must be the token alone.",
            reason="bad_token",
        )
    if token:
        return Auth.of_token(token)
    problem = f"{place} is empty. Run `vault login`, or set VAULT_TOKEN or the option token to a token."
    if sources.get("token") is not None:
        raise VaultError(problem, reason="bad_token")
    return Auth.of_token("", problem)


def _token_file(sources: Sources) -> str:
    """Return the file that the options token_path and token_file name together."""
    name = sources.text("token_file")
    if name.startswith("~"):
        name = sources.path("token_file")
    return os.path.join(sources.path("token_path") or os.path.expanduser("~"), name)


def _token_helper() -> str:
    """Return the program that the `vault` command's configuration names as token_helper, or an empty string."""
    for variable, default in COMMAND_CONFIGURATIONS.items():
        if os.path.isfile(path := os.path.expanduser(os.environ.get(variable) or default)):
            found = filter(None, re.findall(TOKEN_HELPER, read_text(path, "configuration file")))
            if helper := json.loads(next(found, '""'), strict=False):
                return os.path.abspath(str(helper))
    return ""


def _token_from_helper(helper: str, url: str, namespace: str) -> str:
    """Return the helper's token for an address. An empty answer is not remembered, since the user may yet log in."""
    token = tokens_from_helpers.get((helper, url, namespace), lambda: _run_token_helper(helper, url, namespace))
    if not token:
        tokens_from_helpers.clear()
    return token


def _run_token_helper(helper: str, url: str, namespace: str) -> str:
    """Run the helper as the `vault` command does, and return the token that it prints."""
    import subprocess

    # A helper stores a token under the address as it was spelt at `vault login`.
    spelt = os.environ.get("VAULT_ADDR", "")
    address = spelt if spelt.rstrip("/") == url else url
    environment = {**os.environ, "VAULT_ADDR": address, "BAO_ADDR": address, "VAULT_NAMESPACE": namespace}
    try:
        answer = subprocess.run(
            [helper, "get"],
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=TOKEN_HELPER_TIMEOUT,
            check=True,
        )
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        # What it printed stays out of the message, since that could be a token.
        raise VaultError(
            f"The token helper {helper} failed ({error}). Run `{helper} get` to see why, or set VAULT_TOKEN.",
            reason="bad_token",
        ) from None
    return answer.stdout.decode(errors="replace").strip(PADDING)
