# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Describes the running task's own connection, for any action that needs it. Nothing here connects."""

from __future__ import annotations

from typing import Any, NamedTuple

from ansible.plugins.action import ActionBase

from . import spec, ssh
from .resolve.hosts import Hosts
from .resolve.running import TaskSettings


class OwnConnection(NamedTuple):
    """Holds what Ansible and ssh would use to reach the task's host."""

    spec: dict[str, Any]
    """As the task connection_spec returns it, with passwords masked."""
    ssh: ssh.Keywords | None
    """Everything that `ssh -G` prints, such as `ssh["hostname"][0]`. None unless the transport is ssh."""


def own_connection(action: ActionBase, task_vars: dict[str, Any]) -> OwnConnection:
    """Resolve the connection of the task that an action is running."""
    host = TaskSettings(Hosts(action._templar, task_vars), action, task_vars)
    return OwnConnection(spec.values(spec.describe(host)), ssh.keywords_of(host))
