# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: vault_database_static_role_read
short_description: Read a static database role
version_added: 0.2.0
description:
  - O(role_name) names the static role whose settings are returned. They do not hold the password.
  - O(engine_mount_point) is where the database engine is mounted.
extends_documentation_fragment:
  - gatehouse.core._vault.task
  - gatehouse.core._vault_database
  - gatehouse.core._vault_database.role
"""

EXAMPLES = r"""
- name: Read a static role
  gatehouse.core.vault_database_static_role_read:
    role_name: reports
  register: role
"""

RETURN = r"""
data:
  description: The settings, such as C(username), C(rotation_period) and C(last_vault_rotation).
  type: dict
  returned: success
raw:
  description: Vault's whole response.
  type: dict
  returned: success
"""
