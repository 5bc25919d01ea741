# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

import functools
from typing import Any

from ansible.utils.display import Display

from ..modules import connection_spec
from ..plugin_utils._ansible.action import ControllerAction
from ..plugin_utils._connection import report, spec, ssh
from ..plugin_utils._connection.hops import chain
from ..plugin_utils._connection.jump import proxy_commands
from ..plugin_utils._connection.resolve.hosts import Hosts
from ..plugin_utils._connection.resolve.settings import HostSettings
from ..plugin_utils._connection.resolve.task import TaskSettings
from ..plugin_utils._errors import GatehouseError


class ActionModule(ControllerAction):
    module = connection_spec

    def perform(self, args: dict[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
        if args["explain"]:
            self._explain(args, task_vars)
        hosts = Hosts(self._templar, task_vars)
        host = self._host(hosts, args, task_vars)
        describe = functools.partial(spec.describe, reveal_secrets=args["reveal_secrets"])
        fields = describe(host)
        result = {
            "spec": spec.values(fields),
            "sources": spec.sources(fields),
            "hops": [spec.values(describe(hop)) for hop in chain(hosts, host)],
        }
        if args["effective"]:
            return {**result, "effective": ssh.effective(host, reveal_secrets=args["reveal_secrets"])}
        return result

    def _explain(self, args: dict[str, Any], task_vars: dict[str, Any]) -> None:
        """Print as much as can be resolved, with passwords masked, and then fail if something cannot."""
        hosts = Hosts(self._templar, task_vars, surveying=True)
        host = self._host(hosts, args, task_vars)
        host.survey()
        fields, hops, effective = spec.describe(host), None, None
        commands: list[str] = []
        with hosts.noting_faults():
            hops = [spec.describe(hop) for hop in chain(hosts, host)]
            commands = [] if hosts.faults else proxy_commands(hosts, host)
            if args["effective"] and not hosts.faults:
                effective = ssh.effective(host)
        if not self._task.no_log:
            Display().display(report.render(fields, hops, effective, commands, hosts.faults))
        if hosts.faults:
            first, *others = hosts.faults
            raise GatehouseError(f"{first} ({len(others)} more above.)" if others else first)

    def _host(self, hosts: Hosts, args: dict[str, Any], task_vars: dict[str, Any]) -> HostSettings:
        return TaskSettings(hosts, self, task_vars) if args["host"] is None else hosts.target(args["host"])
