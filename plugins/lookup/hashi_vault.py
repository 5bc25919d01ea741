# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: hashi_vault
short_description: Read a Vault secret by its API path
version_added: 0.1.0
description:
  - Each term names a secret, and may also set any other option as C(key=value).
  - O(secret) is the secret's API path. It may end with C(:FIELD), to select one field.
  - O(return_format) chooses the shape of the result.
  - The lookup works like the one of the same name in community.hashi_vault. On KV version 2 it returns the secret's own
    keys, without the metadata.
  - An API path is what follows C(/v1/) in a URL. So C(%20) is a space, and C(?version=2) is a query.
  - For a new playbook, P(gatehouse.core.vault_secret#lookup) is simpler.
options:
  _terms:
    description:
      - Each term is a series of C(key=value) words, which set options. They override the lookup's keyword arguments.
      - The first word may be the value of O(secret) alone.
    type: list
    elements: str
    required: true
  secret:
    description:
      - The API path, which on KV version 2 holds C(/data/). Text after its last C(:) selects a field.
      - End it with C(:) to read the whole of a secret whose path has a colon.
    type: str
  return_format:
    description:
      - V(dict) returns the secret's keys and values, or the selected field.
      - V(values) returns each value as an entry of its own.
      - V(raw) returns Vault's response.
    type: str
    choices: [dict, values, raw]
    default: dict
    aliases: [as]
extends_documentation_fragment:
  - gatehouse.core._vault
  - gatehouse.core._vault.sources
"""

EXAMPLES = r"""
- name: Use a password
  ansible.builtin.set_fact:
    db_password: "{{ lookup('gatehouse.core.hashi_vault', 'secret/data/app:password') }}"
  no_log: true
"""

RETURN = r"""
_raw:
  description: For each term, what O(return_format) says.
  type: list
  elements: raw
"""

from typing import Any

from ansible.utils.display import Display

from ..plugin_utils._ansible.options import spellings, suggestion
from ..plugin_utils._util.errors import GatehouseError
from ..plugin_utils._vault.worker.lookup import VaultLookup
from ..plugin_utils._vault.worker.term import parse


class LookupModule(VaultLookup):
    """Returns the secret, or the field of one, that each term names by its API path."""

    operation = "hashi_vault"

    def find(self, terms: list[Any], variables: dict[str, Any], options_given: dict[str, Any]) -> list[Any]:
        if any(isinstance(term, (list, dict)) for term in terms):
            raise GatehouseError("Each term of hashi_vault is one text. To pass a list, write *terms.")
        items = [self._item(str(term), variables, options_given) for term in terms or [""]]
        return [entry for result in self.perform(items) for entry in result["entries"]]

    def _item(self, term: str, variables: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
        """Return the item for one term. The term's `NAME=value` words override the keyword arguments."""
        self.words = words = {}
        known = spellings(self.option_definitions)
        for position, (key, value) in enumerate(parse(term).items(), start=1):
            if key in known:
                words[known[key]] = value
            else:
                # The word is not quoted, because it may be the rest of a password.
                Display().warning(
                    f"Word {position} of a hashi_vault term is no option, and is ignored.{suggestion(key, known)}"
                )
        item = self.resolve(variables, given | words)
        if not item["options"].get("secret"):
            raise GatehouseError("A hashi_vault term must begin with the secret's path, or hold secret=PATH.")
        return item
