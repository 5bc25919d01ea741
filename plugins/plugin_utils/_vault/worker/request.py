# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Resolves a Vault plugin's options in the worker, and sends them to the broker, which does the rest.

A request names an operation, and holds one item for each path. An item has `settings`, which say how to reach Vault
and log in, and the plugin's own `options`. Every worker imports this file, so it stays small.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ansible.errors import AnsibleError
from ansible.utils.display import Display

from ..._ansible.broker import ask, once_for_the_task
from ..._ansible.internals.versions import mask, native
from ..._ansible.options import InvalidOption, Options, configured, load_lookup, warn_of_misspelt_variables
from ..._util.errors import GatehouseError
from ..names import CREDENTIALS

# Performs the named operation with further options, and returns its result.
Ask = Callable[[str, dict[str, Any]], dict[str, Any]]

PREFIX = "ansible_hashi_vault_"
# Our options for AWS credentials, each with its name in `aws_settings`.
AWS_CREDENTIALS = {
    "aws_profile": "profile",
    "aws_access_key": "access_key",
    "aws_secret_key": "secret_key",
    "aws_security_token": "session_token",
}
# Any option with a variable or an environment variable is a setting, except for these.
OWN_OPTIONS = ("engine_mount_point", "wrap_ttl")
# `trusted_urls` is not an option, so that no play can set it. An empty variable does not override ansible.cfg.
TRUSTED_URLS = (
    {"env": [{"name": "ANSIBLE_HASHI_VAULT_TRUSTED_URLS"}]},
    {"ini": [{"section": "hashi_vault_collection", "key": "trusted_urls"}]},
)


def resolve(options: Options, task_environment: dict[str, str] | None = None) -> dict[str, Any]:
    """Return an item with the values of all options that are set."""
    warn_of_misspelt_variables(options.variables, PREFIX, {*options.definitions, "addr", *OWN_OPTIONS})
    values: dict[str, Any] = {"auth_method": auth_method(options)}
    # A credential's variable may be undefined, or costly to evaluate, wherever another auth method is in use.
    unused = [name for name, methods in CREDENTIALS.items() if values["auth_method"] not in methods]
    values |= options.values(name for name in options.definitions if name not in ("_terms", "auth_method", *unused))
    if values["auth_method"] == "aws_iam":
        values |= _aws(options, task_environment or {})
    via = (values["via"] or "").strip()
    values["via"] = _ssh_command(options, via) if via else None
    mask(values.get(name) for name in CREDENTIALS)

    item: dict[str, Any] = {"settings": {}, "options": {}}
    for name, value in values.items():
        if value is not None:
            is_setting = options.definitions[name].keys() & {"vars", "env"} and name not in OWN_OPTIONS
            item["settings" if is_setting else "options"][name] = value
    for text, _place in filter(None, map(configured, TRUSTED_URLS)):
        if urls := text.replace(",", " ").split():
            item["settings"].setdefault("trusted_urls", urls)
    return item


def auth_method(options: Options) -> str:
    """Return the option `auth_method`. The error for an unknown method says how to use that method anyway."""
    try:
        return str(options.values(["auth_method"])["auth_method"])
    except InvalidOption as error:
        raise GatehouseError(
            f"{error} For a login that needs a browser, run `vault login -method=oidc` first and leave auth_method "
            "unset: the token that it saves is then used. For another method, such as github, okta or radius, use "
            "auth_method generic, with login_path and login_data."
        ) from None


def _ssh_command(options: Options, via: str) -> dict[str, Any]:
    """Return the setting `via`: the ssh command for that host, and whether a play chose the host.

    The Vault code knows nothing of connections, so the command comes from a private lookup.
    """

    def find() -> Any:
        try:
            return native(load_lookup("_ssh_command", options.templar).run([via], options.variables)[0])
        except AnsibleError as error:
            raise GatehouseError(error.message, reason="unreachable") from None

    command = once_for_the_task(f"via {via}", options.variables, find)
    of_controller = configured(options.definitions["via"])
    return {"ssh": command, "by_play": not of_controller or of_controller[0].strip() != via}


def _aws(options: Options, task_environment: dict[str, str]) -> dict[str, Any]:
    """Return the AWS credentials and the region for an `aws_iam` login.

    The region must be the one that Vault expects, so AWS_DEFAULT_REGION does not count.
    """
    from ..._aws_environment import aws_settings

    found = aws_settings({name: options.given(option) for option, name in AWS_CREDENTIALS.items()}, task_environment)
    regions = [options.given("region"), *map(task_environment.get, ("AWS_REGION", "EC2_REGION"))]
    region = next(filter(None, regions), None) or options.explicit("region")
    return {"region": region, **{option: found[name] for option, name in AWS_CREDENTIALS.items()}}


def asking(item: dict[str, Any], *, check_mode: bool, environment: dict[str, str] | None = None) -> Ask:
    """Return a function that performs an operation with the item's settings, and further options."""

    def ask_for(operation: str, options: dict[str, Any]) -> dict[str, Any]:
        return perform(operation, [with_options(item, **options)], check_mode=check_mode, environment=environment)[0]

    return ask_for


def with_options(item: dict[str, Any], **options: Any) -> dict[str, Any]:
    """Return a copy of an item with further options."""
    return {**item, "options": {**item["options"], **options}}


def perform(
    operation: str, items: list[dict[str, Any]], *, check_mode: bool, environment: dict[str, str] | None = None
) -> list[dict[str, Any]]:
    """Send a request to the broker, and return its result for each item. Mask the secrets in the reply."""
    request = {"operation": operation, "items": items, "check_mode": check_mode, "environment": environment or {}}
    reply = ask("_vault", request, writes=lambda: _writes(operation))
    mask(reply["secrets"])
    for warning in reply["warnings"]:
        Display().warning(warning)
    if "failure" in reply:
        raise GatehouseError(reply["failure"], **reply["fields"])
    results: list[dict[str, Any]] = reply["results"]
    return results


def _writes(operation: str) -> bool:
    """Ask a new broker whether the operation writes, after the old one has died. Only the broker has that table."""
    try:
        return bool(ask("_vault", {"does_it_write": operation}))
    except GatehouseError:
        return True
