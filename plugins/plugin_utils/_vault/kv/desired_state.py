# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What one `vault_secret` task wants of a secret."""

from __future__ import annotations

import dataclasses

from ..._util.json_values import Json
from ..client import Client
from ..errors import VaultError
from . import generate, values


@dataclasses.dataclass(frozen=True)
class Wish:
    state: str
    data: Json = dataclasses.field(repr=False)
    recipes: dict[str, generate.Recipe]
    merge: bool

    @classmethod
    def of(cls, options: Json) -> Wish:
        data, recipes = options.get("data"), generate.recipes(options.get("generate", {}))
        if (options["state"] == "present") != (data is not None or bool(recipes)):
            raise VaultError(
                "vault_secret needs data or generate with state present, and takes none with absent or destroyed."
            )
        if both := sorted(recipes.keys() & (data or {})):
            raise VaultError(f"'{both[0]}' is in both data and generate. Leave it out of one.")
        merge = options["state"] == "present" and (data is None or options.get("merge", bool(recipes)))
        return cls(options["state"], data or {}, recipes, merge)

    def is_met_by(self, stored: Json | None) -> bool:
        return self.recipes.keys() <= (stored or {}).keys() and values.same(stored, self._given(stored))

    def applied_to(self, stored: Json | None, client: Client) -> Json | None:
        if (wanted := self._given(stored)) is None:
            return None
        return wanted | {field: recipe.make(client) for field, recipe in self.recipes.items() if field not in wanted}

    def goes_with(self, other: Wish) -> bool:
        """Whether one write can serve both. Two different replacements need a version each."""
        return (self.merge and other.merge) or (self == other and values.same(self.data, other.data))

    def _given(self, stored: Json | None) -> Json | None:
        if self.state != "present":
            return None
        return {key: value for key, value in (stored or {}).items() if self.merge or key in self.recipes} | self.data
