# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: vault_policy
short_description: Manage a Vault ACL policy
version_added: 0.2.0
description:
  - O(name) is the policy's name. O(rules) is the whole policy. O(state=absent) removes it.
  - The task writes only if the policy differs. An unknown capability fails the task, in check mode too.
  - The token needs C(read) and C(update) on C(sys/policies/acl/NAME). It needs C(delete) to remove the policy.
options:
  name:
    description: The policy's name. Vault keeps it in lower case.
    type: str
    required: true
  rules:
    description:
      - The whole policy, in one of three forms. It is needed with O(state=present).
      - The first form is HCL text, which is compared as text.
      - The second is a mapping of paths to lists of capabilities, in any order. In place of a list, a mapping gives a
        rule's C(capabilities) and its other settings, such as C(allowed_parameters).
      - The third is a list of rules. Each rule has a C(path), its C(capabilities), and any other settings. Use this
        form if a path holds a variable, because Ansible does not template the keys of a mapping.
      - A template that is left in a path is an error, unless it is one of Vault's own, which begin with C(identity.).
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

- name: Build the paths from a variable
  gatehouse.core.vault_policy:
    name: "{{ team }}"
    rules:
      - path: secret/data/{{ team }}/*
        capabilities: [read]
      - path: secret/data/{{ team }}/admin
        capabilities: [deny]

- name: Take a policy from a file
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
