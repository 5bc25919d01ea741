# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: vault_resource
short_description: Manage any configuration path of Vault
version_added: 0.2.0
description:
  - O(path) names a role, a user, a key, a connection or any other path that can be written and read back.
  - O(data) holds the fields that the path should have.
  - O(state=absent) removes the path.
  - O(update_secrets) says when a password or another secret is sent.
  - O(create_only) names the fields that are sent at creation and never compared.
  - The task writes only if something differs. It compares by the schema that Vault gives for the path, so it also works
    with engines that are newer than this collection.
  - A path that is an action, such as a rotation, is refused. Use M(gatehouse.core.vault_write) for that.
  - The token needs C(read) on the path, and C(create), C(update) or C(delete) to change it.
options:
  path:
    description: The API path, such as C(auth/approle/role/web).
    type: str
    required: true
  data:
    description:
      - The fields, as Vault's API names them. C(vault path-help PATH) lists them.
      - A field that is left out, or null, keeps its value. A list or a mapping is replaced whole.
      - What the path reads is accepted too, read-only fields included.
      - An unknown field is an error. A database connection is the exception, since it hands such fields to its plugin.
      - To compare an AppRole's C(role_id), the token needs C(read) on the role's C(/role-id).
      - It is ignored with O(state=absent).
    type: dict
  state:
    description: Whether the path should exist.
    type: str
    choices: [present, absent]
    default: present
  update_secrets:
    description:
      - When to send a secret that Vault never reads back, such as a password. The same goes for the parameters with
        which Vault generates a key.
      - V(on_create) sends it only when the path is created. So it cannot overwrite a password that Vault has rotated.
      - V(always) sends it on each run, and so reports a change on each run.
    type: str
    choices: [on_create, always]
    default: on_create
  create_only:
    description:
      - The fields of O(data) that are sent when the path is created, and never compared or sent afterwards.
      - Use it for a key pair that Vault rotates, such as C(access_key) and C(secret_key).
      - It outranks O(update_secrets=always).
    type: list
    elements: str
    version_added: 0.3.0
attributes:
  check_mode:
    support: full
    details:
      - A path below a missing mount fails, unless an earlier task of the run would create that mount. Its fields are
        then not checked.
  diff_mode:
    support: full
    details: The diff shows the fields that change, and no secret values.
notes:
  - A credential is written whole or not at all. A new C(access_key), C(binddn) or C(client_id) is refused unless its
    secret is sent too.
  - Doubt is a change. Check mode reports no change only for what is known to be equal, and fails for what is known to
    fail.
  - A value that reads back in a form known to be equal is no change. So C(1h30m) equals C(5400).
  - Where Vault may have rewritten a value, as with a name that it resolves to an ID, the task writes and then looks.
    Any other difference after a write fails the task.
  - Nothing that the task does not give is altered.
seealso:
  - module: gatehouse.core.vault_mount
  - module: gatehouse.core.vault_auth
  - module: gatehouse.core.vault_policy
extends_documentation_fragment:
  - gatehouse.core._vault.task
"""

EXAMPLES = r"""
- name: Manage an AppRole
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

- name: Give Vault its first key pair for AWS, which it rotates afterwards
  gatehouse.core.vault_resource:
    path: aws/config/root
    data:
      access_key: "{{ first_access_key }}"
      secret_key: "{{ first_secret_key }}"
      region: eu-west-1
    create_only: [access_key, secret_key]

- name: Remove a role
  gatehouse.core.vault_resource:
    path: pki/roles/retired
    state: absent
"""

RETURN = r"""
data:
  description: The path's fields after the task, with stars for secret values. It is empty if the path is absent.
  type: dict
  returned: success
"""
