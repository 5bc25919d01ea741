# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: vault_write
short_description: Write to any path of Vault's API
version_added: 0.1.0
author: The gatehouse.core maintainers
description:
  - Sends a POST to any path of Vault's API. It always reports a change.
  - An API path is what follows C(/v1/) in a URL, so C(%20) and a query such as C(?version=2) have their meaning there.
options:
  path:
    description: The API path.
    type: str
    required: true
  data:
    description: The request's body.
    type: dict
    default: {}
extends_documentation_fragment:
  - gatehouse.core._vault
  - gatehouse.core._vault.task
  - gatehouse.core._vault.wrapping
"""

EXAMPLES = r"""
- name: Make a wrapped secret ID for a host
  gatehouse.core.vault_write:
    path: auth/approle/role/web/secret-id
    wrap_ttl: 5m
  register: wrapped
  no_log: true
"""

RETURN = r"""
data:
  description:
    - Vault's whole response. It is empty in check mode and where Vault sends none, and text where that is not JSON.
  type: dict
  returned: success
"""
