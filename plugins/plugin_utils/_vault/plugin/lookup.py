# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The worker's side of Vault: resolve the options and send them. Every worker imports this, so it stays small."""

from __future__ import annotations

from typing import Any, ClassVar

from ansible._internal._templating._utils import Omit
from ansible.utils.display import Display

from ..._ansible import replay
from ..._ansible.broker import ask, prepare
from ..._ansible.lookup import Lookup
from ..._ansible.masking import mask
from ..._ansible.options import Options
from ..._ansible.spelling import warn_of_misspelt_variables
from ..._errors import GatehouseError

PREFIX = "ansible_hashi_vault_"
# A credential's variable may be undefined, or costly to evaluate, wherever another auth method is in use.
CREDENTIALS = {
    "token": ("token",),
    "password": ("userpass", "ldap"),
    "secret_id": ("approle",),
    "jwt": ("jwt", "gcp", "azure", "kubernetes"),
    "azure_client_secret": ("azure",),
    "aws_secret_key": ("aws_iam",),
    "aws_security_token": ("aws_iam",),
}
# These decide who receives the credentials.
ROUTE = ("url", "proxies", "ca_cert", "ca_path", "validate_certs")
ONLY_READS = ("read", "list", "hashi_vault", "kv1_get", "kv2_get", "secret_get")


def resolve(options: Options) -> dict[str, Any]:
    """Return the options that are set, or have a default."""
    warn_of_misspelt_variables(
        options.variables, PREFIX, {*options.definitions, "addr", "engine_mount_point", "wrap_ttl"}
    )
    values = options.values(["auth_method"])
    unused = [name for name, methods in CREDENTIALS.items() if values["auth_method"] not in methods]
    values |= options.values(name for name in options.definitions if name not in ("_terms", "auth_method", *unused))
    mask(values.get(name) for name in CREDENTIALS)
    return {name: value for name, value in values.items() if value is not None}


def perform(
    operation: str, items: list[dict[str, Any]], *, check_mode: bool = False, environment: dict[str, str] | None = None
) -> list[dict[str, Any]]:
    """Return the operation's result for each set of options."""
    only_reads = operation in ONLY_READS
    request = {"operation": operation, "items": items, "only_reads": only_reads, "check_mode": check_mode}
    reply = replay.answer(
        operation,
        items,
        lambda: ask("_vault", {**request, "environment": environment or {}}, repeatable=only_reads),
    )
    mask(reply["secrets"])
    for warning in reply["warnings"]:
        Display().warning(warning)
    if "failure" in reply:
        raise GatehouseError(reply["failure"])
    results: list[dict[str, Any]] = reply["results"]
    return results


class VaultLookup(Lookup):
    """A lookup whose terms are paths. Its entries are the results of the task of its name, or their key `entry`."""

    operation: ClassVar[str]
    entry: ClassVar[str | None] = None

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "operation" in vars(cls) and not cls._definitions_shared:
            # Ansible is about to parse this lookup's documentation, and the broker can import hvac meanwhile.
            prepare("_vault")

    def find(self, terms: list[Any], variables: dict[str, Any], options_given: dict[str, Any]) -> list[Any]:
        results = perform(self.operation, self.items(terms, variables, options_given), check_mode=self.holds_back())
        return [result[self.entry] for result in results] if self.entry else results

    def items(self, terms: list[Any], variables: dict[str, Any], given: dict[str, Any]) -> list[dict[str, Any]]:
        if not all(isinstance(term, (str, int)) for term in terms):
            raise GatehouseError(f"Each term of {self.ansible_name} is one path. To pass a list, write *paths.")
        options = self.resolve(variables, given)
        return [{**options, "path": str(term)} for term in terms]

    def resolve(self, variables: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
        given = {name: value for name, value in given.items() if value is not Omit}
        options = Options(self._load_name, self._templar, variables, given)
        for name in ROUTE:
            if options.given(name) is not None and variables.get("ansible_facts"):
                from ..._ansible.provenance import refuse_influence

                refuse_influence(options.given(name), variables, f"The option {name}")
        return resolve(options)

    def holds_back(self) -> bool:
        """Whether check mode forbids what this lookup does."""
        if self.operation in (*ONLY_READS, "login"):
            return False
        from ..._ansible.current import in_check_mode

        return in_check_mode(self._templar)


class TokenLookup(VaultLookup):
    """A lookup that takes no terms, and returns one response that holds a token."""

    entry = "login"

    def items(self, terms: list[Any], variables: dict[str, Any], given: dict[str, Any]) -> list[dict[str, Any]]:
        if terms:
            Display().warning(f"The lookup {self.ansible_name} takes no terms, and ignores those given.")
        return [self.resolve(variables, given)]
