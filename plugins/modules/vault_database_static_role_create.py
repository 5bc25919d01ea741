# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: vault_database_static_role_create
short_description: Create or update a role that rotates a database user's password
version_added: 0.2.0
description:
  - O(role_name) is the static role to create or update.
  - O(connection_name) is the connection that it uses.
  - O(engine_mount_point) is where the database engine is mounted.
  - O(db_username) is the database user. Vault changes its password as soon as the role is created.
  - O(rotation_period) says how often Vault changes the password, and O(rotation_statements) say how.
  - The task writes only if something differs.
  - If the token lacks C(read) on the path, the task always writes, reports a change and warns.
options:
  db_username:
    description: The database user, who must exist. It cannot be changed later.
    type: str
    required: true
  rotation_statements:
    description:
      - How Vault sets the password.
      - A statement, or a list of them. Mark them C(!unsafe), since C({{name}}) and the like are for Vault to fill in.
    type: raw
    required: true
  rotation_period:
    description: The time between rotations, in seconds or as a duration such as V(12h).
    type: raw
    default: 86400
attributes:
  diff_mode:
    support: full
extends_documentation_fragment:
  - gatehouse.core._vault.task
  - gatehouse.core._vault_database
  - gatehouse.core._vault_database.connection
  - gatehouse.core._vault_database.role
"""

EXAMPLES = r"""
- name: Rotate a user's password each week
  gatehouse.core.vault_database_static_role_create:
    role_name: reports
    connection_name: app
    db_username: reports
    rotation_statements: !unsafe ALTER ROLE "{{name}}" PASSWORD '{{password}}'
    rotation_period: 7d
"""

RETURN = r"""
reason:
  description: Why Vault's part failed, such as V(denied), V(not_found) or V(rejected).
  type: str
  returned: failure
"""
