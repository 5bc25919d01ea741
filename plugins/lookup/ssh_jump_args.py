# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
name: ssh_jump_args
short_description: The ssh arguments that follow a host's mitogen_via chain
version_added: 0.1.0
author: The gatehouse.core maintainers (!UNKNOWN)
description:
  - Put this lookup in C(ansible_ssh_common_args), and Ansible connects through the jump hosts, or hops, that
    the variable C(mitogen_via) names. Mitogen is not needed.
  - Each hop has its own address, user, port, key and ssh arguments.
  - It takes no terms. It applies to the host whose variable holds it, also under C(delegate_to).
  - You may set it for all hosts, including the hops.
  - A hop that ssh cannot express, such as a container or a become step, is an error. So are a cycle, an unknown hop and
    more than 10 hops.
notes:
  - In one run, the hosts behind a hop share one login to it, if they reach it with the same settings and route. It ends
    5 seconds after its last use. C(-o ControlMaster=no) in the hop's ssh arguments turns that off.
  - The lookup also gives the host a C(ControlPath) for its route. So hosts with the same address behind different hops
    never share a connection.
  - If you give Ansible a C(control_path) or C(ControlPath), the lookup keeps it. Yours must then tell such hosts apart.
  - Hops log in with keys. They are never offered a password, because it would be the target's.
  - In a template for C(mitogen_via), C(inventory_hostname) is the host to be reached, also under C(delegate_to).
  - Names and paths are quoted, so neither ssh nor the shell interprets them. A newline in one is refused.
  - A fact that a host returned may not set C(mitogen_via), or a hop's ssh program, arguments or host key checking.
  - It is empty under Mitogen's strategy, which follows the chain itself.
seealso:
  - module: gatehouse.core.connection_spec
  - plugin: gatehouse.core.ssh_config
    plugin_type: lookup
"""

EXAMPLES = r"""
- name: Reach hosts through a bastion, which is an inventory host with a user and key of its own
  hosts: private
  vars:
    mitogen_via: bastion
    ansible_ssh_common_args: "{{ lookup('gatehouse.core.ssh_jump_args') }}"
  tasks:
    - name: Check the route
      ansible.builtin.ping:
"""

RETURN = r"""
_raw:
  description: One string, with a C(-o ProxyCommand=...) and a C(-o ControlPath=...). It is empty for a direct host.
  type: list
  elements: str
"""

from typing import Any

from ..plugin_utils._ansible.lookup import Lookup
from ..plugin_utils._connection.jump import GUARDED_VARIABLES, jump_arguments
from ..plugin_utils._connection.resolve.hosts import Hosts
from ..plugin_utils._util.errors import GatehouseError


class LookupModule(Lookup):
    """Returns the ssh arguments that follow the current host's mitogen_via chain."""

    def find(self, terms: list[Any], variables: dict[str, Any], options_given: dict[str, Any]) -> list[Any]:
        if terms:
            raise GatehouseError(
                "ssh_jump_args takes no terms. It follows the mitogen_via of the host that it is set for."
            )
        if "mitogen_via" not in variables:
            return [""]
        hosts = Hosts(self._templar, variables, guarded=GUARDED_VARIABLES)
        return [jump_arguments(hosts, hosts.caller())]
