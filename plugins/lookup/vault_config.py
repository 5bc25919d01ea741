# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: vault_config
short_description: Export Vault's configuration as a document for the task vault_config
version_added: 0.3.0
description:
  - Returns Vault's mounts, auth methods, policies, other configuration paths, entities and groups. Applying that
    document to the same Vault changes nothing.
  - It finds the paths from Vault's own description of each mount. It reads nothing that issues a credential.
  - It leaves out defaults, read-only fields and secrets. It also leaves out what Vault creates by itself, such as the
    policy C(default), and the keys of certificate authorities.
  - It warns of each path that the token may not read, and returns the rest.
  - The document has no C(prune). You decide which folders it owns.
notes:
  - Load a saved document with the lookup C(file) and the filter C(from_yaml). As a file of variables it would not
    work, because Ansible would hide its C(groups) behind the inventory's, and evaluate the templates in its policies.
seealso:
  - module: gatehouse.core.vault_config
extends_documentation_fragment:
  - gatehouse.core._vault
  - gatehouse.core._vault.sources
"""

EXAMPLES = r"""
- name: Save Vault's configuration
  ansible.builtin.copy:
    content: "{{ lookup('gatehouse.core.vault_config') | to_nice_yaml(sort_keys=false) }}"
    dest: vault-config.yml
    mode: "0644"
"""

RETURN = r"""
_raw:
  description: One document, with the lists C(mounts), C(auth), C(policies), C(resources), C(entities) and C(groups).
  type: list
  elements: dict
"""

from ..plugin_utils._vault.worker.lookup import VaultLookup


class LookupModule(VaultLookup):
    """Returns Vault's configuration as a document for the task vault_config."""

    operation = "config_export"
    entry = "value"
