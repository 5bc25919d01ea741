# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
name: ssh_config
short_description: An OpenSSH configuration that reaches hosts as Ansible does
version_added: 0.1.0
author: The gatehouse.core maintainers (!UNKNOWN)
description:
  - Returns an OpenSSH configuration with a C(Host) block for each host, and for each jump host that C(mitogen_via)
    names. With it, C(ssh -F FILE web1), scp, rsync and editors reach a host as Ansible does.
  - Each block comes from C(ssh -G) on the controller. So it combines Ansible's arguments with your own ssh
    configuration. Nothing connects.
  - The file holds no password, no C(SetEnv), and none of Ansible's connection sharing.
  - A host or a hop that ssh cannot reach by itself is an error. That includes a container and a become step.
  - A command that holds a password is an error, such as a C(ProxyCommand) with C(sshpass -p).
  - A path in the run's temporary directory is an error, such as a certificate from
    P(gatehouse.core.vault_ssh_args#lookup).
  - ssh reads each block back. If an option would mean something else in the file, the error names that option.
options:
  _terms:
    description: Inventory names, or lists of them. Without any, the current host.
    type: list
    elements: str
notes:
  - Names and paths are quoted, so they may hold spaces, quotes or C(%). A newline in one is refused.
  - If ssh would refuse a host's name, the host also gets a plain name, which is the last word of its C(Host) line.
  - A jump host whose name is already taken becomes C(NAME-hop1).
  - ssh expands tokens such as C(%h) in the path of a host's key, as it does for Ansible. It does not for a hop's key.
  - A fact that a host returned may not set C(mitogen_via), or a host's ssh program, arguments or host key checking.
  - The keyword C(connection) is ignored, because it says where the task writes the file.
seealso:
  - module: gatehouse.core.connection_spec
  - plugin: gatehouse.core.ssh_jump_args
    plugin_type: lookup
"""

EXAMPLES = r"""
- name: Write an ssh configuration for a group
  ansible.builtin.copy:
    content: "{{ lookup('gatehouse.core.ssh_config', groups.web) }}"
    dest: "{{ playbook_dir }}/ssh_config"
    mode: "0600"
  delegate_to: localhost
  run_once: true
"""

RETURN = r"""
_raw:
  description: One string, which is the whole configuration.
  type: list
  elements: str
"""

from typing import Any

from ..plugin_utils._ansible.lookup import Lookup
from ..plugin_utils._connection import ssh_config
from ..plugin_utils._connection.jump import other_hosts


class LookupModule(Lookup):
    """Returns one OpenSSH configuration for all the named hosts."""

    def find(self, terms: list[Any], variables: dict[str, Any], options_given: dict[str, Any]) -> list[Any]:
        hosts = other_hosts(self._templar, variables)
        return [ssh_config.render([ssh_config.route_to(hosts, name) for name in hosts.named(terms)])]
