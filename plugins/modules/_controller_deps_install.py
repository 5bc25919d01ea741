# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: _controller_deps_install
short_description: Private to the role gatehouse.core.controller_deps
version_added: 0.1.0
author: The gatehouse.core maintainers (!UNKNOWN)
description:
  - Use the role C(gatehouse.core.controller_deps). This action does its work, and may change in any release.
  - It installs from within Ansible's own process tree, where no connection, C(become) or interpreter setting can send
    the packages elsewhere.
options:
  packages:
    description: The requirements to meet.
    type: list
    elements: str
    required: true
  requirements:
    description: A requirements file on the controller, to install first.
    type: str
    version_added: 0.2.0
  break_system_packages:
    description: Whether to install for an externally managed Python.
    type: bool
    default: false
attributes:
  check_mode:
    description: Can predict a change without making it.
    support: full
"""

EXAMPLES = r"""
- name: Install hvac and boto3 on the controller
  ansible.builtin.import_role:
    name: gatehouse.core.controller_deps
"""

RETURN = r"""
installed:
  description: What the file added, as C(NAME==VERSION), and then the requirements that were not met.
  returned: success
  type: list
  elements: str
  sample: [hvac>=2.0.0]
"""
