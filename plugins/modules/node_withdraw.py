# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: node_withdraw
short_description: Withdraw an enrolled node for good, and list the secrets that it knows
version_added: 0.3.0
description:
  - O(ids) names the nodes to withdraw, which means to ban them.
  - O(terminated) withdraws the EC2 instances that no longer exist.
  - O(registry) is the folder in Vault that holds the nodes' records.
  - O(note) says why, and is kept in each record.
  - O(force) bans an ID that has no record.
  - O(readmit) lets a rebuilt host enroll under a withdrawn ID.
  - O(rotated) says that you have rotated an exposed secret whose value the task cannot compare.
  - The task marks the record first. From then on the role C(gatehouse.core.node_enroll) refuses the node, and
    P(gatehouse.core.pinned_ssh_args#lookup) refuses its keys. The rest of this run cannot reach the node.
  - It then ends the node's own Vault login, and revokes its TLS certificates.
  - It also removes the node's pinned host keys from the file that the variable C(node_enroll_known_hosts) names.
  - If a step fails, the other steps still run, and the task fails at the end. Run it again to repeat that step.
  - It needs neither the node nor its inventory entry.
options:
  ids:
    description:
      - The IDs of the nodes. An EC2 node's ID is its instance ID.
      - An ID that has no record is an error. The other nodes are still withdrawn.
    type: list
    elements: str
  registry:
    description: The registry's folder in KV version 2. Defaults to the variable C(node_enroll_registry).
    type: str
  note:
    description: Why the nodes are withdrawn. Whoever may read the registry can read it.
    type: str
  force:
    description: Give a withdrawn record to an ID that has none, so that no host can enroll under it.
    type: bool
    default: false
  readmit:
    description:
      - Let rebuilt hosts enroll under the withdrawn O(ids) again. An ID that is not withdrawn is left as it is.
      - A host that offers one of the old host keys stays refused. The exposed secrets stay exposed.
      - Only the attestor C(host_key) can tell a rebuilt host from the old one with new keys.
    type: bool
    default: false
  rotated:
    description:
      - Paths in RV(exposed) that you have rotated, and whose values the task cannot compare.
      - A path whose value is still the delivered one stays exposed.
      - Without O(ids) and O(terminated), it applies to every record, and withdraws nobody.
    type: list
    elements: str
  terminated:
    description:
      - Ask EC2 about every enrolled instance, and withdraw those that no longer exist. Use it in place of O(ids).
      - A stopped instance is not withdrawn. If a call to AWS fails, none is.
      - Instances of another account than the controller's are left out with a warning. If all are, the task fails.
      - The AWS credentials come from the variable C(node_enroll_aws), or from the usual C(AWS_*) variables.
    type: bool
    default: false
extends_documentation_fragment:
  - gatehouse.core._vault.task
seealso:
  - plugin: gatehouse.core.node_records
    plugin_type: lookup
"""

EXAMPLES = r"""
- name: Withdraw a compromised node
  gatehouse.core.node_withdraw:
    ids: [web2]
    registry: secret/nodes
    note: Incident 4711
  register: withdrawal

- name: Show what must be rotated
  ansible.builtin.debug:
    var: withdrawal.exposed

- name: Withdraw the instances that the autoscaler has terminated
  gatehouse.core.node_withdraw:
    terminated: true
    registry: secret/nodes
"""

RETURN = r"""
withdrawn:
  description: The IDs among the task's nodes that are now withdrawn. In check mode, those that would be.
  returned: success, or when a step failed
  type: list
  elements: str
revoked:
  description: The serial numbers of the certificates that this task has revoked.
  returned: success, or when a step failed
  type: list
  elements: str
exposed:
  description:
    - The paths of the secrets that the nodes were given, and that still have the same value. Rotate these.
    - A secret that cannot be compared counts as exposed, until O(rotated) names it.
    - It covers only what the role delivered.
  returned: success, or when a step failed
  type: list
  elements: str
  sample: [secret/shop/db]
exposed_reasons:
  description: For each path in RV(exposed), why it counts as exposed.
  returned: with RV(exposed)
  type: dict
"""
