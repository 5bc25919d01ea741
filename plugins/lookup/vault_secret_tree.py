# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: vault_secret_tree
short_description: Read every Vault KV secret below a path
version_added: 0.2.0
description:
  - Each term is a folder's path, as for C(vault kv list).
  - O(max_secrets) limits the size of the tree.
  - The lookup returns every KV secret below the folder, at any depth. It reads them in parallel, on either KV version.
  - Deleted secrets are left out. A path with nothing below it gives an empty mapping.
  - If the token may not read a folder or a secret, the lookup fails. It never returns a part of the tree.
options:
  _terms:
    description: The folders' paths, as for C(vault kv list). Each begins with its mount, and may be the mount alone.
    type: list
    elements: str
    required: true
  max_secrets:
    description: Refuse a tree that lists more secrets than this, deleted ones included, before reading any.
    type: int
    default: 10000
seealso:
  - plugin: gatehouse.core.vault_secret
    plugin_type: lookup
extends_documentation_fragment:
  - gatehouse.core._vault
  - gatehouse.core._vault.sources
"""

EXAMPLES = r"""
- name: Read secret/shop/db, secret/shop/mail/smtp and all the others at once
  ansible.builtin.set_fact:
    shop: "{{ lookup('gatehouse.core.vault_secret_tree', 'secret/shop') }}"
  no_log: true

- name: Use one of them
  ansible.builtin.debug:
    msg: "{{ shop['mail/smtp'].host }}"
"""

RETURN = r"""
_raw:
  description: For each term, a mapping from each secret's path below it to that secret's keys and values.
  type: list
  elements: dict
"""

from ..plugin_utils._vault.worker.lookup import VaultLookup


class LookupModule(VaultLookup):
    """Returns every KV secret below each path."""

    operation = "secret_tree"
    entry = "value"
