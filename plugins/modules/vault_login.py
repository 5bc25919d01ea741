# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: vault_login
short_description: Log in to Vault and return the token
version_added: 0.1.0
description:
  - Logs in afresh. The token is yours, so the collection neither renews nor revokes it. The other plugins log in by
    themselves, and need none.
  - For a remote host, it refuses to use the controller's machine identity (V(aws_iam), V(azure), V(cert),
    V(kubernetes)) until the task is delegated to localhost.
options:
  token_validate:
    default: true
extends_documentation_fragment:
  - gatehouse.core._vault.task
"""

EXAMPLES = r"""
- name: Get a token for another program
  gatehouse.core.vault_login:
    auth_method: approle
  register: session
  no_log: true
"""

RETURN = r"""
login:
  description: The login response, with the token in C(auth.client_token). In check mode that is null.
  type: dict
  returned: success
"""
