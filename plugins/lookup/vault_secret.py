# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: vault_secret
short_description: Read a Vault KV secret
version_added: 0.1.0
description:
  - Each term is a secret's path, as for C(vault kv get).
  - O(field) returns the value of one key. Without it, you get all the secret's keys and values.
  - O(version) reads an earlier version.
  - O(default) is returned if the secret or the field does not exist.
  - The lookup finds the mount and its KV version by itself, and needs no extra policy for that.
options:
  _terms:
    description: The secrets' paths, each beginning with its mount.
    type: list
    elements: str
    required: true
  field:
    description:
      - Return only this key's value. O(mask=auto) then hides that value, whatever the key's name.
      - An empty string is an error, since it is usually an unset variable.
      - Null counts as not given, so you get the whole secret.
    type: str
  version:
    description: The version to read. If unset, the latest.
    type: int
  default:
    description:
      - What to return where the secret or the field does not exist, or the latest version is deleted.
      - A denial, an outage, a wrong mount or a missing O(version) of an existing secret is still an error.
      - In check mode a missing mount also gives the default, since an earlier task may be the one that creates it.
    type: raw
extends_documentation_fragment:
  - gatehouse.core._vault
  - gatehouse.core._vault.sources
"""

EXAMPLES = r"""
- name: Use a password, and a setting that may be missing
  ansible.builtin.set_fact:
    db_password: "{{ lookup('gatehouse.core.vault_secret', 'secret/app', field='password') }}"
    db_port: "{{ lookup('gatehouse.core.vault_secret', 'secret/app', field='port', default=5432) }}"
  no_log: true
"""

RETURN = r"""
_raw:
  description: For each path, the secret's keys and values, or the value of O(field).
  type: list
  elements: raw
"""

from typing import Any

from ..plugin_utils._util.errors import GatehouseError
from ..plugin_utils._vault.worker.lookup import VaultLookup


class LookupModule(VaultLookup):
    """Returns the KV secret at each path, or one field of it, on either KV version."""

    operation = "secret_get"
    entry = "value"

    def resolve(self, variables: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
        """Resolve the options, but refuse an empty field, which would otherwise return the whole secret."""
        if given.get("field") == "":
            raise GatehouseError(
                "The field of vault_secret is empty. Check the variable that it comes from. For the whole secret, "
                "leave it out or give omit."
            )
        return super().resolve(variables, given)
