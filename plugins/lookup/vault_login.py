# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: vault_login
short_description: Log in to Vault and return the token
version_added: 0.1.0
description:
  - The lookup makes a new login, and returns its token. O(auth_method) says how to log in.
  - That token is yours, so the collection neither renews nor revokes it.
  - You need this only to hand a token to another program. The other plugins log in by themselves.
  - The lookup logs in each time that its expression is used, and in check mode too.
options:
  token_validate:
    default: true
extends_documentation_fragment:
  - gatehouse.core._vault
  - gatehouse.core._vault.sources
"""

EXAMPLES = r"""
- name: Get a token for another program
  ansible.builtin.set_fact:
    token: "{{ lookup('gatehouse.core.vault_login', auth_method='approle') | gatehouse.core.vault_login_token }}"
  no_log: true
"""

RETURN = r"""
_raw:
  description: One login response, with the token in C(auth.client_token).
  type: list
  elements: dict
"""

from ..plugin_utils._vault.worker.lookup import VaultLookup


class LookupModule(VaultLookup):
    """Logs in, and returns Vault's response with the token."""

    operation = "vault_login"
    entry = "login"
    heeds_check_mode = False
