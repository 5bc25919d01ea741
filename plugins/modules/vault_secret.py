# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: vault_secret
short_description: Keep a Vault KV secret in a given state
version_added: 0.1.0
author: The gatehouse.core maintainers
description:
  - Writes, merges into, deletes or destroys a secret, and only where that is a change.
  - The path is the one that C(vault kv get) takes. The mount and its KV version are found as that command finds them,
    with no extra policy.
  - On KV version 2 it writes with check-and-set, so that hosts or runs that merge into one secret at once lose
    nothing. On version 1 that holds only among the hosts of one run.
options:
  path:
    description: The secret's path, beginning with its mount.
    type: str
    required: true
  data:
    description: The keys and values. Needed with O(state=present), and refused otherwise.
    type: dict
  merge:
    description: Keep the secret's other keys. Each key of O(data) is replaced whole.
    type: bool
    default: false
  state:
    description:
      - V(absent) deletes the latest version, which on KV version 2 can be undone.
      - V(destroyed) removes every version and the metadata for good.
    type: str
    choices: [present, absent, destroyed]
    default: present
attributes:
  diff_mode:
    support: full
    details: The diff shows keys, and no values.
extends_documentation_fragment:
  - gatehouse.core._vault
  - gatehouse.core._vault.task
"""

EXAMPLES = r"""
- name: Add each host's key to one secret
  gatehouse.core.vault_secret:
    path: secret/backup-keys
    data: "{{ {inventory_hostname: backup_key} }}"
    merge: true

- name: Remove a secret and its history
  gatehouse.core.vault_secret:
    path: secret/retired
    state: destroyed
"""

RETURN = r"""
version:
  description: The secret's version after the task. Null on KV version 1, and where the secret is absent.
  type: int
  returned: success
"""
