# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

from ..plugin_utils._vault.worker.action import VaultAction


class ActionModule(VaultAction):
    """Has the broker perform the operation that has this task's name."""
