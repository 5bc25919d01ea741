# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: vault_kv1_get
short_description: Read a secret from Vault's KV version 1 engine
version_added: 0.1.0
description:
  - Each term is a secret's path below the mount.
  - O(engine_mount_point) is the mount.
  - The lookup returns the secret from a KV version 1 mount, with its metadata.
  - P(gatehouse.core.vault_secret#lookup) is simpler, and works on both KV versions.
options:
  _terms:
    description: The secrets' paths below the mount.
    type: list
    elements: str
    required: true
extends_documentation_fragment:
  - gatehouse.core._vault
  - gatehouse.core._vault.sources
  - gatehouse.core._vault.kv1
  - gatehouse.core._vault.kv_sources
"""

EXAMPLES = r"""
- name: Use a password
  ansible.builtin.set_fact:
    db_password: "{{ lookup('gatehouse.core.vault_kv1_get', 'app').secret.password }}"
  no_log: true
"""

RETURN = r"""
_raw:
  description: One entry for each path.
  type: list
  elements: dict
  contains:
    secret:
      description: The secret's keys and values.
      type: dict
    data:
      description: The same as C(secret).
      type: dict
    metadata:
      description: Vault's response without its C(data).
      type: dict
    raw:
      description: Vault's whole response.
      type: dict
"""

from ..plugin_utils._vault.worker.lookup import VaultLookup


class LookupModule(VaultLookup):
    """Returns the KV version 1 secret at each path."""

    operation = "vault_kv1_get"
