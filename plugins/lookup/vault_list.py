# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: vault_list
short_description: List a path of Vault's API
version_added: 0.1.0
description:
  - Each term is an API path to list.
  - O(default) is returned if there is nothing below the path. Without a default, that is an error.
  - The lookup returns Vault's response, which holds the names below the path.
  - An API path is what follows C(/v1/) in a URL. So C(%20) is a space, and C(?version=2) is a query.
options:
  _terms:
    description: The API paths. On KV version 2 they hold C(/metadata/).
    type: list
    elements: str
    required: true
  default:
    description:
      - What to return in place of the response where there is nothing to list.
      - A denial or an outage is still an error. So is a missing mount, except in check mode.
    type: raw
    version_added: 0.2.0
extends_documentation_fragment:
  - gatehouse.core._vault
  - gatehouse.core._vault.sources
"""

EXAMPLES = r"""
- name: Show the names of the secrets
  ansible.builtin.debug:
    msg: "{{ lookup('gatehouse.core.vault_list', 'secret/metadata').data['keys'] }}"
"""

RETURN = r"""
_raw:
  description: Vault's response for each path, with the names in C(data['keys']).
  type: list
  elements: dict
"""

from ..plugin_utils._vault.worker.lookup import VaultLookup


class LookupModule(VaultLookup):
    """Returns the listing of each API path."""

    operation = "vault_list"
    entry = "data"
