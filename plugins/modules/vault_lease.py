# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: vault_lease
short_description: Keep one dynamic credential alive across runs
version_added: 0.2.0
description:
  - O(path) is the API path that issues a dynamic credential, such as a database user.
  - O(store) is the KV secret in which the task remembers that credential.
  - O(rotate) issues a new credential, once in this run. The old one keeps working.
  - O(revoke_replaced) revokes the old ones. Use it when the application has moved to the new one.
  - O(state=revoked) revokes them all, including the current one.
  - O(token_role) narrows the policies of the lease's token.
  - The task fetches the credential once, and gives the same one to every host and every later run.
  - The task renews the lease in its last third. It issues a new credential if the lease is gone, if it cannot be
    renewed any further, or if O(path) has changed.
  - Vault revokes a lease when the token that fetched it ends. So the task fetches each lease with an orphan token of
    its own, which outlives the run's login. That token is never stored or returned.
  - If Vault denies anything, the error prints the policy that the task needs.
options:
  path:
    description:
      - The API path that issues the credential when it is read, such as V(database/creds/app).
      - With O(revoke_replaced) or O(state=revoked) you may leave it out. Nothing is then issued or renewed.
      - With O(state=revoked), a stored lease that comes from another path is an error.
    type: str
  store:
    description:
      - The KV secret that remembers the lease, by the path that C(vault kv get) takes. It holds the credential.
      - Any other secret at that path is an error, and is left as it is.
      - Use KV version 2. On version 1, two runs at the same time can each issue a lease.
    type: str
    required: true
  state:
    description: V(revoked) revokes the current credential and every replaced one at once, and deletes the record.
    type: str
    choices: [present, revoked]
    default: present
  rotate:
    description:
      - Issue a new credential. The old one keeps working until it expires or is revoked, and the record remembers it.
      - A run rotates a O(store) once, however many hosts or tasks ask. Only the first of them reports a change.
      - It is an error with O(revoke_replaced), with O(state=revoked), and with C(GATEHOUSE_BROKER=false).
    type: bool
    default: false
    version_added: 0.3.0
  revoke_replaced:
    description:
      - Revoke every credential that the current one has replaced, by rotation or for any other reason.
      - Use it only after every host has received the current credential.
      - If this same task has to issue a new credential, the one that it replaces stays until a later run.
    type: bool
    default: false
    version_added: 0.3.0
  token_role:
    description:
      - A token role with C(orphan=true) that makes the lease's token. Its policies need only allow reading O(path).
      - Without it, that token gets the login's own token policies, and none from its entity or groups.
    type: str
attributes:
  check_mode:
    support: full
    details:
      - Nothing is issued, so RV(data) is empty where RV(action) is V(issued).
      - Only a renewal shows that a lease has reached its maximum, so V(renewed) may turn out as V(issued).
  diff_mode:
    support: full
    details: The diff shows the lease's ID, the time that it has left, and the IDs of the leases that it has replaced.
extends_documentation_fragment:
  - gatehouse.core._vault.task
"""

EXAMPLES = r"""
- name: Keep a database user, who is then in database.data.username and database.data.password
  gatehouse.core.vault_lease:
    path: database/creds/app
    store: secret/app/lease
  register: database
  no_log: true

- name: Replace that user with a new one
  gatehouse.core.vault_lease:
    path: database/creds/app
    store: secret/app/lease
    rotate: true
  register: database
  no_log: true

- name: Remove the old user, once the application uses the new one
  gatehouse.core.vault_lease:
    store: secret/app/lease
    revoke_replaced: true
  no_log: true

- name: Remove every user
  gatehouse.core.vault_lease:
    store: secret/app/lease
    state: revoked
"""

RETURN = r"""
action:
  description:
    - What was done to the current credential.
    - V(kept) is a change only if O(revoke_replaced) had something to remove.
    - V(revoked) is a change only if a lease was stored.
  type: str
  choices: [issued, kept, renewed, revoked]
  returned: success
data:
  description: The credential, as O(path) gave it. Empty once it is revoked.
  type: dict
  returned: success
lease_id:
  description: The lease's ID, or null where there is no lease.
  type: str
  returned: success
ttl:
  description: The seconds that the credential has left, or 0 where there is no lease.
  type: int
  returned: success
"""
