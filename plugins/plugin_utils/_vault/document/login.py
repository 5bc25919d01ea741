# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Says what this run's own login depends on, so that `prune` does not lock the run out."""

from __future__ import annotations

import dataclasses
import re

from ..._util.json_values import Json
from ..client import Client
from ..errors import VaultError
from ..libraries import TokenApi
from .reading import concerns_every_path

# The keys under which auth methods put the name of a role or a user into a token's metadata.
NAME_KEYS = ("role", "role_name", "username", "cert_name")
LOGIN_PATH = re.compile(r"(?P<mount>auth/token)/create(/.*|-orphan)?|(?P<method>auth/.+?)/(login(/.*)?|oidc/callback)")


@dataclasses.dataclass(frozen=True)
class Login:
    """Describes the token with which this run works. All names are in lower case."""

    policies: frozenset[str]
    """The token's own policies, and those of its entity and groups."""
    mount: str
    """The auth method that issued the token, such as `auth/approle`."""
    names: frozenset[str] | None
    """The role or user within that method. None if the token does not tell."""
    entity_id: str

    @classmethod
    def described_by(cls, token: Json, own_names: list[str]) -> Login:
        """Return the login for Vault's description of a token. `own_names` are those that the run logged in with."""
        path, meta = token.get("path") or "", token.get("meta") or {}
        found = LOGIN_PATH.fullmatch(path)
        mount = (found["mount"] or found["method"]) if found else path.rpartition("/")[0]
        # Whoever creates a token chooses its metadata, so for such a token only its role counts.
        names = [token.get("role")] if mount == "auth/token" else [*(meta.get(key) for key in NAME_KEYS), *own_names]
        known = frozenset(name.lower() for name in names if name)
        policies = [*(token.get("policies") or ()), *(token.get("identity_policies") or ())]
        return cls(
            policies=frozenset(policy.lower() for policy in policies),
            mount=mount,
            names=known if known or mount == "auth/token" else None,
            entity_id=token.get("entity_id") or "",
        )


def look_up(client: Client) -> Login:
    """Ask Vault about this run's token."""
    try:
        token = client.accept(TokenApi(client.adapter()).lookup_self())["data"]
    except VaultError as error:
        if concerns_every_path(error):
            raise
        raise error.with_message(
            f"prune must know the run's own login, so that it removes none of it. {error}"
        ) from None
    values = dict(client.settings.auth.values)
    return Login.described_by(token, [values.get("role_id", ""), values.get("username", "")])
