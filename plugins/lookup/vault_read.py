# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: vault_read
short_description: Read any path of Vault's API
version_added: 0.1.0
description:
  - Each term is an API path to read.
  - O(default) is returned if the path does not exist. Without a default, that is an error.
  - The lookup sends a GET, and returns Vault's response.
  - A path that serves a file, such as C(pki/ca/pem), gives the file's text instead.
  - An API path is what follows C(/v1/) in a URL. So C(%20) is a space, and C(?version=2) is a query.
options:
  _terms:
    description: The API paths.
    type: list
    elements: str
    required: true
  default:
    description:
      - What to return in place of the response where the path does not exist.
      - A denial or an outage is still an error. So is a missing mount, except in check mode.
    type: raw
    version_added: 0.2.0
extends_documentation_fragment:
  - gatehouse.core._vault
  - gatehouse.core._vault.sources
"""

EXAMPLES = r"""
- name: Show a role's settings
  ansible.builtin.debug:
    msg: "{{ lookup('gatehouse.core.vault_read', 'auth/approle/role/web').data }}"
"""

RETURN = r"""
_raw:
  description: Vault's response for each path.
  type: list
  elements: raw
"""

from ..plugin_utils._vault.worker.lookup import VaultLookup


class LookupModule(VaultLookup):
    """Returns Vault's response for each API path."""

    operation = "vault_read"
    entry = "data"
