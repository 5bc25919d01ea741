# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: vault_mount
short_description: Enable, tune or remove a Vault secrets engine
version_added: 0.2.0
description:
  - Enables the secrets engine if it is missing, and tunes the settings that differ. What is not given keeps its value.
  - A mount of another type is an error and is left alone, since replacing it would destroy its data.
  - The token needs C(read) and C(update) on C(sys/mounts/PATH), C(update) on its C(/tune), and C(delete) to remove it.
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
