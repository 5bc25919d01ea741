# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

import functools
from typing import Any

from ..plugin_utils._ansible.action import ControllerAction
from ..plugin_utils._connection import spec, ssh
from ..plugin_utils._connection.explain import explain
from ..plugin_utils._connection.resolve.chain import chain
from ..plugin_utils._connection.resolve.hosts import Hosts
from ..plugin_utils._connection.resolve.running import TaskSettings


class ActionModule(ControllerAction):
    """Reports the settings with which Ansible reaches a host, and where each comes from."""

    def perform(self, args: dict[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
        hosts = Hosts(self._templar, task_vars, traced=True, surveying=args["explain"])
        host = TaskSettings(hosts, self, task_vars) if args["host"] is None else hosts.target(args["host"])
        if args["explain"]:
            explain(hosts, host, asking_ssh=args["effective"])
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
