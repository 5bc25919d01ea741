# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: vault_database_connection_configure
short_description: Create or update a database connection in Vault
version_added: 0.2.0
description:
  - O(connection_name) is the connection to create or update.
  - O(engine_mount_point) is where the database engine is mounted.
  - O(plugin_name) is Vault's plugin for this kind of database.
  - O(connection_url) says where the database is.
  - O(connection_username) and O(connection_password) are Vault's login to the database.
  - O(allowed_roles) lists the roles that may use the connection.
  - O(update_secrets) says when the password is sent.
  - The task writes only if something differs. Vault connects to the database before it accepts a change.
  - The token also needs C(read) on the path, unless O(update_secrets=always). A write without a read could replace a
    rotated password.
options:
  plugin_name:
    description: Vault's plugin for the database, such as V(postgresql-database-plugin).
    type: str
    required: true
  allowed_roles:
    description: The roles that may use the connection. A name may hold V(*).
    type: list
    elements: str
    required: true
  connection_url:
    description: The database's address. Mark it C(!unsafe) if it holds C({{username}}) and C({{password}}).
    type: str
    required: true
  connection_username:
    description: The database user as whom Vault works.
    type: str
    required: true
  connection_password:
    description: That user's password. O(update_secrets) says when it is sent.
    type: str
    required: true
  update_secrets:
    description:
      - Vault never shows the password, so a new one cannot be told from one that Vault has since rotated.
      - V(on_create) sends it for a new connection or a new user. V(always) sends it each time, and reports a change.
    type: str
    choices: [on_create, always]
    default: on_create
attributes:
  diff_mode:
    support: full
extends_documentation_fragment:
  - gatehouse.core._vault.task
  - gatehouse.core._vault_database
  - gatehouse.core._vault_database.connection
"""

EXAMPLES = r"""
- name: Connect Vault to PostgreSQL
  gatehouse.core.vault_database_connection_configure:
    connection_name: app
    plugin_name: postgresql-database-plugin
    allowed_roles: [app]
    connection_url: !unsafe postgresql://{{username}}:{{password}}@db.example.com/app
    connection_username: vault
    connection_password: "{{ first_password }}"
"""

RETURN = r"""
reason:
  description: Why Vault's part failed, such as V(denied), V(not_found) or V(rejected).
  type: str
  returned: failure
"""
