# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: vault_login
short_description: Log in to Vault and return the token
version_added: 0.1.0
description:
  - Logs in afresh, and returns the token. That token is yours, so the collection neither renews nor revokes it.
  - You need this only to hand a token to another program. The other plugins log in by themselves.
  - The task runs on the controller. So for a remote host it refuses the methods that use the controller's own
    identity, which are V(aws_iam), V(azure), V(cert) and V(kubernetes). Delegate it to localhost to allow them.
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
