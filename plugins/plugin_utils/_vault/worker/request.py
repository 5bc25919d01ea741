# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The worker's side of Vault: resolve the options and send them. Every worker imports this, so it stays small."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ansible.errors import AnsibleError
from ansible.utils.display import Display

from ..._ansible.broker import ask, once_for_the_task
from ..._ansible.internals.versions import mask, native
from ..._ansible.options import Options, configured, load_lookup, warn_of_misspelt_variables
from ..._util.errors import GatehouseError
from ..names import CREDENTIALS

Ask = Callable[[str, dict[str, Any]], dict[str, Any]]

PREFIX = "ansible_hashi_vault_"
AWS_CREDENTIALS = {
    "aws_profile": "profile",
    "aws_access_key": "access_key",
    "aws_secret_key": "secret_key",
    "aws_security_token": "session_token",
}
# These have a variable like a setting, and belong to the plugin.
OWN_OPTIONS = ("engine_mount_point", "wrap_ttl")
# It is no option, so that no variable, argument or keyword can set it. An empty source does not lift the other.
TRUSTED_URLS = (
    {"env": [{"name": "ANSIBLE_HASHI_VAULT_TRUSTED_URLS"}]},
    {"ini": [{"section": "hashi_vault_collection", "key": "trusted_urls"}]},
)


def resolve(options: Options, task_environment: dict[str, str] | None = None) -> dict[str, Any]:
    """Return the `settings`, which say how to reach Vault and log in, apart from the plugin's own `options`."""
    warn_of_misspelt_variables(options.variables, PREFIX, {*options.definitions, "addr", *OWN_OPTIONS})
    values = options.values(["auth_method"])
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


def _ssh_command(options: Options, via: str) -> dict[str, Any]:
    """Vault knows nothing of connections, so a lookup that does is asked."""

    def find() -> Any:
        try:
            return native(load_lookup("_ssh_command", options.templar).run([via], options.variables)[0])
        except AnsibleError as error:
            raise GatehouseError(error.message, reason="unreachable") from None

    command = once_for_the_task(f"via {via}", options.variables, find)
    of_controller = configured(options.definitions["via"])
    return {"ssh": command, "by_play": not of_controller or of_controller[0].strip() != via}


def _aws(options: Options, task_environment: dict[str, str]) -> dict[str, Any]:
    """A login's region must be the one that Vault expects, so AWS_DEFAULT_REGION does not count for it."""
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
    return {**item, "options": {**item["options"], **options}}


def perform(
    operation: str, items: list[dict[str, Any]], *, check_mode: bool, environment: dict[str, str] | None = None
) -> list[dict[str, Any]]:
    """Return the operation's result for each item."""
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
