# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

from typing import Any

from ..plugin_utils._ansible.internals.versions import TAGS_VALUES
from ..plugin_utils._vault.worker.action import VaultAction
from ..plugin_utils._vault.worker.data import with_text_keys

LISTS = ("mounts", "auth", "policies", "resources", "entities", "groups")


class ActionModule(VaultAction):
    """Sends a document to the broker, which plans and applies it."""

    def perform(self, args: dict[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
        """Refuse keys that JSON would change, as the other tasks do for their `data`, and send the document."""
        if TAGS_VALUES:
            # Ansible pickles the task's arguments along with its result. Plain values cost a fraction of tagged ones.
            self._task.args.update({name: args[name] for name in LISTS if name in self._task.args})
        return super().perform(args | {name: with_text_keys(args[name]) for name in LISTS}, task_vars)
