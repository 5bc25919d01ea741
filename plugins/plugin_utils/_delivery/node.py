# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The host that a task enrolls or delivers to: its trusted variables, its connection, and the modules run on it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

from ansible import constants as C
from ansible.plugins.action import ActionBase

from .._ansible.fact_guard.guard import read_variable
from .._ansible.internals.variables import has_gathered_facts
from .._ansible.options import Options
from .._ansible.remote import Remote
from .._connection.own import OwnConnection, own_connection
from .._connection.resolve.hosts import Hosts
from .._connection.resolve.running import TaskSettings
from .._connection.ssh import SshTarget
from .._util.refusal import printable

LONGEST_OUTPUT = 400
# A module's arguments and its result are JSON objects, and secrets and proofs travel in them as base64.
JSON_OBJECT = re.compile(r'\{\s*\\*"')
LONG_BASE64 = re.compile(r"[A-Za-z0-9+/=]{80,}")
# ssh prints these about its own work. They do not say why a module failed.
SSH_NOTICE = re.compile(r"Warning: Permanently added |(Shared c|C)onnection to \S+ closed|debug\d: |OpenSSH_\d")
REQUIRETTY_ADVICE = (
    "Secrets are delivered only by pipelining, which has no terminal. Exempt the login user in sudoers, with "
    "`Defaults:USER !requiretty`."
)


class Node(Remote):
    """Represents the host at the far end of a task's connection. Under `delegate_to`, that is the delegate.

    `name` and `variables` are that host's own.
    """

    def __init__(self, action: ActionBase, task_vars: dict[str, Any]) -> None:
        super().__init__(action, task_vars)
        self.delegate = action._task.delegate_to
        self.name = str(self.delegate or task_vars["inventory_hostname"])
        self.variables = task_vars
        if self.delegate:
            self.variables = {**task_vars["ansible_delegated_vars"][self.delegate], "inventory_hostname": self.name}

    def run(
        self, module: str, arguments: Mapping[str, Any], *, secret: bool = False, pipelining: bool = True
    ) -> dict[str, Any]:
        """Run one of our modules, and return its result. If the module crashed, `msg` has the node's own words.

        sudo with `requiretty` refuses a pipelined module. The module then runs again without pipelining, unless its
        arguments are `secret`: they would be written to a temporary file.
        """
        result = super().run(module, arguments, secret=secret, pipelining=pipelining)
        if not crashed(result):
            return result
        cause = crash_cause(result)
        if pipelining and "must have a tty" in cause:
            if not secret:
                return self.run(module, arguments, pipelining=False)
            cause = f"{cause}. {REQUIRETTY_ADVICE}"
        return {**result, "msg": cause}

    def variable(self, name: str) -> Any:
        """Return one of the host's variables. It is an error if that is, or refers to, a fact that a host returned."""
        return read_variable(self._action._templar, self.variables, name)

    def task_variable(self, name: str) -> Any:
        """Return a variable as `variable` does, but of the host that the task is for, not of its delegate."""
        return read_variable(self._action._templar, self._task_vars, name)

    def connection(self) -> OwnConnection:
        """Return how the task's connection reaches the host, with whatever options are overridden at the moment."""
        return own_connection(self._action, self._task_vars)

    def ssh_target(self) -> SshTarget:
        """Return the program, the arguments and the address with which the task's connection runs ssh."""
        hosts = Hosts(self._action._templar, self._task_vars)
        return SshTarget.of(TaskSettings(hosts, self._action, self._task_vars))

    def options_of(self, lookup: str) -> Options:
        """Return the options that a lookup would have if this host called it without keywords."""
        return Options(lookup, self._action._templar, self.variables, {})

    def facts_were_gathered(self) -> bool:
        """Tell whether this run has gathered the host's facts."""
        if not has_gathered_facts(self.variables):
            return False
        if C.config.get_config_value("CACHE_PLUGIN").rpartition(".")[2] == "memory":
            return True
        # A persistent fact cache may hold the facts of an earlier run, so go by what this play asks for.
        gather_facts = self._action._task.get_play().gather_facts
        if gather_facts is None:
            return bool(C.config.get_config_value("DEFAULT_GATHERING") != "explicit")
        return bool(gather_facts)

    def task_environment(self, names: Iterable[str]) -> dict[str, str]:
        """Return those of the named variables that the task's `environment` keyword sets."""
        return dict(self._action.environment(self._task_vars, names))


def crashed(result: Mapping[str, Any]) -> bool:
    """Tell whether a module ended without a result. Ansible then reports the command's output in its place."""
    return bool(result.get("failed")) and "module_stdout" in result


def crash_cause(result: Mapping[str, Any]) -> str:
    """Return the end of what the node printed in place of a module's result, without anything that may be secret.

    Errors are usually on stderr. With a terminal, or from a forced command, they are on stdout. The end of each is
    kept, so that a login banner on one does not crowd out the other.
    """
    outputs = [lines for name in ("module_stdout", "module_stderr") if (lines := _quotable_lines(result.get(name)))]
    if not outputs:
        return f"The module ended with exit status {printable(result.get('rc'))}, and gave no result."
    return " ".join(_end_of(" ".join(lines), LONGEST_OUTPUT // len(outputs)) for lines in outputs)


def _end_of(text: str, length: int) -> str:
    return printable(text if len(text) <= length else "..." + text[3 - length :], length)


def _quotable_lines(output: object) -> list[str]:
    """Return the lines of a module's output that an error may quote."""
    lines = []
    for line in str(output or "").splitlines():
        before_json = JSON_OBJECT.split(line, maxsplit=1)[0].strip()
        if before_json and not SSH_NOTICE.match(before_json):
            lines.append(LONG_BASE64.sub("...", before_json))
    return lines
