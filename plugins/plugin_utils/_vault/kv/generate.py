# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The values that `vault_secret` makes for the fields of its option `generate`."""

from __future__ import annotations

import secrets
import string
from typing import Any, NamedTuple

from ..._util.json_values import Json
from ..client import Client
from ..errors import VaultError
from ..http.messages import Call
from ..paths import join
from . import store

# These need no quoting in a URL, a shell or a configuration file.
ALPHABET = string.ascii_letters + string.digits
USUAL_LENGTH = 32
LONGEST = 4096
STAND_IN = "(not generated in check mode)"


class Recipe(NamedTuple):
    length: int = USUAL_LENGTH
    policy: str | None = None

    def make(self, client: Client) -> str:
        if client.check_mode:
            return STAND_IN
        if not self.policy:
            return "".join(secrets.choice(ALPHABET) for _position in range(self.length))
        call = Call("GET", join("sys/policies/password", self.policy, "generate"))
        reply = client.send(call)
        if reply.is_absent:
            raise VaultError(
                f"Vault has no password policy '{self.policy}'. Check the name, or write it to "
                f"sys/policies/password/{self.policy} first.",
                reason="not_found",
                status=reply.status,
            )
        password = (client.accept(reply).get("data") or {}).get("password")
        if not (password and isinstance(password, str)):
            raise store.incomplete(call, reply.status, "a password")
        return password


def recipes(generate: Json) -> dict[str, Recipe]:
    return {field: _recipe(field, {} if written is None else written) for field, written in generate.items()}


def _recipe(field: str, written: Any) -> Recipe:
    """No error quotes what was written, which may be a password that was meant for `data`."""
    if not field:
        raise VaultError("A field of generate has an empty name. Check the variable that it is built from.")
    if not isinstance(written, dict) or list(written) not in ([], ["length"], ["policy"]):
        raise VaultError(f"In generate, '{field}' takes either {{length: NUMBER}} or {{policy: NAME}}.")
    if "policy" in written:
        if not (written["policy"] and isinstance(written["policy"], str)):
            raise VaultError(f"In generate, the policy of '{field}' must be the name of a password policy.")
        return Recipe(policy=written["policy"])
    length = str(written.get("length", USUAL_LENGTH))
    if not (length.isdecimal() and 1 <= float(length) <= LONGEST):
        raise VaultError(f"In generate, the length of '{field}' must be a whole number from 1 to {LONGEST}.")
    return Recipe(length=int(length))
