# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: pinned_ssh_args
short_description: ssh arguments that accept only the node that node_enroll has enrolled
version_added: 0.1.0
author: The gatehouse.core maintainers (!UNKNOWN)
description:
  - Makes ssh accept only the host keys that the role P(gatehouse.core.node_enroll#role) has verified. These are
    the node's pins. Use the lookup in the runs after the enrolment.
  - The keys come from this controller's file of pins, or from the node's record in the O(registry). With O(host_ca),
    the node must show a host certificate instead.
  - Put the lookup at the start of C(ansible_ssh_args). Anywhere else it is an error, because other settings could
    override it.
  - A host that is not enrolled is unreachable. The role can still enroll it.
  - The lookup does not see a role's parameters. Set C(node_enroll_attestor), C(node_enroll_id) and
    C(node_enroll_registry) in the inventory.
  - It takes no terms, and nothing from facts that a host returned.
notes:
  - Under Mitogen, host key checking must be on.
options:
  instance_id:
    description:
      - The ID of the node to accept.
      - For an EC2 host, it defaults to the variable C(node_enroll_instance_id) or C(instance_id).
      - For other hosts, it defaults to the variable C(node_enroll_id).
      - Without those, it is the ID under which a host of this inventory name was last enrolled.
    type: str
  registry:
    description:
      - The registry's folder in KV version 2. The keys then come from the node's record, and no file of pins is needed.
      - The record is read once in a run. Vault's settings come from the host's variables, the environment and
        C(ansible.cfg), as for P(gatehouse.core.vault_secret#lookup).
      - The host is unreachable if it has no record, if it is withdrawn, or if Vault cannot be asked. That also holds
        under O(host_ca).
      - V(false) uses the file of pins, whatever the variable says. A bastion in front of Vault needs that.
    type: raw
    version_added: 0.3.0
    vars:
      - name: node_enroll_registry
  known_hosts:
    description:
      - The file of pins.
      - Defaults to the variable C(node_enroll_known_hosts), and then to C(~/.ansible/gatehouse_known_hosts).
    type: str
  host_ca:
    description:
      - The public key of the CA that signs host certificates, or its file.
      - The file is looked for as by P(ansible.builtin.file#lookup).
      - Give several keys, one to a line, to let a new CA take over from an old one.
      - The host must then show a certificate for C(ID.DOMAIN), and pins do not count.
    type: str
    version_added: 0.2.0
    vars:
      - name: node_enroll_host_ca
  domain:
    description:
      - The domain in the host certificates, for O(host_ca).
      - Defaults to the C(domain) in the variable C(node_enroll_host_certificate).
    type: str
    version_added: 0.2.0
    vars:
      - name: node_enroll_domain
"""

EXAMPLES = r"""
# In group_vars/web.yml
ansible_ssh_args: "{{ lookup('gatehouse.core.pinned_ssh_args') }}"

---
# On any controller that may read the registry
ansible_ssh_args: "{{ lookup('gatehouse.core.pinned_ssh_args', registry='secret/nodes') }}"

---
# On a controller that has neither pins nor Vault
ansible_ssh_args: "{{ lookup('gatehouse.core.pinned_ssh_args', host_ca='host_ca.pub', domain='nodes.example') }}"
"""

RETURN = r"""
_raw:
  description: The options that enforce the pin, followed by the C(ssh_args) of Ansible's configuration.
  type: list
  elements: str
"""

from typing import Any

from ansible.errors import AnsibleError

from ..plugin_utils._ansible.lookup import Lookup
from ..plugin_utils._ansible.reentrancy import ReentrancyGuard
from ..plugin_utils._enroll.ssh_args import SshArgs
from ..plugin_utils._util.errors import GatehouseError

ARGUMENTS = ("ansible_ssh_args", "ansible_ssh_common_args", "ansible_ssh_extra_args")
MARK = "<the pin>"
_locating = ReentrancyGuard()


class LookupModule(Lookup):
    """Returns the ssh arguments that accept only the enrolled node."""

    def find(self, terms: list[Any], variables: dict[str, Any], options_given: dict[str, Any]) -> list[str]:
        if terms:
            raise GatehouseError("pinned_ssh_args takes no terms. It is for the current host, or for instance_id=ID.")
        if _locating:
            return [MARK]
        self._check_position(variables)
        ssh_args = SshArgs(self._load_name, self._templar, variables, options_given)
        return [ssh_args.build(lambda name: self._find_file(variables, name))]

    def _find_file(self, variables: dict[str, Any], name: str) -> str:
        search: Any = self.find_file_in_search_path
        return str(search(variables, "files", name, ignore_missing=True) or name)

    def _check_position(self, variables: dict[str, Any]) -> None:
        """Refuse a pin that does not lead ansible_ssh_args.

        It may get there through any number of variables. So the arguments are evaluated with a mark in its place.
        """
        for name in ARGUMENTS:
            try:
                with _locating.during():
                    text = str(self._templar.template(variables.get(name)))
            except AnsibleError:
                continue  # Ansible reports it when it needs that variable.
            if MARK in text and not (name == "ansible_ssh_args" and text.lstrip().startswith(MARK)):
                raise GatehouseError(
                    f"Other settings can override this pin in {name}. Move it to the start of ansible_ssh_args."
                )
