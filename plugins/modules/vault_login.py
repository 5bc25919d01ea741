# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: vault_login
short_description: Log in to Vault and return the token
version_added: 0.1.0
description:
  - The task makes a new login, and returns its token. O(auth_method) says how to log in.
  - That token is yours, so the collection neither renews nor revokes it.
  - You need this only to hand a token to another program. The other plugins log in by themselves.
  - The task runs on the controller. The auth methods V(aws_iam), V(azure), V(cert) and V(kubernetes) would use the
    controller's identity, so the task refuses them for a remote host. Delegate it to localhost to allow them.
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
