# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: vault_write
short_description: Write to any path of Vault's API
version_added: 0.1.0
description:
  - O(path) is the API path to write to.
  - O(data) is the request's body.
  - O(creates) is an API path to read first. If it exists, the task skips the write.
  - O(wrap_ttl) has Vault wrap the response in a single-use token.
  - The task sends a POST, and reports a change whenever it sends one.
  - An API path is what follows C(/v1/) in a URL. So C(%20) is a space, and C(?version=2) is a query.
  - To manage configuration, use M(gatehouse.core.vault_resource). For a secret, use M(gatehouse.core.vault_secret).
options:
  path:
    description: The API path.
    type: str
    required: true
  data:
    description: The request's body.
    type: dict
    default: {}
  creates:
    description:
      - An API path to read first. If it exists, nothing is written, and the task reports no change.
      - V(sys/init) exists once Vault is initialised. A C(config) path that reads as empty values does not exist.
      - A path that always answers, such as V(sys/health) or V(sys/mounts), is an error.
      - If several hosts of a run find it missing at the same time, only one of them writes.
    type: str
    version_added: 0.2.0
attributes:
  diff_mode:
    support: full
    details: The diff shows the keys that are sent, and no values.
extends_documentation_fragment:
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

- name: Generate a root CA, once
  gatehouse.core.vault_write:
    path: pki/root/generate/internal
    data:
      common_name: Example Root
    creates: pki/cert/ca
"""

RETURN = r"""
data:
  description:
    - Vault's whole response. It is text where that is not JSON.
    - It is empty where Vault sends none, where O(creates) exists, and in check mode.
  type: dict
  returned: success
"""
