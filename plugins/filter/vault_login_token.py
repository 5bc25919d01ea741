# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: vault_login_token
short_description: Take the token out of a Vault login
version_added: 0.1.0
author: The gatehouse.core maintainers (!UNKNOWN)
description:
  - Returns the token from the result of a C(vault_login) or C(vault_token_create) lookup or task.
options:
  _input:
    description: The lookup's entry, or the task's registered result.
    type: dict
    required: true
  optional_field:
    description: The key to step into first, if it is there. A task's result holds the response under V(login).
    type: str
    default: login
positional: optional_field
"""

EXAMPLES = r"""
- name: Pass a token on
  ansible.builtin.set_fact:
    token: "{{ session | gatehouse.core.vault_login_token }}"
  no_log: true
"""

RETURN = r"""
_value:
  description: The token.
  type: str
"""

from collections.abc import Callable
from typing import Any

from ansible.errors import AnsibleError


def vault_login_token(response: Any, optional_field: str = "login") -> Any:
    try:
        return response.get(optional_field, response)["auth"]["client_token"]
    except (AttributeError, KeyError, TypeError):
        raise AnsibleError(
            "vault_login_token takes the result of vault_login or vault_token_create, and this has no "
            "auth.client_token. A wrapped token is in wrap_info.token, and a failed or skipped task has none."
        ) from None


class FilterModule:
    """Offers the filter to Ansible."""

    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"vault_login_token": vault_login_token}
