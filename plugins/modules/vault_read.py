# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: vault_read
short_description: Read any path of Vault's API
version_added: 0.1.0
description:
  - O(path) is the API path to read.
  - O(default) is returned if the path does not exist. Without a default, that is an error.
  - The task sends a GET, and returns Vault's response.
  - A path that serves a file, such as C(pki/ca/pem), gives the file's text instead.
  - An API path is what follows C(/v1/) in a URL. So C(%20) is a space, and C(?version=2) is a query.
options:
  path:
    description: The API path.
    type: str
    required: true
  default:
    description:
      - What to return as RV(data) where the path does not exist.
      - A denial or an outage is still an error. So is a missing mount, except in check mode.
    type: raw
    version_added: 0.2.0
extends_documentation_fragment:
  - gatehouse.core._vault.task
"""

EXAMPLES = r"""
- name: Get database credentials, which are then in database.data.data
  gatehouse.core.vault_read:
    path: database/creds/app
  register: database
  no_log: true
"""

RETURN = r"""
data:
  description: Vault's whole response, a file's text, or O(default).
  type: raw
  returned: success
"""
