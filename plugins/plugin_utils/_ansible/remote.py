# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Runs our modules on a host that is not trusted yet, or with data that must not be seen."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Iterator, Mapping
from typing import Any

from ansible.errors import AnsibleConnectionFailure
from ansible.plugins.action import ActionBase

from .._util.errors import GatehouseError
from .internals.task import can_pipeline, module_warnings_diverted
from .internals.versions import highest_verbosity

# From this verbosity on, a connection prints whatever a module returns.
VERBOSITY_THAT_SHOWS_RESULTS = 3
RETRIES_AFTER_BROKEN_PIPE = 4


class Remote:
    """Runs modules over an action's connection, and changes that connection's options for a while."""

    def __init__(self, action: ActionBase, task_vars: dict[str, Any]) -> None:
        self._action: Any = action
        self._connection: Any = action._connection
        self._task_vars = task_vars
        self.check_mode = bool(action._task.check_mode)
        self.transport = str(self._connection.transport)
        self._is_mitogen = hasattr(self._connection, "get_chain")

    def option(self, name: str) -> Any:
        """Return one of the connection's options."""
        return self._connection.get_option(name)

    @contextlib.contextmanager
    def options(self, **values: Any) -> Iterator[None]:
        """Override the connection's options, skipping any that it lacks. Unlike a variable, this outranks `-e`."""
        before = {name: self.option(name) for name in values if name in self._connection.option_definitions}
        try:
            for name in before:
                self._connection.set_option(name, values[name])
            yield
        finally:
            for name, value in before.items():
                self._connection.set_option(name, value)

    def unprivileged(self) -> contextlib.AbstractContextManager[None]:
        """Return a context in which `become` is off."""
        return _replaced(self._connection, "become", None)

    @contextlib.contextmanager
    def without_password(self) -> Iterator[None]:
        """Withhold the login password from the host."""
        with self.options(password=None), _replaced(self._connection._play_context, "password", None):
            yield

    @contextlib.contextmanager
    def apart(self) -> Iterator[None]:
        """Isolate what runs here from the rest of the task.

        Afterwards the interpreter that the host named is forgotten, and the connection is closed, which ends
        Mitogen's login.
        """
        variables = {**self._task_vars, "ansible_facts": dict(self._task_vars.get("ansible_facts", {}))}
        with _replaced(self, "_task_vars", variables), contextlib.closing(self._connection):
            yield

    def reach(self) -> None:
        """Raise AnsibleConnectionFailure unless the host runs a command. The error is shown even under no_log."""
        with _replaced(self._connection._play_context, "no_log", False):
            self._action._low_level_execute_command("exit 0", sudoable=False)

    def run(
        self, module: str, arguments: Mapping[str, Any], *, secret: bool = False, pipelining: bool = True
    ) -> dict[str, Any]:
        """Run one of our modules and return its result, which no log shows.

        If `secret`, the arguments are written to no file on their way. The task's `environment:` is never sent,
        because it often holds the controller's credentials.
        """
        # The host writes to Mitogen's log too, so it cannot be silenced from here.
        if self._is_mitogen and logging.getLogger("mitogen").isEnabledFor(logging.DEBUG):
            raise GatehouseError(
                "Mitogen's debug log would show all that this task exchanges with the host. "
                "Use at most -vv, or with a recent Mitogen unset MITOGEN_LOG_LEVEL."
            )
        with self.options(pipelining=pipelining), _replaced(self._action._task, "environment", []):
            # Mitogen sends every module's arguments in memory, whether or not pipelining is on.
            if secret and not (self._is_mitogen or can_pipeline(self._action)):
                raise GatehouseError(
                    "Secrets are delivered only by pipelining, which keeps them out of temporary files, and this "
                    "connection cannot pipeline. Unset ANSIBLE_KEEP_REMOTE_FILES, remove -t from the ssh arguments, "
                    "or use a become method such as sudo."
                )
            # A command that ends before it has read the module, as for an expired password, has run nothing. If that
            # breaks ssh's pipe, Ansible drops the command's output. It rarely does, so another try gets the output.
            for _attempt in range(RETRIES_AFTER_BROKEN_PIPE):
                try:
                    return self._execute(module, arguments)
                except AnsibleConnectionFailure as error:
                    if not isinstance(error.__context__, BrokenPipeError):
                        raise
            return self._execute(module, arguments)

    def _execute(self, module: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Run a module once, and remove its temporary folder from the host."""
        with self._unlogged(), module_warnings_diverted():
            try:
                result = self._action._execute_module(
                    module_name=f"gatehouse.core.{module}", module_args=dict(arguments), task_vars=self._task_vars
                )
            except (AttributeError, RecursionError, TypeError):
                # Ansible does not check the shape of a module's result before it uses it.
                return {"failed": True, "msg": "Its answer is not a module's result."}
            finally:
                self._action._remove_tmp_path(self._connection._shell.tmpdir)
        return dict(result)

    @contextlib.contextmanager
    def _unlogged(self) -> Iterator[None]:
        """Keep a module's result out of the log, but still report why a connection failed."""
        context = self._connection._play_context
        hiding = not context.no_log and highest_verbosity() >= VERBOSITY_THAT_SHOWS_RESULTS
        try:
            with _replaced(context, "no_log", context.no_log or hiding):
                yield
        except AnsibleConnectionFailure as error:
            # Ansible drops ssh's message under no_log, and also if ssh closed its input but had not yet ended.
            # Connecting once more brings the message back.
            if hiding or isinstance(error.__context__, BrokenPipeError):
                self.reach()
            raise


@contextlib.contextmanager
def _replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    """Give an attribute another value for the length of a `with` block."""
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)
