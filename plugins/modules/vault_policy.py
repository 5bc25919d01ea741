# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: vault_policy
short_description: Keep a Vault ACL policy in a given state
version_added: 0.2.0
description:
  - Writes or removes a policy, and only where that is a change.
  - The token needs C(read) and C(update) on C(sys/policies/acl/NAME), and C(delete) to remove it.
options:
  name:
    description: The policy's name. Vault keeps it in lower case.
    type: str
    required: true
  rules:
    description:
      - The whole policy. Needed with O(state=present).
      - Either HCL text, which is compared as text.
      - Or a mapping of paths to lists of capabilities, in any order. In place of a list, a mapping gives a rule's
        C(capabilities) and its other settings, such as C(allowed_parameters).
    type: raw
  state:
    description: Whether the policy exists.
    type: str
    choices: [present, absent]
    default: present
attributes:
  diff_mode:
    support: full
seealso:
  - module: gatehouse.core.vault_resource
extends_documentation_fragment:
  - gatehouse.core._vault.task
"""

EXAMPLES = r"""
- name: Let the application read its secrets
  gatehouse.core.vault_policy:
    name: app
    rules:
      secret/data/app/*: [read]
      secret/metadata/app/*: [list]

- name: Keep a policy as its file has it
  gatehouse.core.vault_policy:
    name: operators
    rules: "{{ lookup('ansible.builtin.file', 'operators.hcl') }}"
"""

RETURN = r"""
rules:
  description: The policy as HCL text. Empty with O(state=absent).
  type: str
  returned: success
"""
