# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: pinned_ssh_args
short_description: ssh arguments that accept only the instance that node_enroll has enrolled
version_added: 0.1.0
author: The gatehouse.core maintainers (!UNKNOWN)
description:
  - Enforces, in later runs and without AWS or Vault, the trust that the role C(gatehouse.core.node_enroll) has
    established. That is its file of pins or, with O(host_ca), the host certificates that it installed.
  - Use it at the start of C(ansible_ssh_args). Anywhere else it would lose to C(host_key_checking = False),
    so that is an error. Under Mitogen it always would, so there host key checking must be on.
  - The connection to a host that is not enrolled fails, and the role can still enroll that host.
  - It takes no terms, and nothing from facts that a host returned.
options:
  instance_id:
    description:
      - The instance to accept.
      - Defaults to the host's variable C(node_enroll_instance_id) or C(instance_id), and then to the instance as
        which a host of this inventory name was last enrolled.
    type: str
  known_hosts:
    description:
      - The file with the pins.
      - Defaults to the variable C(node_enroll_known_hosts), and then to C(~/.ansible/gatehouse_known_hosts).
    type: str
  host_ca:
    description:
      - The public key of the CA that signs host certificates, or its file, which is looked for as by
        P(ansible.builtin.file#lookup). Several keys, one to a line, let a new CA take over from an old one.
      - The host must then show a certificate for C(INSTANCE_ID.DOMAIN), and pins do not count.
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
# On a controller that has never seen the nodes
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
from ansible.module_utils.parsing.convert_bool import boolean

from ..plugin_utils._ansible.fact_guard.guard import Facts, read_variable
from ..plugin_utils._ansible.internals.versions import native
from ..plugin_utils._ansible.lookup import Lookup
from ..plugin_utils._ansible.reentrancy import ReentrancyGuard
from ..plugin_utils._delivery import authority
from ..plugin_utils._enroll.controller import configured, connecting_to, login_user
from ..plugin_utils._enroll.known_hosts import KnownHosts
from ..plugin_utils._enroll.pinning import Certified, Pin, Trust, check_mitogen
from ..plugin_utils._util.errors import GatehouseError

ARGUMENTS = ("ansible_ssh_args", "ansible_ssh_common_args", "ansible_ssh_extra_args")
MARK = "<the pin>"
CHECKING = ("ansible_ssh_host_key_checking", "ansible_host_key_checking")
# ssh names this in its complaint that it knows no key.
NOT_ENROLLED = "a-host-that-node_enroll-has-not-enrolled"
_locating = ReentrancyGuard()


class LookupModule(Lookup):
    def find(self, terms: list[Any], variables: dict[str, Any], options_given: dict[str, Any]) -> list[str]:
        if terms:
            raise GatehouseError("pinned_ssh_args takes no terms. It is for the current host, or for instance_id=ID.")
        if _locating:
            return [MARK]
        self._insist_on_leading(variables)
        host = connecting_to(self._templar, variables)

        def variable(name: str) -> Any:
            return read_variable(self._templar, {**variables, "inventory_hostname": host}, name)

        def checks_host_keys() -> bool:
            settings = [*map(variable, CHECKING), configured("host_key_checking")]
            return bool(boolean(next(setting for setting in settings if setting is not None), strict=False))

        def option(name: str) -> str:
            if given := native(options_given.get(name)):
                Facts(variables).check_keyword(self._load_name, (name,), given)
            return str(given or variable(f"node_enroll_{name}") or "").strip()

        check_mitogen(checks_host_keys)
        known_hosts = KnownHosts(option("known_hosts"))
        named = option("instance_id") or variable("instance_id") or known_hosts.instance_of(host)
        instance_id = str(named or NOT_ENROLLED).strip()
        trust: Trust
        if host_ca := option("host_ca"):
            domain = option("domain") or _domain_in(variable("node_enroll_host_certificate"))
            keys = authority.read_keys(host_ca, lambda name: self._find(variables, name))
            trust = Certified(authority.known_hosts_file(keys), authority.principal(instance_id, domain))
        elif options_given.get("domain"):
            raise GatehouseError("pinned_ssh_args has a domain, but no host_ca. Give the CA's public key, or its file.")
        else:
            trust = Pin(known_hosts, instance_id)
        return [f"{trust.ssh_args(login_user(self._templar, variables))} {configured('ssh_args') or ''}"]

    def _find(self, variables: dict[str, Any], name: str) -> str:
        search: Any = self.find_file_in_search_path
        return str(search(variables, "files", name, ignore_missing=True) or name)

    def _insist_on_leading(self, variables: dict[str, Any]) -> None:
        """Find where the pin lands, through whatever variables, by evaluating the arguments with a mark for it."""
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


def _domain_in(host_certificate: Any) -> str:
    if not (isinstance(host_certificate, dict) and host_certificate.get("domain")):
        raise GatehouseError("host_ca needs the domain of the host certificates. Give domain, or node_enroll_domain.")
    return str(host_certificate["domain"])
