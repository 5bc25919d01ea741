# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: vault_write
short_description: Write to any path of Vault's API
version_added: 0.1.0
description:
  - Each term is an API path to write to.
  - O(data) is the request's body.
  - O(wrap_ttl) has Vault wrap the response in a single-use token.
  - The lookup sends a POST, and returns Vault's response. In check mode it sends nothing, and returns an empty mapping.
  - Ansible evaluates a lookup each time that its expression is used. For a write that must happen once, use
    M(gatehouse.core.vault_write).
  - An API path is what follows C(/v1/) in a URL. So C(%20) is a space, and C(?version=2) is a query.
options:
  _terms:
    description: The API paths.
    type: list
    elements: str
    required: true
  data:
    description: The request's body.
    type: dict
    default: {}
extends_documentation_fragment:
  - gatehouse.core._vault
  - gatehouse.core._vault.sources
  - gatehouse.core._vault.wrapping
  - gatehouse.core._vault.wrapping_sources
"""

EXAMPLES = r"""
- name: Encrypt a value
  ansible.builtin.set_fact:
    sealed: "{{ lookup('gatehouse.core.vault_write', 'transit/encrypt/app', data=request).data.ciphertext }}"
  vars:
    request:
      plaintext: "{{ 'hello' | b64encode }}"
"""

RETURN = r"""
_raw:
  description: Vault's response for each path. It is empty where Vault sends none, and text where that is not JSON.
  type: list
  elements: dict
"""

from typing import Any

from ..plugin_utils._vault.worker.data import with_text_keys
from ..plugin_utils._vault.worker.lookup import VaultLookup
from ..plugin_utils._vault.worker.request import with_options


class LookupModule(VaultLookup):
    """Writes to each API path, and returns Vault's responses."""

    operation = "vault_write"
    entry = "data"

    def resolve(self, variables: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
        item = super().resolve(variables, given)
        return with_options(item, data=with_text_keys(item["options"]["data"]))
