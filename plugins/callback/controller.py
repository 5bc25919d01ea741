# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
name: controller
type: aggregate
short_description: Let every collection's plugins find Python packages installed mid-play
version_added: 0.1.0
author: The gatehouse.core maintainers (!UNKNOWN)
description:
  - This callback lets the plugins of any collection import a package that an earlier task has installed. It updates
    Ansible's import path before and after each task. This collection's own plugins do not need it for that.
  - It makes this collection's lookups faster. Each is loaded once, and not again for each task on each host.
  - It makes Ansible wait at exit until the broker, the collection's helper process, has revoked its Vault tokens. In a
    container, the broker would otherwise be killed first.
  - It warns of tokens that could not be revoked. It prints nothing else, and never fails a run.
requirements:
  - C(callbacks_enabled = gatehouse.core.controller) in the C([defaults]) section of C(ansible.cfg)
notes:
  - If Ansible's main process has already imported a package, an upgrade takes effect only in the next run.
  - A plugin that ran before the install may remember that its import failed. So install packages first.
seealso:
  - plugin: gatehouse.core.python_package
    plugin_type: lookup
"""

EXAMPLES = r"""
# In ansible.cfg:
#   [defaults]
#   callbacks_enabled = gatehouse.core.controller

- name: Use another collection's lookup in the play that installs its library
  hosts: localhost
  roles:
    - gatehouse.core.controller_deps
  tasks:
    - name: Read a secret
      ansible.builtin.set_fact:
        app: "{{ lookup('community.hashi_vault.vault_kv2_get', 'app').secret }}"
      no_log: true
"""

import atexit
from collections.abc import Callable
from typing import Any

from ansible.plugins.callback import CallbackBase

from ..plugin_utils._ansible import broker
from ..plugin_utils._ansible.lookup import load_lookups_in_use
from ..plugin_utils._imports.refresh import refresh


class CallbackModule(CallbackBase):
    """Refreshes the import path around each task, preloads our lookups, and stops the broker at exit."""

    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "gatehouse.core.controller"
    CALLBACK_NEEDS_ENABLED = True

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # No callback event follows Ctrl-C or a fatal error.
        atexit.register(self._quietly, broker.stop)

    def v2_playbook_on_task_start(self, task: Any, is_conditional: bool) -> None:
        self._quietly(refresh)

    def v2_playbook_on_handler_task_start(self, task: Any) -> None:
        self._quietly(refresh)

    def v2_runner_on_ok(self, result: Any) -> None:
        # Ansible imports the next task's action, and templates its name, before it announces that task.
        self._quietly(refresh)

    def v2_runner_on_start(self, host: Any, task: Any) -> None:
        self._quietly(load_lookups_in_use)

    def _quietly(self, job: Callable[[], None]) -> None:
        """Run a job, and only log its failure. A callback must never fail a run."""
        try:
            job()
        except Exception as error:
            self._display.debug(f"{self.CALLBACK_NAME}: {job.__name__} failed: {error!r}")
