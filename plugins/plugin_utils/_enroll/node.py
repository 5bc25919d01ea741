# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Runs our modules on a host that is not to be believed, or with data that must not be seen."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ansible import constants as C
from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.plugins.action import ActionBase
from ansible.plugins.loader import lookup_loader

from .._ansible.core import highest_verbosity, module_warnings_diverted, native
from .._ansible.facts import read_variable
from .._connection.resolve.task import OwnConnection, own_connection
from .._errors import GatehouseError

# From this verbosity on, a connection prints whatever a module returns.
ECHOING = 3


class Node:
    """The host at the far end of an action's connection. `variables` are its own, also under delegation."""

    def __init__(self, action: ActionBase, task_vars: dict[str, Any]) -> None:
        self._action: Any = action
        self._connection: Any = action._connection
        self._task_vars = task_vars
        self.check_mode = bool(action._task.check_mode)
        self.delegate = action._task.delegate_to
        self.name = str(self.delegate or task_vars["inventory_hostname"])
        self.variables = task_vars
        if self.delegate:
            self.variables = {**task_vars["ansible_delegated_vars"][self.delegate], "inventory_hostname": self.name}

    def variable(self, name: str) -> Any:
        """Return one of the host's variables, which is not and does not read a fact that it returned."""
        return read_variable(self._action._templar, self.variables, name)

    def task_variable(self, name: str) -> Any:
        """Like `variable`, but of the task's own host, also under delegation."""
        return read_variable(self._action._templar, self._task_vars, name)

    def connection(self) -> OwnConnection:
        return own_connection(self._action, self._task_vars)

    def lookup(self, plugin: str, term: str, **options: Any) -> Any:
        """Ask one of our lookups directly, so that its answer is in no task's arguments or result."""
        found = lookup_loader.get(
            f"gatehouse.core.{plugin}", loader=self._action._loader, templar=self._action._templar
        )
        try:
            return native(found.run([term], variables=self.variables, **options)[0])
        except AnsibleError as error:
            raise GatehouseError(error.message) from None

    def facts_were_gathered(self) -> bool:
        """Tell whether this run has gathered the host's facts. A lasting fact cache may have them from another."""
        if not self.variables.get("ansible_facts", {}).keys() & {"_ansible_facts_gathered", "module_setup"}:
            return False
        if C.config.get_config_value("CACHE_PLUGIN").rpartition(".")[2] == "memory":
            return True
        asked = self._action._task.get_play().gather_facts
        return bool(C.config.get_config_value("DEFAULT_GATHERING") != "explicit" if asked is None else asked)

    def task_environment(self, names: Iterable[str]) -> dict[str, str]:
        return dict(self._action.environment(self._task_vars, names))

    def option(self, name: str) -> Any:
        return self._connection.get_option(name)

    @contextlib.contextmanager
    def options(self, **values: Any) -> Iterator[None]:
        """Override those of the connection's options that it has. Unlike a variable, this cannot lose to `-e`."""
        before = {name: self.option(name) for name in values if name in self._connection.option_definitions}
        try:
            for name in before:
                self._connection.set_option(name, values[name])
            yield
        finally:
            for name, value in before.items():
                self._connection.set_option(name, value)

    def unprivileged(self) -> contextlib.AbstractContextManager[None]:
        return _replaced(self._connection, "become", None)

    @contextlib.contextmanager
    def without_password(self) -> Iterator[None]:
        with self.options(password=None), _replaced(self._connection._play_context, "password", None):
            yield

    def reach(self) -> None:
        """Raise AnsibleConnectionFailure unless the host runs a command."""
        self._action._low_level_execute_command("exit 0", sudoable=False)

    def run(self, module: str, arguments: Mapping[str, Any], *, secret: bool = False) -> dict[str, Any]:
        """Return a module's result, which no log shows. `secret` arguments reach no file on their way.

        The task's environment stays behind: it often holds the controller's credentials.
        """
        with self.options(pipelining=True), _replaced(self._action._task, "environment", []):
            if secret and not self._pipelines():
                raise GatehouseError(
                    "Secrets are delivered only by pipelining, which keeps them out of temporary files, and this "
                    "connection cannot pipeline. Unset ANSIBLE_KEEP_REMOTE_FILES, remove -t from the ssh arguments, "
                    "or use a become method such as sudo."
                )
            with self._unlogged(), module_warnings_diverted():
                try:
                    result = self._action._execute_module(
                        module_name=f"gatehouse.core.{module}", module_args=dict(arguments), task_vars=self._task_vars
                    )
                except (AttributeError, RecursionError, TypeError):
                    # Ansible takes the shape of a module's result on trust.
                    return {"failed": True, "msg": "Its answer is not a module's result."}
                finally:
                    self._action._remove_tmp_path(self._connection._shell.tmpdir)
        return dict(result)

    def _pipelines(self) -> bool:
        # Mitogen sends every module's arguments in memory, and must not be asked.
        return hasattr(self._connection, "get_chain") or bool(self._action._is_pipelining_enabled("new"))

    @contextlib.contextmanager
    def _unlogged(self) -> Iterator[None]:
        """Keep a module's answer out of the log, but not the cause of a failed connection."""
        context = self._connection._play_context
        hiding = not context.no_log and highest_verbosity() >= ECHOING
        try:
            with _replaced(context, "no_log", context.no_log or hiding):
                yield
        except AnsibleConnectionFailure as error:
            # Ansible drops what ssh said under no_log, and also if ssh refused the module but had not yet ended.
            if hiding or isinstance(error.__cause__, BrokenPipeError):
                self.reach()
            raise


@contextlib.contextmanager
def _replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)
