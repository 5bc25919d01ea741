# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Opens the registry with a host's own Vault settings, for the role and for pinned_ssh_args."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .._ansible.options import Options, load_lookup
from .._registry.store import Registry
from .._vault.worker.request import asking, resolve


def open_registry(folder: str, options_of: Callable[[str], Options], *, check_mode: bool = False) -> Registry:
    """Return the registry in a folder. `options_of` returns a lookup's options as the host has them."""
    # The settings come from the same variables, environment and ansible.cfg as those of this lookup.
    lookup = load_lookup("vault_read", templar=None)._load_name

    def ask_vault(operation: str, options: dict[str, Any]) -> dict[str, Any]:
        # The settings are evaluated for each request, because a template may make a credential that works only once.
        return asking(resolve(options_of(lookup)), check_mode=check_mode)(operation, options)

    return Registry(ask_vault, folder, check_mode=check_mode)
