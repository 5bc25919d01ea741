# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: vault_token_create
short_description: Create a Vault token
version_added: 0.1.0
description:
  - Creates a Vault token.
  - O(policies) and O(ttl) say what the token may do, and for how long. O(role_name) takes both from a token role.
  - O(orphan) makes a token that outlives the login.
  - Any other token is a child of the login's token, and ends with it. So that login is not revoked when the run ends.
  - The lookup creates a token each time that its expression is used. In check mode it creates none.
extends_documentation_fragment:
  - gatehouse.core._vault
  - gatehouse.core._vault.sources
  - gatehouse.core._vault.new_token
  - gatehouse.core._vault.wrapping
  - gatehouse.core._vault.wrapping_sources
"""

EXAMPLES = r"""
- name: Create a token for one hour
  ansible.builtin.set_fact:
    token: "{{ lookup('gatehouse.core.vault_token_create', policies=['web'], ttl='1h').auth.client_token }}"
  no_log: true
"""

RETURN = r"""
_raw:
  description:
    - One response, with the token in C(auth.client_token), or in C(wrap_info) if it is wrapped. In check mode the
      token is null.
  type: list
  elements: dict
"""

from ..plugin_utils._vault.worker.lookup import VaultLookup


class LookupModule(VaultLookup):
    operation = "vault_token_create"
    entry = "login"
