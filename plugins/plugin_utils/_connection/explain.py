# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Prints how Ansible reaches a host, for the playbook gatehouse.core.explain. Passwords are masked."""

from __future__ import annotations

import shlex
from pathlib import Path

from ansible.utils.display import Display

from .._util.errors import GatehouseError
from . import certificates, report, spec, ssh
from .jump import proxy_commands
from .resolve.chain import chain
from .resolve.hosts import Hosts
from .resolve.settings import HostSettings

_OUR_PLAYBOOKS = Path(__file__).parents[3] / "playbooks"


def explain(hosts: Hosts, host: HostSettings, *, asking_ssh: bool) -> None:
    """Print all that can be resolved, and then raise an error if something could not.

    `hosts` must collect errors rather than raise them. The route always shows what `ssh -G` says. With `asking_ssh`,
    that also gets a table of its own, and a failure of `ssh -G` is an error.
    """
    host.survey()
    stops, hops = [report.Stop(spec.describe(host))], None
    try:
        hops = chain(hosts, host)
    except GatehouseError as error:
        hosts.note_fault(str(error))
    stops[:0] = [report.Stop(spec.describe(hop)) for hop in hops or ()]
    commands = [] if hosts.faults else proxy_commands(hosts, host)
    for index, settings in enumerate([] if hosts.faults else [*(hops or ()), host]):
        try:
            stops[index] = _with_ssh(stops[index], settings)
        except GatehouseError as error:
            if asking_ssh:
                hosts.note_fault(str(error))
    if not (hosts.task and hosts.task.no_log):
        notes = [*dict.fromkeys(hosts.warnings), *_not_read(host)]
        page = report.Page(stops, hops is not None, asking_ssh, commands, notes, hosts.faults)
        Display().display(report.render(page))
    if hosts.faults:
        first, *others = hosts.faults
        raise GatehouseError(f"{first} ({len(others)} more above.)" if others else first)


def _with_ssh(stop: report.Stop, host: HostSettings) -> report.Stop:
    """Return the stop with what `ssh -G` says of it, and with its certificates."""
    if host.transport.value != "ssh":
        return stop
    target = ssh.SshTarget.of(host)
    call = (target.executable, target.as_text() if host.is_hop else target.as_ansible_passes(), target.address)
    keywords = ssh.evaluate(*call)
    return report.Stop(stop.fields, ssh.summary(host, keywords), certificates.offered(*call, keywords))


def _not_read(host: HostSettings) -> list[str]:
    """Return a note on the variables that the collection's own playbook cannot see.

    Ansible reads group_vars and host_vars beside the playbook that runs, and ours has none.
    """
    if Path(host.variables["playbook_dir"]).resolve() != _OUR_PLAYBOOKS.resolve():
        return []
    sources = [str(source) for source in host.variables.get("ansible_inventory_sources", ())]
    read = {
        folder.resolve()
        for source in sources
        if Path(source).exists()
        for folder in (Path(source), Path(source).parent)
    }
    usual = [Path(folder, name) for folder in (".", "playbooks") for name in ("group_vars", "host_vars")]
    unread = [path for path in usual if path.is_dir() and path.parent.resolve() not in read]
    folders = " and ".join(map(str, unread)) or "group_vars and host_vars beside your playbook"
    inventories = [word for source in sources for word in ("-i", source)]
    command = [
        "ansible",
        host.name,
        *inventories,
        "--playbook-dir",
        str(unread[0].parent) if unread else "PLAYBOOK_DIR",
    ]
    return [
        f"Not read: {folders}, and your play's own variables and keywords.\n"
        "For the play's, give it the task connection_spec with `explain: true`. For the folders, add your options to\n"
        f"  {shlex.join(command)} -m gatehouse.core.connection_spec -a 'explain=true effective=true'"
    ]
