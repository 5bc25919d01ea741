# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What pinning needs to know of Ansible."""

from __future__ import annotations

import contextlib
from typing import Any

from ansible import constants as C
from ansible.plugins.loader import connection_loader

from .._ansible.internals.versions import current_task
from .._connection import spec
from .._connection.resolve.hosts import Hosts
from .._util.errors import GatehouseError


def configured(option: str) -> Any:
    """Return an option of the ssh plugin as the controller's configuration has it, before any host's variables."""
    plugin = connection_loader.get("ssh", class_only=True)
    return C.config.get_config_value(option, plugin_type="connection", plugin_name=plugin._load_name)


def connecting_to(templar: Any, variables: dict[str, Any]) -> str:
    """Return the inventory name of the host whose variable is being templated."""
    task = current_task()
    if not (task and task.delegate_to):
        return str(variables.get("inventory_hostname"))
    return Hosts(templar, variables).caller().name


def login_user(templar: Any, variables: dict[str, Any]) -> str | None:
    """Return the user as whom Ansible logs in to that host, if it names one."""
    with contextlib.suppress(GatehouseError):  # Ansible reports a broken variable when it needs it.
        user: str | None = spec.login_user(Hosts(templar, variables).caller()).value
        return user
    return None
