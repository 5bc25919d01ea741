# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: vault_database_static_role_rotate_credentials
short_description: Change the password of a static database role now
version_added: 0.2.0
description:
  - O(role_name) names the static role for which Vault sets a new password, ahead of its schedule.
  - O(engine_mount_point) is where the database engine is mounted.
  - The task always reports a change.
attributes:
  diff_mode:
    support: full
extends_documentation_fragment:
  - gatehouse.core._vault.task
  - gatehouse.core._vault_database
  - gatehouse.core._vault_database.role
"""

EXAMPLES = r"""
- name: Rotate a password
  gatehouse.core.vault_database_static_role_rotate_credentials:
    role_name: reports
"""

RETURN = r"""
reason:
  description: Why Vault's part failed, such as V(denied), V(not_found) or V(rejected).
  type: str
  returned: failure
"""
