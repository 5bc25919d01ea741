# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Cuts a withdrawn node off from the run that withdrew it.

node_withdraw runs in a worker, and the gate lives in Ansible's main process. Ansible would show the gate the task's
result only if the play registered it. So the worker appends to a log in the run's directory, and the gate reads that.
"""

from __future__ import annotations

import dataclasses
import json
import os
from collections.abc import Mapping

from .._ansible.broker import run_directory
from .._aws.policy import INSTANCE_ID
from .known_hosts import KnownHosts

INSTANCE_VARIABLES = ("node_enroll_instance_id", "instance_id")
ID_VARIABLES = ("node_enroll_id", *INSTANCE_VARIABLES)


@dataclasses.dataclass(frozen=True)
class Withdrawal:
    """Names a node that this run has withdrawn, with the inventory names under which it was enrolled."""

    node_id: str
    hosts: list[str]

    def covers(self, host: str, ids: Mapping[str, str]) -> bool:
        """Tell whether an inventory host is this node. `ids` holds those of its ID_VARIABLES that can be relied on.

        A name alone is enough, unless the inventory shows that it has passed to a node with another ID.
        """
        if self.node_id in ids.values():
            return True
        same_kind = INSTANCE_VARIABLES if INSTANCE_ID.fullmatch(self.node_id) else ("node_enroll_id",)
        return host in (self.node_id, *self.hosts) and not any(name in ids for name in same_kind)


class Log:
    """Follows the run's withdrawals. `entries` holds those that have been read, oldest first."""

    def __init__(self) -> None:
        self.entries: list[Withdrawal] = []
        self._path, self._offset = _log_file(), 0

    def read_new(self) -> list[Withdrawal]:
        """Return the withdrawals since the last call. If there are none, that costs one system call."""
        try:
            if os.stat(self._path).st_size == self._offset:
                return []
        except FileNotFoundError:
            return []
        with open(self._path, "rb") as file:
            file.seek(self._offset)
            lines = [line for line in file if line.endswith(b"\n")]
        new = [Withdrawal(**json.loads(line)) for line in lines]
        self._offset += sum(map(len, lines))
        self.entries += new
        return new


def cut_off(node_id: str, host: str | None, known_hosts: str | None) -> bool:
    """Block a node for the rest of the run, remove its pin, and tell whether it had one.

    `host` is the inventory name in its record. The node is blocked even if the file of pins cannot be read or changed.
    """
    _append(Withdrawal(node_id, [host] if host else []))
    pins = KnownHosts(known_hosts)
    if other_names := pins.hosts_of(node_id) - {host}:
        _append(Withdrawal(node_id, sorted(other_names)))
    return pins.unpin(node_id)


def is_pinned(node_id: str, known_hosts: str | None) -> bool:
    """Tell whether `cut_off` would remove a pin."""
    return bool(KnownHosts(known_hosts).keys(node_id))


def is_cut_off(node_id: str) -> bool:
    """Tell whether this run has withdrawn the node."""
    return any(entry.node_id == node_id for entry in Log().read_new())


def _append(withdrawal: Withdrawal) -> None:
    # One unbuffered write in append mode does not mix with those of other workers.
    with open(_log_file(), "ab", buffering=0) as file:
        file.write(json.dumps(dataclasses.asdict(withdrawal)).encode() + b"\n")


def _log_file() -> str:
    return os.path.join(run_directory(), "withdrawals")
