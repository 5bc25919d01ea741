# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Reads the settings of the running task's own connection, which already holds the values that Ansible will use."""

from __future__ import annotations

from typing import Any

from ansible import constants as C
from ansible.plugins.action import ActionBase

from ..._ansible.internals.versions import is_omit, native
from ..setting import Setting
from .hosts import Hosts
from .plugins import Option
from .settings import HostSettings


class TaskSettings(HostSettings):
    """Takes each value from the task's plugins. If sources are wanted, it also resolves the value, to learn those."""

    def __init__(self, hosts: Hosts, action: ActionBase, task_vars: dict[str, Any]) -> None:
        task = action._task
        keywords = dict(hosts.keywords)
        # The executor has added ansible_user and others to the variables. `before` is what they were without those.
        if task.delegate_to:
            name, variables = task.delegate_to, task_vars["ansible_delegated_vars"][task.delegate_to]
            found = hosts.manager.get_delegated_vars_and_hostname(action._templar, task, task_vars)[0]
            (before,) = found["ansible_delegated_vars"].values()
            if C.config.get_config_value("DEFAULT_REMOTE_PORT") is not None:
                keywords.pop("port", None)  # Delegation turns the configured port into a variable.
        else:
            name, variables = task_vars["inventory_hostname"], task_vars
            before = hosts.target(name).variables
        super().__init__(hosts, str(name), variables, keywords)
        added = C.COMMON_CONNECTION_VARS - before.keys()
        if task.delegate_to and before.get("ansible_user") != variables.get("ansible_user"):
            added |= {"ansible_user"}  # Delegation also replaces one that is empty.
        self.declared = variables.keys() - added
        self._task = task
        self._play_context = action._play_context
        self._plugins: dict[str, Any] = {"connection": action._connection, "become": action._connection.become}

    def _keyword(self, name: str, *, evaluate: bool = True) -> Setting:
        # Under delegation, keywords and even the delegate's ansible_timeout are templated for the original host.
        # The user is not: it becomes a variable of the delegate.
        if name == "timeout":
            return super()._keyword(name).with_value(native(self._play_context.timeout))
        if name not in self.keywords or name == "remote_user":
            return super()._keyword(name, evaluate=evaluate)
        return self._written(name).with_value(native(getattr(self._task, name)))

    def _resolve(self, option: Option, *, evaluate: bool) -> Setting:
        plugin = self._plugins.get(option.plugin[0] or "")
        if plugin is None or option.name not in plugin.option_definitions or is_omit(plugin.get_option(option.name)):
            return super()._resolve(option, evaluate=evaluate)
        value = native(plugin.get_option(option.name))
        if value == "inventory_hostname":
            value = None
        if not self.hosts.traced:
            return Setting(value, ("unknown",))
        found = super()._resolve(option, evaluate=evaluate)
        return found.with_value(value) if found.value == value or not evaluate else Setting(value, ("unknown",))
