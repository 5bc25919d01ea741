# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: vault_lease
short_description: Keep one dynamic credential alive across runs
version_added: 0.2.0
description:
  - Reads a credential from O(path) once, remembers it in O(store), and gives the same one to every host and later run.
  - It renews the lease in its last third. It issues a new credential when the lease is gone, when it can no longer be
    renewed out of its last third, and when O(path) has changed. A replaced lease is left to expire.
  - The lease hangs from an orphan token, so it outlives the run's login. That token is never stored or returned, and
    ends with the lease. If the login may not do all this, the error prints the policy that it needs.
options:
  path:
    description:
      - The API path whose reading issues the credential, such as V(database/creds/app).
      - With O(state=revoked) it may be left out. If it is given, the stored lease must come from it.
    type: str
  store:
    description:
      - The KV secret that remembers the lease, by the path that C(vault kv get) takes. It holds the credential.
      - Any other secret at that path is an error, and is left as it is.
      - Only on KV version 2 do separate runs that race end with one lease.
    type: str
    required: true
  state:
    description: V(revoked) ends the stored lease at once, and deletes its record.
    type: str
    choices: [present, revoked]
    default: present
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
    details: The diff shows the lease's ID and the time that it has left.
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

- name: Remove that user
  gatehouse.core.vault_lease:
    store: secret/app/lease
    state: revoked
"""

RETURN = r"""
action:
  description: What was done. V(kept) is no change, and neither is V(revoked) where nothing was stored.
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
