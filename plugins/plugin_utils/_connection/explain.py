# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Prints as much of a host's connection as can be resolved, with passwords masked, and fails if something cannot."""

from __future__ import annotations

from ansible.utils.display import Display

from .._errors import GatehouseError
from . import report, spec, ssh
from .jump import proxy_commands
from .resolve.chain import chain
from .resolve.hosts import Hosts
from .resolve.settings import HostSettings


def explain(hosts: Hosts, host: HostSettings, *, asking_ssh: bool) -> None:
    """`hosts` is a survey."""
    host.survey()
    fields, hops, effective, commands = spec.describe(host), None, None, []
    try:
        hops = [spec.describe(hop) for hop in chain(hosts, host)]
        commands = [] if hosts.faults else proxy_commands(hosts, host)
        effective = ssh.effective(host) if asking_ssh and not hosts.faults else None
    except GatehouseError as error:
        hosts.note_fault(str(error))
    if not (hosts.task and hosts.task.no_log):
        Display().display(report.render(fields, hops, effective, commands, hosts.faults))
    if hosts.faults:
        first, *others = hosts.faults
        raise GatehouseError(f"{first} ({len(others)} more above.)" if others else first)
