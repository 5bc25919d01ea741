# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: vault_token_create
short_description: Create a Vault token
version_added: 0.1.0
description:
  - Creates a token, by default as a child of the one that it logs in with. That login is then not revoked at the end
    of the run, and the child lasts no longer than it.
  - For a remote host, it refuses to use the controller's machine identity (V(aws_iam), V(azure), V(cert),
    V(kubernetes)) until the task is delegated to localhost.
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
