# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
name: _ssh_command
short_description: The ssh command for the Vault setting via
version_added: 0.2.0
author: The gatehouse.core maintainers (!UNKNOWN)
description:
  - This lookup is private to the collection, and may change in any release.
  - The Vault plugins use it to learn how to log in to the host that their setting C(via) names.
options:
  _terms:
    description: Inventory names.
    type: list
    elements: str
    required: true
"""

EXAMPLES = r"""
ansible_hashi_vault_via: bastion
"""

RETURN = r"""
_raw:
  description: For each host, its ssh program, options, address and password.
  type: list
  elements: dict
"""

from typing import Any

from ..plugin_utils._ansible.lookup import Lookup
from ..plugin_utils._connection.jump import other_hosts
from ..plugin_utils._vault_ssh.via import ssh_command


class LookupModule(Lookup):
    """Returns the ssh command for each named host."""

    def find(self, terms: list[Any], variables: dict[str, Any], options_given: dict[str, Any]) -> list[Any]:
        return [ssh_command(other_hosts(self._templar, variables), name) for name in terms]
