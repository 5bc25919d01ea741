# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: vault_token_create
short_description: Create a Vault token
version_added: 0.1.0
description:
  - Creates a Vault token.
  - O(policies) and O(ttl) say what the token may do, and for how long. O(role_name) takes both from a token role.
  - O(orphan) makes a token that outlives the login.
  - Any other token is a child of the login's token, and ends with it. So that login is not revoked when the run ends.
  - The task runs on the controller. So for a remote host it refuses the methods that use the controller's own
    identity, which are V(aws_iam), V(azure), V(cert) and V(kubernetes). Delegate it to localhost to allow them.
extends_documentation_fragment:
  - gatehouse.core._vault.task
  - gatehouse.core._vault.new_token
  - gatehouse.core._vault.wrapping
"""

EXAMPLES = r"""
- name: Create a token that outlives this login
  gatehouse.core.vault_token_create:
    orphan: true
    policies: [web]
    ttl: 24h
  register: created
  no_log: true
"""

RETURN = r"""
login:
  description:
    - The response, with the token in C(auth.client_token), or in C(wrap_info) if it is wrapped. In check mode the
      token is null.
  type: dict
  returned: success
"""
