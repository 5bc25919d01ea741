# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
name: connection_spec
short_description: The settings with which Ansible reaches hosts
version_added: 0.1.0
author: The gatehouse.core maintainers (!UNKNOWN)
description:
  - Returns a flat dict of connection settings for each host. Nothing connects.
  - The settings are those that the running task would use if it ran on that host, and were not delegated.
  - O(reveal_secrets) returns passwords in clear. Without it, a password is masked and is not evaluated.
  - O(explain) also prints each host's route and settings.
  - To describe many hosts, give them all to one lookup. That is faster than a lookup for each.
options:
  _terms:
    description: Inventory names, or lists of them. Without any, the current host.
    type: list
    elements: str
  reveal_secrets:
    description: Return passwords and tokens in clear, and not as V(********).
    type: bool
    default: false
  explain:
    description: Also print each host's route and settings, as the task's option of this name does.
    type: bool
    default: false
    version_added: 0.2.0
seealso:
  - module: gatehouse.core.connection_spec
"""

EXAMPLES = r"""
- name: Wait for the port that Ansible will use
  ansible.builtin.wait_for:
    host: "{{ spec.remote_addr }}"
    port: "{{ spec.port or 22 }}"
  vars:
    spec: "{{ lookup('gatehouse.core.connection_spec') }}"
  delegate_to: localhost

- name: List the addresses of a group
  ansible.builtin.debug:
    msg: "{{ query('gatehouse.core.connection_spec', groups.web) | map(attribute='remote_addr') }}"
  run_once: true
"""

RETURN = r"""
_raw:
  description: For each host, the dict that the task returns as RV(gatehouse.core.connection_spec#module:spec).
  type: list
  elements: dict
"""

from typing import Any

from ..plugin_utils._ansible.lookup import Lookup
from ..plugin_utils._connection import spec
from ..plugin_utils._connection.explain import explain
from ..plugin_utils._connection.resolve.hosts import Hosts


class LookupModule(Lookup):
    """Returns the settings with which Ansible reaches each named host."""

    def find(self, terms: list[Any], variables: dict[str, Any], options_given: dict[str, Any]) -> list[Any]:
        self.set_options(direct=options_given)  # type: ignore[no-untyped-call]
        reveal, explaining = map(self.get_option, ("reveal_secrets", "explain"))
        hosts = Hosts(self._templar, variables, surveying=explaining)
        found = []
        for host in map(hosts.target, hosts.named(terms)):
            if explaining:
                explain(hosts, host, asking_ssh=True)
            found.append(spec.values(spec.describe(host, reveal_secrets=reveal)))
        return found
