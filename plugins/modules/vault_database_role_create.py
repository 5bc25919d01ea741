# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: vault_database_role_create
short_description: Create or update a role for dynamic database users
version_added: 0.2.0
description:
  - O(role_name) is the role to create or update.
  - O(connection_name) is the connection that it uses.
  - O(engine_mount_point) is where the database engine is mounted.
  - O(creation_statements) create a user, and O(revocation_statements) remove one.
  - O(renew_statements) extend a user's life, and O(rollback_statements) undo a creation that failed.
  - O(default_ttl) is how long a lease lasts, and O(max_ttl) is how far it can be renewed.
  - The task writes only if something differs. Statements that you leave out keep their value.
  - If the token lacks C(read) on the path, the task always writes, reports a change and warns.
options:
  creation_statements:
    description:
      - How Vault makes a user.
      - A statement, or a list of them. Mark them C(!unsafe), since C({{name}}) and the like are for Vault to fill in.
    type: raw
    required: true
  revocation_statements:
    description: How Vault removes a user, in the form of O(creation_statements).
    type: raw
  rollback_statements:
    description: How Vault undoes a failed creation, in the form of O(creation_statements).
    type: raw
  renew_statements:
    description: How Vault extends a user's life, in the form of O(creation_statements).
    type: raw
  default_ttl:
    description: How long a lease lasts, in seconds or as a duration such as V(1h).
    type: raw
    default: 3600
  max_ttl:
    description: How long a lease can last with renewals, in seconds or as a duration.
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
- name: Let Vault make users for an application
  gatehouse.core.vault_database_role_create:
    role_name: app
    connection_name: app
    creation_statements: !unsafe CREATE ROLE "{{name}}" LOGIN PASSWORD '{{password}}' IN ROLE app
    default_ttl: 3d
    max_ttl: 30d
"""

RETURN = r"""
reason:
  description: Why Vault's part failed, such as V(denied), V(not_found) or V(rejected).
  type: str
  returned: failure
"""
