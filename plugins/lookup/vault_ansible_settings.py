# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: vault_ansible_settings
short_description: Return the Vault settings that are in force
version_added: 0.1.0
author: The gatehouse.core maintainers (!UNKNOWN)
description:
  - Each term is a pattern that selects options by name. Without terms, all are selected.
  - O(plugin) is the lookup whose options are returned.
  - O(include_default) adds the options that have their default value.
  - O(include_none) adds those that are null.
  - O(include_private) adds those whose names begin with an underscore.
  - The lookup returns the options that a Vault lookup would get from variables, the environment and ansible.cfg.
  - The result includes credentials. It does not include the C(VAULT_*) fallbacks or the content of the token file.
options:
  _terms:
    description:
      - Case-sensitive patterns of option names, applied in order. One that begins with C(!) removes earlier matches.
      - With none, every option.
    type: list
    elements: str
  plugin:
    description: The lookup whose options to return. A name without a dot is one of this collection.
    type: str
    default: gatehouse.core.vault_login
  include_private:
    description: Include options whose names begin with an underscore.
    type: bool
    default: false
  include_none:
    description: Include options that are null. Null is their default, so also set O(include_default).
    type: bool
    default: false
  include_default:
    description: Include options that have their default.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Show where Vault is, and how we log in
  ansible.builtin.debug:
    msg: "{{ lookup('gatehouse.core.vault_ansible_settings', 'url', 'auth_method', include_default=true) }}"
"""

RETURN = r"""
_raw:
  description: One mapping of option to value.
  type: list
  elements: dict
"""

import fnmatch
from typing import Any

from ..plugin_utils._ansible.internals.versions import mask
from ..plugin_utils._ansible.lookup import Lookup
from ..plugin_utils._ansible.options import Options, load_lookup
from ..plugin_utils._util.errors import GatehouseError
from ..plugin_utils._vault.names import CREDENTIALS


class LookupModule(Lookup):
    """Returns the Vault settings whose names match the terms."""

    def find(self, terms: list[Any], variables: dict[str, Any], options_given: dict[str, Any]) -> list[Any]:
        """Return one entry: the values of the plugin's options whose names the terms select."""
        if not all(isinstance(term, str) for term in terms):
            raise GatehouseError("Each term of vault_ansible_settings is one pattern. To pass a list, write *patterns.")
        own = Options(self._load_name, self._templar, variables, options_given).values(self.option_definitions)
        options = Options(load_lookup(own["plugin"], self._templar)._load_name, self._templar, variables, {})

        names: set[str] = set()
        for term in terms or ["*"]:
            matches = {name for name in options.definitions if fnmatch.fnmatchcase(name, term.removeprefix("!"))}
            names = names - matches if term.startswith("!") else names | matches
        wanted = sorted(name for name in names if own["include_private"] or not name.startswith("_"))

        if own["include_default"]:
            settings = options.values(wanted)
        else:
            settings = {name: value for name in wanted if (value := options.explicit(name)) is not None}
        mask(settings.get(name) for name in CREDENTIALS)
        return [{name: value for name, value in settings.items() if value is not None or own["include_none"]}]
