# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _node_enroll
short_description: One step of the role node_enroll (private)
version_added: 0.1.0
author: The gatehouse.core maintainers
description:
  - Private to the role P(gatehouse.core.node_enroll#role), whose variables it reads. It may change in any release.
options:
  step:
    description:
      - V(admit) verifies the node, and pins its host keys.
      - V(confirm) checks that ssh heeds the pin, and that the server holds a pinned key.
      - V(deliver) delivers the secrets and the certificate.
    type: str
    required: true
    choices: [admit, confirm, deliver]
"""

EXAMPLES = r"""
- name: Use the role instead
  ansible.builtin.import_role:
    name: gatehouse.core.node_enroll
"""

RETURN = r"""
node:
  description: The identity, as M(gatehouse.core.aws_node_verify) returns it.
  returned: from V(admit)
  type: dict
known_hosts:
  description: The file that holds the pin.
  returned: from V(admit), when pinning
  type: str
ssh_args:
  description: The value for C(ansible_ssh_args) that enforces the pin.
  returned: from V(admit), when pinning
  type: str
files:
  description: The files that changed.
  returned: from V(deliver)
  type: list
  elements: str
"""
