# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _node_audit
short_description: Write the report of the playbook gatehouse.core.audit
version_added: 0.3.0
description:
  - Private to the playbook C(gatehouse.core.audit). In your own plays, use P(gatehouse.core.node_records#lookup).
  - It reads the registry that the variable C(node_enroll_registry) names, and changes nothing.
extends_documentation_fragment:
  - gatehouse.core._vault.task
"""

EXAMPLES = r"""
- name: Audit the registry
  ansible.builtin.import_playbook: gatehouse.core.audit
"""

RETURN = r"""
lines:
  description: The report.
  returned: success
  type: list
  elements: str
problems:
  description: The findings for which the audit fails.
  returned: success
  type: list
  elements: str
"""
