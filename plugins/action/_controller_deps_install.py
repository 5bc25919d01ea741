# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

import fcntl
import os
from typing import Any

from ansible.errors import AnsibleFileNotFound

from ..plugin_utils._ansible.action import ControllerAction
from ..plugin_utils._ansible.broker import run_directory
from ..plugin_utils._imports.install import install
from ..plugin_utils._imports.installer import SETTING, Installer
from ..plugin_utils._util.errors import GatehouseError


class ActionModule(ControllerAction):
    """Installs packages into the controller's Python, for the role `controller_deps`."""

    _requires_connection = False

    @classmethod
    def is_setting(cls, argument: str) -> bool:
        """Treat every argument as a setting: a host's fact must not choose the code that the controller installs."""
        return True

    def perform(self, args: dict[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
        names = [name for layer in self._task.environment or [] for name in layer if SETTING.fullmatch(name)]
        installer = Installer(self.environment(task_vars, names))
        file = self._find(args["requirements"]) if args["requirements"] else None
        # The free strategy ignores run_once. There, the first host installs and the others wait for it.
        with open(os.path.join(run_directory(), "gatehouse-install.lock"), "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            installed = install(
                installer,
                args["packages"],
                file,
                break_system_packages=args["break_system_packages"],
                dry_run=self._task.check_mode,
            )
        return {"changed": bool(installed), "installed": installed}

    def _find(self, name: str) -> str:
        """Return the path of a requirements file, which is looked for like the source of `copy`."""
        try:
            return str(self._loader.path_dwim_relative_stack(self._task.get_search_path(), "files", name))
        except AnsibleFileNotFound:
            raise GatehouseError(
                f"controller_deps_requirements names {name}, which is not on the controller. "
                "Give an absolute path, or one relative to the playbook or to its files directory."
            ) from None
