# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: vault_secret
short_description: Keep a Vault KV secret in a given state
version_added: 0.1.0
description:
  - Writes, merges into, deletes or destroys a secret, and only where that is a change.
  - The path is the one that C(vault kv get) takes. The mount and its KV version are found as that command finds them,
    with no extra policy.
  - On KV version 2 it writes with check-and-set, so that hosts or runs that merge into one secret at once lose
    nothing. On version 1 that holds only among the hosts of one run.
  - Hosts that merge at the same time, with the same settings, share one write and so one version.
options:
  path:
    description: The secret's path, beginning with its mount.
    type: str
    required: true
  data:
    description: The keys and values. O(state=present) needs this or O(generate), and the other states take neither.
    type: dict
  generate:
    description:
      - Fields to fill with a random value if the secret lacks them. A field that exists is never changed.
      - Each field maps to a C(length), for that many letters and digits (32 if unset, and at most 4096), or to a
        C(policy), which names one of Vault's password policies.
    type: dict
    version_added: 0.2.0
  merge:
    description:
      - Keep the secret's keys that are not in O(data). Each key of O(data) is replaced whole.
      - If unset, they are kept only with O(generate).
    type: bool
  state:
    description:
      - V(absent) deletes the latest version, which on KV version 2 can be undone.
      - V(destroyed) removes every version and the metadata for good. It works without reading the secret.
    type: str
    choices: [present, absent, destroyed]
    default: present
attributes:
  diff_mode:
    support: full
    details: The diff shows keys, and no values.
extends_documentation_fragment:
  - gatehouse.core._vault.task
"""

EXAMPLES = r"""
- name: Add each host's key to one secret
  gatehouse.core.vault_secret:
    path: secret/backup-keys
    data: "{{ {inventory_hostname: backup_key} }}"
    merge: true

- name: Make a password once, which is then in app.secret.password
  gatehouse.core.vault_secret:
    path: secret/app
    generate:
      password: {length: 40}
      pin: {policy: digits}
  register: app
  no_log: true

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
secret:
  description:
    - The keys and values that are stored.
    - In check mode, a field that would be generated holds a note that says so.
  type: dict
  returned: with O(generate)
  version_added: 0.2.0
"""
