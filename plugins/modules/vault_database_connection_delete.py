# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: vault_database_connection_delete
short_description: Delete a database connection from Vault
version_added: 0.2.0
description:
  - O(connection_name) names the connection to delete, if it exists. Its roles stay.
  - O(engine_mount_point) is where the database engine is mounted.
  - With a token that lacks C(read) on the path, the task always writes, reports a change and warns.
attributes:
  diff_mode:
    support: full
extends_documentation_fragment:
  - gatehouse.core._vault.task
  - gatehouse.core._vault_database
  - gatehouse.core._vault_database.connection
"""

EXAMPLES = r"""
- name: Delete a connection
  gatehouse.core.vault_database_connection_delete:
    connection_name: app
"""

RETURN = r"""
reason:
  description: Why Vault's part failed, such as V(denied), V(not_found) or V(rejected).
  type: str
  returned: failure
"""
