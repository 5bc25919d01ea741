# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: vault_kv2_delete
short_description: Delete versions of a secret in Vault's KV version 2 engine
version_added: 0.1.0
description:
  - O(path) is the secret's path below the mount.
  - O(engine_mount_point) is the mount.
  - O(versions) says which versions to delete. The default is the latest.
  - The task marks those versions as deleted, which C(vault kv undelete) can undo. It always reports a change.
options:
  path:
    description: The secret's path below the mount.
    type: str
    required: true
  versions:
    description: The versions to delete. If unset, the latest. An empty list deletes none.
    type: list
    elements: int
extends_documentation_fragment:
  - gatehouse.core._vault.task
  - gatehouse.core._vault.kv2
"""

EXAMPLES = r"""
- name: Delete two old versions
  gatehouse.core.vault_kv2_delete:
    path: app
    versions: [1, 2]
"""

RETURN = r"""
data:
  description: Vault's response, which is normally empty.
  type: dict
  returned: success
"""
