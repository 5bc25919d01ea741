# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: vault_kv2_write
short_description: Replace a secret in Vault's KV version 2 engine
version_added: 0.1.0
description:
  - O(path) is the secret's path below the mount.
  - O(engine_mount_point) is the mount.
  - O(data) gives the keys and values.
  - O(cas) writes only if the current version is the one that you name.
  - O(read_before_write) skips a write that would change nothing.
  - The task writes a new version of the secret, which replaces all of its keys.
  - M(gatehouse.core.vault_secret) can also merge, and never writes without a change.
options:
  path:
    description: The secret's path below the mount.
    type: str
    required: true
  data:
    description: The secret's keys and values.
    type: dict
    required: true
  cas:
    description: Write only if this is the current version. V(0) means only if the secret does not exist.
    type: int
  read_before_write:
    description: Read the secret first, and write nothing if it is equal to O(data).
    type: bool
    default: false
extends_documentation_fragment:
  - gatehouse.core._vault.task
  - gatehouse.core._vault.kv2
"""

EXAMPLES = r"""
- name: Store a secret
  gatehouse.core.vault_kv2_write:
    path: app
    data:
      password: "{{ db_password }}"
    read_before_write: true
"""

RETURN = r"""
raw:
  description: Vault's whole response.
  type: dict
  returned: after a write
"""
