# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: vault_secret_tree
short_description: Read every Vault KV secret below a path
version_added: 0.2.0
description:
  - Returns the secrets below a path, at any depth, on a mount of either KV version. They are read side by side.
  - Deleted secrets are left out, and a path with nothing below it gives an empty mapping.
  - A folder or a secret that the token may not read is an error, never a shorter answer.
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
    operation = "secret_tree"
    entry = "value"
