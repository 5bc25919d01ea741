# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: pinned_ssh_args
short_description: ssh arguments that accept only the host keys that node_enroll pinned
version_added: 0.1.0
author: The gatehouse.core maintainers
description:
  - Enforces, in later runs and without AWS, the pins that the role P(gatehouse.core.node_enroll#role) made.
  - Use it at the start of C(ansible_ssh_args). Anywhere else it would lose to C(host_key_checking = False),
    so that is an error. Under Mitogen it always would, so there host key checking must be on.
  - The connection to a host that is not enrolled fails, and the role can still enroll that host.
  - It takes no terms, and nothing from facts that a host returned.
options:
  instance_id:
    description:
      - The instance whose keys to accept.
      - Defaults to the host's variable C(node_enroll_instance_id) or C(instance_id), and then to the instance as
        which a host of this inventory name was last enrolled.
    type: str
  known_hosts:
    description:
      - The file with the pins.
      - Defaults to the variable C(node_enroll_known_hosts), and then to C(~/.ansible/gatehouse_known_hosts).
    type: str
seealso:
  - plugin: gatehouse.core.node_enroll
    plugin_type: role
"""

EXAMPLES = r"""
# In group_vars/web.yml
ansible_ssh_args: "{{ lookup('gatehouse.core.pinned_ssh_args') }}"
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

from ..plugin_utils._ansible.facts import read_variable
from ..plugin_utils._ansible.lookup import Lookup
from ..plugin_utils._enroll.controller import configured, connecting_to, login_user
from ..plugin_utils._enroll.known_hosts import KnownHosts
from ..plugin_utils._enroll.pinning import Pin, check_mitogen
from ..plugin_utils._errors import GatehouseError

ARGUMENTS = ("ansible_ssh_args", "ansible_ssh_common_args", "ansible_ssh_extra_args")
MARK = "<the pin>"
CHECKING = ("ansible_ssh_host_key_checking", "ansible_host_key_checking")
# ssh names this in its complaint that it knows no key.
NOT_ENROLLED = "a-host-that-node_enroll-has-not-enrolled"


class LookupModule(Lookup):
    _locating = False

    def find(self, terms: list[Any], variables: dict[str, Any], options_given: dict[str, Any]) -> list[str]:
        if terms:
            raise GatehouseError("pinned_ssh_args takes no terms. It is for the current host, or for instance_id=ID.")
        if LookupModule._locating:
            return [MARK]
        self._insist_on_leading(variables)
        host = connecting_to(self._templar, variables)

        def variable(name: str) -> Any:
            return read_variable(self._templar, {**variables, "inventory_hostname": host}, name)

        def checks_host_keys() -> bool:
            settings = [*map(variable, CHECKING), configured("host_key_checking")]
            return bool(boolean(next(setting for setting in settings if setting is not None), strict=False))

        check_mitogen(checks_host_keys)
        known_hosts = KnownHosts(options_given.get("known_hosts") or variable("node_enroll_known_hosts"))
        given = options_given.get("instance_id") or variable("node_enroll_instance_id") or variable("instance_id")
        instance_id = str(given or known_hosts.instance_of(host) or NOT_ENROLLED).strip()
        pin = Pin(known_hosts, instance_id).ssh_args(login_user(self._templar, variables))
        return [f"{pin} {configured('ssh_args') or ''}"]

    def _insist_on_leading(self, variables: dict[str, Any]) -> None:
        """Find where the pin lands, through whatever variables, by evaluating the arguments with a mark for it."""
        for name in ARGUMENTS:
            LookupModule._locating = True
            try:
                text = str(self._templar.template(variables.get(name)))  # type: ignore[union-attr]
            except AnsibleError:
                continue  # Ansible reports it when it needs that variable.
            finally:
                LookupModule._locating = False
            if MARK in text and not (name == "ansible_ssh_args" and text.lstrip().startswith(MARK)):
                raise GatehouseError(
                    f"Other settings can override this pin in {name}. Move it to the start of ansible_ssh_args."
                )
