# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: vault_list
short_description: List a path of Vault's API
version_added: 0.1.0
description:
  - O(path) is the API path to list.
  - O(default) is returned if there is nothing below the path. Without a default, that is an error.
  - The task returns Vault's response, which holds the names below the path.
  - An API path is what follows C(/v1/) in a URL. So C(%20) is a space, and C(?version=2) is a query.
options:
  path:
    description: The API path. On KV version 2 it holds C(/metadata/).
    type: str
    required: true
  default:
    description:
      - What to return as RV(data) where there is nothing to list.
      - A denial or an outage is still an error. So is a missing mount, except in check mode.
    type: raw
    version_added: 0.2.0
extends_documentation_fragment:
  - gatehouse.core._vault.task
"""

EXAMPLES = r"""
- name: List the policies
  gatehouse.core.vault_list:
    path: sys/policies/acl
  register: policies
"""

RETURN = r"""
data:
  description: Vault's whole response, with the names in C(data['keys']), or O(default).
  type: raw
  returned: success
"""
