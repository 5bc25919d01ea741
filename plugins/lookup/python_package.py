# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
name: python_package
short_description: Tell whether the controller's Python has a package, without importing it
version_added: 0.1.0
author: The gatehouse.core maintainers (!UNKNOWN)
description:
  - Looks for Python packages in the interpreter that runs Ansible, including those that earlier tasks installed.
  - Nothing is imported, so a later task can still upgrade the package. For the same reason, a package that would fail
    on import counts as found.
options:
  _terms:
    description:
      - Import names such as V(yaml), distribution names such as V(PyYAML), or requirements on either, such as
        V(boto3>=1.34). A term may also be a list of them.
      - If a name is both an import name and a distribution name, the distribution is meant.
    type: list
    elements: str
    required: true
seealso:
  - plugin: gatehouse.core.controller
    plugin_type: callback
"""

EXAMPLES = r"""
- name: Stop early, with the command that installs what is missing
  ansible.builtin.assert:
    that: item.found
    fail_msg: "{{ item.reason }}"
  loop: "{{ query('gatehouse.core.python_package', 'hvac', 'boto3>=1.34') }}"

- name: Show which PyYAML the controller uses
  ansible.builtin.debug:
    msg: "{{ lookup('gatehouse.core.python_package', 'yaml').path }}"
"""

RETURN = r"""
_list:
  description: One entry for each name or requirement.
  type: list
  elements: dict
  contains:
    name:
      description: The name in the term.
      type: str
      sample: boto3
    found:
      description: Whether the package is there, in a version that the term allows, and with the extras that it names.
      type: bool
    version:
      description: The installed version, even if the term does not allow it. Null if there is none, or no metadata.
      type: str
      sample: 1.34.0
    path:
      description:
        - The file that an import would load, or null if there is none or the module is built into Python.
        - A directory for a namespace package, and for a distribution without modules.
      type: str
      sample: /home/deploy/.local/lib/python3.12/site-packages/boto3/__init__.py
    reason:
      description: Why the package is not found, and the command that installs it. Empty if it is found.
      type: str
"""

import dataclasses
from typing import Any

from ..plugin_utils._ansible.internals.versions import native
from ..plugin_utils._ansible.lookup import Lookup
from ..plugin_utils._imports.requirement import parse
from ..plugin_utils._imports.survey import survey


class LookupModule(Lookup):
    """Describes each package that the terms name."""

    def find(self, terms: list[Any], variables: dict[str, Any], options_given: dict[str, Any]) -> list[Any]:
        lists = [term if isinstance(term, (list, tuple)) else [term] for term in native(terms)]
        return [dataclasses.asdict(survey(parse(text))) for texts in lists for text in texts]
