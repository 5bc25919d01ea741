# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What one `vault_secret` task wants a secret to be, including the fields that it generates and rotates."""

from __future__ import annotations

import dataclasses
import secrets
import string
from typing import Any, NamedTuple, TypedDict

from ..._util.json_values import Json, same_json
from ..client import Client
from ..errors import VaultError
from ..http.messages import Call
from ..paths import join
from . import store

# These need no quoting in a URL, a shell or a configuration file.
ALPHABET = string.ascii_letters + string.digits
DEFAULT_LENGTH = 32
MAX_LENGTH = 4096
# A short value, such as a PIN, can come out as it was.
ATTEMPTS_TO_DIFFER = 20
NOT_GENERATED = "(not generated in check mode)"


class _RequiredOptions(TypedDict):
    """Holds the options that are always sent."""

    path: str
    state: str
    rotate: bool


class SecretOptions(_RequiredOptions, total=False):
    """Holds the options of the task `vault_secret`."""

    data: Json
    generate: Json
    merge: bool


class Recipe(NamedTuple):
    """Says how to generate a field: by one of Vault's password policies, or else as `length` letters and digits."""

    length: int = DEFAULT_LENGTH
    policy: str | None = None


class Rotation:
    """Remembers which fields of a secret the run has rotated, so that each is replaced once, however many hosts ask.

    A field counts as rotated if a task confirmed that before this one began. It also counts if it holds a value that
    this run has proposed for it. That covers hosts that run at the same time, and a write whose reply was lost.
    """

    def __init__(self, client: Client, path: str) -> None:
        server = client.settings.server
        self._confirmed: set[str] = client.shared(("rotated fields", server.via, server.namespace, path), set)
        # A later confirmation may be newer than what this task has read, and would let the old value pass as rotated.
        self._confirmed_earlier = self._confirmed.copy()
        self._proposed: list[tuple[str, object]] = client.run.get_or_create(("rotated values", path), list)

    def is_due(self, field: str, current: object) -> bool:
        """Tell whether a field, which now has the value `current`, has yet to be rotated in this run."""
        return field not in self._confirmed_earlier and (field, current) not in self._proposed

    def propose(self, field: str, value: str) -> None:
        """Note a field's new value, before it is written."""
        self._proposed.append((field, value))

    def confirm(self, *fields: str) -> None:
        """Note that these fields are rotated, whatever is written to them later."""
        self._confirmed.update(fields)


@dataclasses.dataclass(frozen=True)
class DesiredState:
    """Describes a task's secret. Its methods take the secret's current data, which is None if it is absent."""

    state: str
    data: Json = dataclasses.field(repr=False)
    recipes: dict[str, Recipe]
    merge: bool
    rotation: Rotation | None = dataclasses.field(default=None, compare=False)
    """Set if the task asks to rotate the generated fields."""

    @classmethod
    def from_options(cls, options: SecretOptions, rotation: Rotation | None = None) -> DesiredState:
        """Check a task's options, and return the state that they describe."""
        data, is_present = options.get("data"), options["state"] == "present"
        recipes = {field: _parse_recipe(field, given) for field, given in options.get("generate", {}).items()}
        if is_present != (data is not None or bool(recipes)):
            raise VaultError(
                "vault_secret needs data or generate with state present, and takes none with absent or destroyed."
            )
        if both := sorted(recipes.keys() & (data or {})):
            raise VaultError(f"'{both[0]}' is in both data and generate. Leave it out of one.")
        if rotation and not recipes:
            raise VaultError(
                "rotate replaces the fields of generate, and this task has none. Name them in generate, or leave out "
                "rotate."
            )
        merge = is_present and (data is None or options.get("merge", bool(recipes)))
        return cls(options["state"], data or {}, recipes, merge, rotation)

    def is_met_by(self, current: Json | None) -> bool:
        """Tell whether the secret needs no change."""
        return not self._fields_to_generate(current or {}) and same_json(current, self._without_generating(current))

    def applied_to(self, current: Json | None, client: Client) -> Json | None:
        """Return the data to store, or None if the secret is to be removed."""
        wanted = self._without_generating(current)
        if wanted is None:
            return None
        return wanted | {field: self._new_value(client, field, wanted) for field in self._fields_to_generate(wanted)}

    def can_share_a_write_with(self, other: DesiredState) -> bool:
        """Tell whether one write can serve both. Two different replacements need a version each."""
        return (self.merge and other.merge) or (self == other and same_json(self.data, other.data))

    def _without_generating(self, current: Json | None) -> Json | None:
        """Return the data to store, but with each generated field as it is now."""
        if self.state != "present":
            return None
        kept = {field: value for field, value in (current or {}).items() if self.merge or field in self.recipes}
        return kept | self.data

    def _fields_to_generate(self, current: Json) -> list[str]:
        """Return the generated fields that are missing, or are due for rotation."""
        return [
            field
            for field in self.recipes
            if field not in current or (self.rotation and self.rotation.is_due(field, current[field]))
        ]

    def _new_value(self, client: Client, field: str, current: Json) -> str:
        """Generate a value for a field, which differs from its current one."""
        if client.check_mode:
            return NOT_GENERATED
        for _attempt in range(ATTEMPTS_TO_DIFFER):
            value = _generate(client, self.recipes[field])
            if value != current.get(field):
                if self.rotation:
                    self.rotation.propose(field, value)
                return value
        raise VaultError(f"The password policy of '{field}' gives the same value each time, so it cannot be rotated.")


def _parse_recipe(field: str, given: Any) -> Recipe:
    """Read one entry of `generate`. No error quotes it, since it may be a password that was meant for `data`."""
    if not field:
        raise VaultError("A field of generate has an empty name. Check the variable that it is built from.")
    if given is None:
        return Recipe()
    if not isinstance(given, dict) or list(given) not in ([], ["length"], ["policy"]):
        raise VaultError(f"In generate, '{field}' takes either {{length: NUMBER}} or {{policy: NAME}}.")
    if "policy" in given:
        if not (given["policy"] and isinstance(given["policy"], str)):
            raise VaultError(f"In generate, the policy of '{field}' must be the name of a password policy.")
        return Recipe(policy=given["policy"])
    length = str(given.get("length", DEFAULT_LENGTH))
    if not (length.isdecimal() and 1 <= float(length) <= MAX_LENGTH):
        raise VaultError(f"In generate, the length of '{field}' must be a whole number from 1 to {MAX_LENGTH}.")
    return Recipe(length=int(length))


def _generate(client: Client, recipe: Recipe) -> str:
    """Return a random value, from Vault's password policy if the recipe names one."""
    if not recipe.policy:
        return "".join(secrets.choice(ALPHABET) for _position in range(recipe.length))
    reply = client.send(Call("GET", join("sys/policies/password", recipe.policy, "generate")))
    if reply.is_absent:
        raise VaultError(
            f"Vault has no password policy '{recipe.policy}'. Check the name, or write it to "
            f"sys/policies/password/{recipe.policy} first.",
            reason="not_found",
            status=reply.status,
        )
    password = (client.accept(reply).get("data") or {}).get("password")
    if not (password and isinstance(password, str)):
        raise store.incomplete(reply.call, reply.status, "a password")
    return password
