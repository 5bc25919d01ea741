# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: vault_secret
short_description: Manage a Vault KV secret
version_added: 0.1.0
description:
  - O(path) is the secret's path, as for C(vault kv get).
  - O(data) gives its keys and values.
  - O(merge) keeps the keys that O(data) does not name.
  - O(generate) fills missing fields with random values.
  - O(rotate) gives the fields of O(generate) new values, once in this run.
  - O(state) deletes or destroys the secret.
  - The task writes only if something changes.
  - It finds the mount and its KV version by itself, and needs no extra policy for that.
  - Hosts that merge into one secret at the same time share a write, and lose nothing. On KV version 2, check-and-set
    also protects separate runs from each other.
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
      - Fields to fill with a random value if the secret lacks them. Only O(rotate) changes a field that exists.
      - Give a field a C(length) for that many letters and digits. The default is 32, and the maximum is 4096.
      - Or give it a C(policy), which names one of Vault's password policies.
    type: dict
    version_added: 0.2.0
  rotate:
    description:
      - Give each field of O(generate) a new value, all in one new version. The other fields stay.
      - A run rotates a field once, however many hosts or tasks ask. Only the first of them reports a change.
      - It is an error without O(generate), and with C(GATEHOUSE_BROKER=false).
    type: bool
    default: false
    version_added: 0.3.0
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

- name: The same, with a new password whenever the run is started with -e rotate=true
  gatehouse.core.vault_secret:
    path: secret/app
    generate:
      password: {length: 40}
    rotate: "{{ rotate | default(false) }}"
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
