# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: vault_database_roles_list
short_description: List the roles for dynamic database users
version_added: 0.2.0
description:
  - O(engine_mount_point) names the mount whose dynamic roles are listed.
  - The task fails if there are none, with C(reason) V(not_found).
extends_documentation_fragment:
  - gatehouse.core._vault.task
  - gatehouse.core._vault_database
"""

EXAMPLES = r"""
- name: List the roles
  gatehouse.core.vault_database_roles_list:
  register: listed
"""

RETURN = r"""
roles:
  description: The names of the roles.
  type: list
  elements: str
  returned: success
data:
  description: The same names, in C(keys).
  type: dict
  returned: success
raw:
  description: Vault's whole response.
  type: dict
  returned: success
"""
