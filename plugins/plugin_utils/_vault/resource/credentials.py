# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Finds a path's credentials. Each is a name that Vault reads back, and a secret that it does not."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from .schema import Schema

# The ends of the two fields' names. What stands before them is the same, as in `oidc_client_id`.
PAIRS = {
    "access_key": "secret_key",
    "binddn": "bindpass",
    "client_id": "client_secret",
    "public_key": "private_key",
    "service_account": "keytab",
    "username": "password",
    "_cert": "_key",
    "_certificate": "_key",
}


class Credential(NamedTuple):
    """Names the two fields of a credential, which are of use only together."""

    name: str
    secret: str


def credentials_of(schema: Schema, given: Collection[str]) -> list[Credential]:
    """Return the credentials that a path takes. `given` counts where a plugin has fields that the schema lacks."""
    if schema.has_plugin_fields:
        # A database user logs in with a password, unless a key is given in its place.
        uses_key = "private_key" in given and "password" not in given
        return [Credential("username", "private_key" if uses_key else "password")] + [
            Credential(name, PAIRS[name]) for name in ("access_key", "public_key") if name in given
        ]
    pairs = (
        Credential(name, name.removesuffix(end) + secret_end)
        for name in schema.fields
        for end, secret_end in PAIRS.items()
        if name.endswith(end)
    )
    return [pair for pair in pairs if pair.secret in schema.fields]
