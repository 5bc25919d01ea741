# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: vault_auth
short_description: Enable, tune or remove a Vault auth method
version_added: 0.2.0
description:
  - O(path) is where the auth method is mounted, and O(type) is the method. O(description), O(options) and O(config)
    are its settings. O(local) and O(seal_wrap) are fixed when it is enabled. O(state=absent) removes it.
  - The task enables the method if it is missing, and tunes the settings that differ. A setting that you leave out keeps
    its value.
  - If a mount of another type is at the path, the task fails and leaves it alone. Replacing it would destroy its data.
  - The token needs C(read), C(update) and C(sudo) on C(sys/auth/PATH) and on C(sys/auth/PATH/tune). It needs C(delete)
    to remove the mount.
options:
  path:
    description: Where the method is mounted, below C(auth/).
    type: str
    required: true
  type:
    description:
      - The method, such as V(approle), V(userpass), V(jwt) or V(ldap).
      - Needed to enable it. With O(state=absent), a mount of another type is not removed.
    type: str
  description:
    description: The text that Vault shows beside the mount.
    type: str
  options:
    description: The method's own options.
    type: dict
  config:
    description: The settings of C(vault auth tune), as the API names them, such as C(token_type).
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
    description: V(absent) removes the mount with its roles and users, and revokes the tokens that it gave.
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
- name: Enable AppRole logins
  gatehouse.core.vault_auth:
    path: approle
    type: approle

- name: Enable passwords, and lock an account after three failures
  gatehouse.core.vault_auth:
    path: people
    type: userpass
    config:
      user_lockout_config:
        lockout_threshold: 3
"""

RETURN = r"""
accessor:
  description: The mount's accessor. Null where check mode has not enabled it.
  type: str
  returned: when O(state=present)
"""
