# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _node_enroll
short_description: The task of the role node_enroll (private)
version_added: 0.1.0
author: The gatehouse.core maintainers (!UNKNOWN)
description:
  - Private to the role P(gatehouse.core.node_enroll#role), whose variables it reads. It may change in any release.
"""

EXAMPLES = r"""
- name: Use the role instead
  ansible.builtin.import_role:
    name: gatehouse.core.node_enroll
"""

RETURN = r"""
node:
  description: The value for C(node_enroll_node). A host without one stays blocked.
  returned: once the host is trusted
  type: dict
known_hosts:
  description: The file that holds the pin.
  returned: with RV(node), when pinning
  type: str
ssh_args:
  description: The value for C(ansible_ssh_args) that enforces the pin.
  returned: with RV(node), when pinning
  type: str
delivery:
  description: The value for C(node_enroll_delivery).
  returned: with RV(node)
  type: dict
  version_added: 0.2.0
tags_skipped_delivery:
  description: True if the tags selected only the checks. The next role that depends on this one then runs it again.
  returned: when tags skip the delivery
  type: bool
  version_added: 0.3.0
reason:
  description: Why the host is refused.
  returned: on a refusal
  type: str
"""
