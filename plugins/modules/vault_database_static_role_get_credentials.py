# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: vault_database_static_role_get_credentials
short_description: Read the current password of a static database role
version_added: 0.2.0
description:
  - O(role_name) names the static role whose user and password are returned. The task rotates nothing.
  - O(engine_mount_point) is where the database engine is mounted.
extends_documentation_fragment:
  - gatehouse.core._vault.task
  - gatehouse.core._vault_database
  - gatehouse.core._vault_database.role
"""

EXAMPLES = r"""
- name: Fetch the password
  gatehouse.core.vault_database_static_role_get_credentials:
    role_name: reports
  register: reports
  no_log: true
"""

RETURN = r"""
data:
  description: C(username), C(password), and in C(ttl) the seconds until the next rotation.
  type: dict
  returned: success
raw:
  description: Vault's whole response.
  type: dict
  returned: success
"""
