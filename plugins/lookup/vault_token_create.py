# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: vault_token_create
short_description: Create a Vault token
version_added: 0.1.0
description:
  - O(policies) say what the new token may do. O(no_default_policy) leaves out the policy C(default).
  - O(ttl) is how long it lasts, and O(num_uses) is how many requests it may make.
  - O(renewable), O(explicit_max_ttl) and O(period) say whether it can be renewed, and how far.
  - O(role_name) creates it from a token role. O(entity_alias) then ties it to an entity.
  - O(orphan) or O(no_parent) makes a token that outlives the login.
  - O(type) chooses a service token or a batch token.
  - O(display_name) and O(meta) describe it in the audit log.
  - O(id) chooses the token's own value.
  - O(wrap_ttl) has Vault wrap the response in a single-use token.
  - A token that is no orphan is a child of the login's token, and ends with it. So the run does not revoke that login.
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
    """Creates a token, and returns Vault's response."""

    operation = "vault_token_create"
    entry = "login"
