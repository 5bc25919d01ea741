# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: vault_database_role_read
short_description: Read a role for dynamic database users
version_added: 0.2.0
description:
  - O(role_name) names the role whose settings are returned. For a credential, use M(gatehouse.core.vault_lease).
  - O(engine_mount_point) is where the database engine is mounted.
extends_documentation_fragment:
  - gatehouse.core._vault.task
  - gatehouse.core._vault_database
  - gatehouse.core._vault_database.role
"""

EXAMPLES = r"""
- name: Read a role
  gatehouse.core.vault_database_role_read:
    role_name: app
  register: role
"""

RETURN = r"""
data:
  description: The settings, such as C(db_name), C(creation_statements), and C(default_ttl) in seconds.
  type: dict
  returned: success
raw:
  description: Vault's whole response.
  type: dict
  returned: success
"""
