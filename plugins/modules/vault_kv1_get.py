# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: vault_kv1_get
short_description: Read a secret from Vault's KV version 1 engine
version_added: 0.1.0
description:
  - O(path) is the secret's path below the mount.
  - O(engine_mount_point) is the mount.
  - The task returns the secret from a KV version 1 mount, with its metadata.
  - P(gatehouse.core.vault_secret#lookup) is simpler, and works on both KV versions.
options:
  path:
    description: The secret's path below the mount.
    type: str
    required: true
extends_documentation_fragment:
  - gatehouse.core._vault.task
  - gatehouse.core._vault.kv1
"""

EXAMPLES = r"""
- name: Read a secret, whose values are then in app.secret
  gatehouse.core.vault_kv1_get:
    path: app
  register: app
  no_log: true
"""

RETURN = r"""
secret:
  description: The secret's keys and values.
  type: dict
  returned: success
data:
  description: The same as C(secret).
  type: dict
  returned: success
metadata:
  description: Vault's response without its C(data).
  type: dict
  returned: success
raw:
  description: Vault's whole response.
  type: dict
  returned: success
"""
