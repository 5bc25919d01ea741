# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: vault_database_rotate_root_credentials
short_description: Have Vault change its own password for a database
version_added: 0.2.0
description:
  - O(connection_name) names the connection whose user gets a new password. Afterwards only Vault knows that password.
  - O(engine_mount_point) is where the database engine is mounted.
  - The task always reports a change.
  - If it runs for several hosts, each rotates the password again, one after the other. Use C(run_once) to rotate once.
attributes:
  diff_mode:
    support: full
extends_documentation_fragment:
  - gatehouse.core._vault.task
  - gatehouse.core._vault_database
  - gatehouse.core._vault_database.connection
"""

EXAMPLES = r"""
- name: Retire the first password
  gatehouse.core.vault_database_rotate_root_credentials:
    connection_name: app
"""

RETURN = r"""
reason:
  description: Why Vault's part failed, such as V(denied), V(not_found) or V(rejected).
  type: str
  returned: failure
"""
