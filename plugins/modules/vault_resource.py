# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: vault_resource
short_description: Keep any configuration path of Vault in a given state
version_added: 0.2.0
description:
  - Creates, updates or removes a role, a user, a key, a connection or any other path that can be written and read back,
    and only where that is a change.
  - It compares by the schema that Vault gives for the path, so C(1h30m) equals C(5400), and C("a,b") equals C([a, b])
    where Vault reads it so. It therefore also serves engines that are newer than this collection.
  - It reads the path again after a write, and fails if Vault has ignored a field.
  - A path that is an action, such as a rotation, is refused. Use M(gatehouse.core.vault_write) for that.
  - The token needs C(read) on the path, and C(create), C(update) or C(delete) to change it.
options:
  path:
    description: The API path, such as C(auth/approle/role/web).
    type: str
    required: true
  data:
    description:
      - The fields, as Vault's API names them. One that is left out, or null, keeps its value. A list or a mapping is
        replaced whole.
      - An unknown field is an error, except where the path hands it to a plugin, as a database connection does.
      - Ignored with O(state=absent).
    type: dict
  state:
    description: Whether the path exists.
    type: str
    choices: [present, absent]
    default: present
  update_secrets:
    description:
      - When to send a secret that Vault never reads back, such as a password, or the order to generate a key.
      - V(on_create) cannot overwrite a password that has been rotated since.
      - V(always) sends it on each run, and so reports a change on each run.
    type: str
    choices: [on_create, always]
    default: on_create
attributes:
  check_mode:
    support: full
    details: A path whose mount is not there yet is reported as changed, and its fields are not checked.
  diff_mode:
    support: full
    details: The diff shows the fields that change, and no secret values.
notes:
  - Vault rewrites some values, by sorting them, changing their case or resolving a name to an ID. Where that may
    explain a difference, the task writes, and reports a change only if the path then reads differently. Check mode
    warns, and reports none. Give such a value as Vault reads it back to spare the write.
seealso:
  - module: gatehouse.core.vault_mount
  - module: gatehouse.core.vault_auth
  - module: gatehouse.core.vault_policy
extends_documentation_fragment:
  - gatehouse.core._vault.task
"""

EXAMPLES = r"""
- name: Keep an AppRole
  gatehouse.core.vault_resource:
    path: auth/approle/role/web
    data:
      token_policies: [web]
      token_ttl: 1h30m

- name: Set a user's password, even if the user exists
  gatehouse.core.vault_resource:
    path: auth/userpass/users/alice
    data:
      password: "{{ new_password }}"
    update_secrets: always

- name: Remove a role
  gatehouse.core.vault_resource:
    path: pki/roles/retired
    state: absent
"""

RETURN = r"""
data:
  description: The path's fields after the task, with secret values starred out. Empty where the path is absent.
  type: dict
  returned: success
"""
