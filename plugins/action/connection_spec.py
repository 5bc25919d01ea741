# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

from typing import Any

from ansible.utils.display import Display

from ..modules import connection_spec
from ..plugin_utils._ansible.action import ControllerAction
from ..plugin_utils._ansible.connection import TaskSettings
from ..plugin_utils._ansible.connection_hosts import Hosts
from ..plugin_utils._connection import report, spec, ssh
from ..plugin_utils._connection.hops import chain
from ..plugin_utils._errors import GatehouseError


class ActionModule(ControllerAction):
    module = connection_spec

    def perform(self, args: dict[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
        hosts = Hosts(self._templar, task_vars, surveying=args["explain"])
        host = TaskSettings(hosts, self, task_vars) if args["host"] is None else hosts.target(args["host"])
        if args["explain"]:
            host.survey()

        fields = spec.describe(host, reveal_secrets=args["reveal_secrets"])
        hops, effective = [], None
        with hosts.noting_faults():
            hops = [spec.describe(hop, reveal_secrets=args["reveal_secrets"]) for hop in chain(hosts, host)]
            if args["effective"] and not hosts.faults and (keywords := ssh.keywords_of(host)):
                effective = ssh.effective(keywords)

        if args["explain"] and not self._task.no_log:
            Display().display(report.render(fields, hops, effective))
        if hosts.faults:
            raise GatehouseError("\n".join(hosts.faults))
        result = {"spec": spec.values(fields), "sources": spec.sources(fields), "hops": list(map(spec.values, hops))}
        return result | {"effective": effective} if args["effective"] else result
