# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: vault_delete
short_description: Delete any path of Vault's API
version_added: 0.2.0
description:
  - Sends a DELETE to any path of Vault's API.
  - O(path) is the API path.
  - An API path is what follows C(/v1/) in a URL. So C(%20) is a space, and C(?version=2) is a query.
  - The task reads the path first, and reports no change if it does not exist.
  - If its mount does not exist, it also warns.
  - If the path cannot be read, the task always sends the DELETE and reports a change.
options:
  path:
    description: The API path. An empty segment or a trailing slash is an error, since it is usually an unset variable.
    type: str
    required: true
attributes:
  diff_mode:
    support: full
    details: The diff shows keys, and no values.
extends_documentation_fragment:
  - gatehouse.core._vault.task
"""

EXAMPLES = r"""
- name: Remove a user who has left
  gatehouse.core.vault_delete:
    path: auth/userpass/users/{{ leaver }}
"""

RETURN = r"""
data:
  description: Vault's response, which is normally empty.
  type: dict
  returned: success
"""
