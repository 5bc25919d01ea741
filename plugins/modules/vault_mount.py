# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: vault_mount
short_description: Enable, tune or remove a Vault secrets engine
version_added: 0.2.0
description:
  - O(path) is where the secrets engine is mounted, and O(type) is the engine. O(description), O(options) and O(config)
    are its settings. O(local) and O(seal_wrap) are fixed when it is enabled. O(state=absent) removes it.
  - The task enables the engine if it is missing, and tunes the settings that differ. A setting that you leave out keeps
    its value.
  - If a mount of another type is at the path, the task fails and leaves it alone. Replacing it would destroy its data.
  - The token needs C(read) and C(update) on C(sys/mounts/PATH), and C(update) on C(sys/mounts/PATH/tune). It needs
    C(delete) to remove the mount.
options:
  path:
    description: Where the engine is mounted.
    type: str
    required: true
  type:
    description:
      - The engine, such as V(kv), V(kv-v2), V(pki), V(ssh) or V(database).
      - Needed to enable it. With O(state=absent), a mount of another type is not removed.
    type: str
  description:
    description: The text that Vault shows beside the mount.
    type: str
  options:
    description: The engine's own options. Raising a KV mount's C(version) to 2 upgrades it, which cannot be undone.
    type: dict
  config:
    description: The settings of C(vault secrets tune), as the API names them, such as C(max_lease_ttl).
    type: dict
  local:
    description: Whether the mount stays out of replication. It is fixed once the mount is enabled.
    type: bool
    version_added: 0.3.0
  seal_wrap:
    description: Whether the seal also encrypts the mount's critical values. It is fixed once the mount is enabled.
    type: bool
    version_added: 0.3.0
  state:
    description: V(absent) removes the mount with all its data, and revokes its leases.
    type: str
    choices: [present, absent]
    default: present
attributes:
  diff_mode:
    support: full
seealso:
  - module: gatehouse.core.vault_resource
extends_documentation_fragment:
  - gatehouse.core._vault.task
"""

EXAMPLES = r"""
- name: Enable KV version 2
  gatehouse.core.vault_mount:
    path: secret
    type: kv
    options:
      version: 2

- name: Enable a certificate authority that can last ten years
  gatehouse.core.vault_mount:
    path: pki
    type: pki
    config:
      max_lease_ttl: 3650d
"""

RETURN = r"""
accessor:
  description: The mount's accessor. Null where check mode has not enabled it.
  type: str
  returned: when O(state=present)
"""
