# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: vault_database_connection_reset
short_description: Have Vault connect to a database anew
version_added: 0.2.0
description:
  - O(connection_name) names the connection that Vault closes and opens again with its stored settings.
  - O(engine_mount_point) is where the database engine is mounted.
  - The task always reports a change.
attributes:
  diff_mode:
    support: full
extends_documentation_fragment:
  - gatehouse.core._vault.task
  - gatehouse.core._vault_database
  - gatehouse.core._vault_database.connection
"""

EXAMPLES = r"""
- name: Reconnect after a failover
  gatehouse.core.vault_database_connection_reset:
    connection_name: app
"""

RETURN = r"""
reason:
  description: Why Vault's part failed, such as V(denied), V(not_found) or V(rejected).
  type: str
  returned: failure
"""
