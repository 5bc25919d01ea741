# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: node_records
short_description: Read the records of enrolled and withdrawn nodes
version_added: 0.3.0
description:
  - The terms are the IDs of nodes. Without terms, the lookup returns every record, sorted by ID.
  - O(registry) is the folder in Vault where the role C(gatehouse.core.node_enroll) keeps the records.
  - A record shows what the role delivered to a node, and never a secret's value. It does not show what other tasks
    delivered.
  - Use C(query), which returns a list even for one record.
options:
  _terms:
    description: The IDs. One that has no record is an error.
    type: list
    elements: str
  registry:
    description: The registry's folder in KV version 2. Defaults to the variable C(node_enroll_registry).
    type: str
seealso:
  - module: gatehouse.core.node_withdraw
extends_documentation_fragment:
  - gatehouse.core._vault
  - gatehouse.core._vault.sources
"""

EXAMPLES = r"""
- name: Show which secrets web1 was given
  ansible.builtin.debug:
    msg: "{{ lookup('gatehouse.core.node_records', 'web1', registry='secret/nodes').secrets }}"

- name: List the withdrawn nodes
  ansible.builtin.debug:
    msg: "{{ query('gatehouse.core.node_records') | selectattr('state', 'eq', 'withdrawn') | map(attribute='id') }}"
"""

RETURN = r"""
_raw:
  description: The records. The manual's page on the registry describes all their fields.
  type: list
  elements: dict
  contains:
    id:
      description: The node's ID.
      type: str
    host:
      description: The inventory name under which it last enrolled.
      type: str
    attestor:
      description: What vouched for it.
      type: str
    state:
      description: V(enrolled) or V(withdrawn).
      type: str
    host_keys:
      description: Its public ssh host keys.
      type: list
      elements: str
    certificates:
      description: Its certificates, each with C(serial_number) and C(expiration).
      type: list
      elements: dict
    secrets:
      description: The secrets that it was given, each with C(path), C(field) and C(version).
      type: list
      elements: dict
"""

from typing import Any

from ansible.utils.display import Display

from ..plugin_utils._ansible.fact_guard.guard import Facts
from ..plugin_utils._ansible.internals.versions import native
from ..plugin_utils._registry.location import registry_folder
from ..plugin_utils._registry.record import to_json
from ..plugin_utils._registry.store import Registry
from ..plugin_utils._util.errors import GatehouseError
from ..plugin_utils._vault.worker.lookup import VaultLookup
from ..plugin_utils._vault.worker.request import asking


class LookupModule(VaultLookup):
    """Returns records from the node registry."""

    operation = "registry_read"

    def find(self, terms: list[Any], variables: dict[str, Any], options_given: dict[str, Any]) -> list[Any]:
        if not all(isinstance(term, (str, int)) for term in terms):
            raise GatehouseError("Each term of node_records is one ID. To pass a list, write *ids.")
        if given := native(options_given.get("registry")):
            Facts(variables).check_keyword(self._load_name, ("registry",), given)
        vault = asking(self.resolve(variables, options_given), check_mode=self.in_check_mode())
        registry = Registry(vault, registry_folder(given, self._templar, variables))

        if terms:
            return [to_json(record) for record in registry.read_many([str(term) for term in terms])]
        records, deleted = registry.read_all()
        for node_id in deleted:
            Display().warning(registry.deleted_message(node_id))
        return [to_json(record) for record in records]
