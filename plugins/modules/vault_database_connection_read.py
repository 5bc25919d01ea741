# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: vault_database_connection_read
short_description: Read a database connection from Vault
version_added: 0.2.0
description:
  - O(connection_name) names the connection whose settings are returned. They never hold its password.
  - O(engine_mount_point) is where the database engine is mounted.
extends_documentation_fragment:
  - gatehouse.core._vault.task
  - gatehouse.core._vault_database
  - gatehouse.core._vault_database.connection
"""

EXAMPLES = r"""
- name: Read a connection
  gatehouse.core.vault_database_connection_read:
    connection_name: app
  register: connection
"""

RETURN = r"""
data:
  description: The settings, such as C(plugin_name), C(allowed_roles) and C(connection_details).
  type: dict
  returned: success
raw:
  description: Vault's whole response.
  type: dict
  returned: success
"""
