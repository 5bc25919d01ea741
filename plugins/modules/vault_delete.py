# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: vault_delete
short_description: Delete any path of Vault's API
version_added: 0.2.0
description:
  - O(path) is the API path to delete.
  - The task reads the path first. If the path exists, the task sends a DELETE. Otherwise it reports no change.
  - If the token may not read the path, or the path cannot be read at all, the task always sends the DELETE and reports
    a change.
  - The task warns if nothing is mounted at the start of the path, since the mount may be misspelt.
  - An API path is what follows C(/v1/) in a URL. So C(%20) is a space, and C(?version=2) is a query.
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
