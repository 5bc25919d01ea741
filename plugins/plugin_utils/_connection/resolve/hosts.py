# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Finds the inventory's hosts, with the variables and keywords that the running task would give them."""

from __future__ import annotations

import copy
import functools
from typing import Any

from ansible.vars.hostvars import HostVars

from ..._ansible.internals.task import written_keyword
from ..._ansible.internals.variables import task_variables, variables_for_task
from ..._util.errors import GatehouseError
from .plugins import PLAYBOOK_KEYWORDS
from .scope import Scope, evaluating
from .settings import HostSettings

# These lists are slow to build and the same for every host, so they are copied from the caller's variables.
_PLAY_HOSTS = ("ansible_play_hosts_all", "ansible_play_hosts", "ansible_play_batch", "play_hosts")
_DELEGATES = "ansible_delegated_vars"


class Hosts(Scope):
    """Returns the `HostSettings` of any host in the inventory."""

    @functools.cached_property
    def keywords(self) -> dict[str, Any]:
        """The task's connection keywords as the playbook wrote them. Its attributes are templated for its own host."""
        found = {}
        for name in ("connection", "become", "become_method", *PLAYBOOK_KEYWORDS) if self.task else ():
            if (value := written_keyword(self.task, name)) is not None:
                found[name] = value
        return found

    def unguarded(self) -> Hosts:
        """Return a copy in which every variable may come from a fact."""
        hosts = copy.copy(self)
        hosts.guarded = ()
        return hosts

    def named(self, terms: list[Any]) -> list[str]:
        """Return the host names in a lookup's terms, or with no terms the current host's."""
        if not terms and "inventory_hostname" not in self._variables:
            raise GatehouseError("There is no current host here. Name the hosts.")
        terms = terms or [self._variables["inventory_hostname"]]
        return [str(name) for term in terms for name in (term if isinstance(term, (list, tuple)) else [term])]

    def target(self, name: str, *, as_hop: bool = False) -> HostSettings:
        """Return the settings with which this task would reach a host, if it ran there and were not delegated."""
        if name not in self:
            raise GatehouseError(
                f"There is no host {name!r} in the inventory. Give a host's inventory name, not a group or a pattern."
            )
        variables = variables_for_task(self.manager, self.host(name), self.task)
        loop = [self._variables.get(pointer) for pointer in ("ansible_loop_var", "ansible_index_var")]
        variables.update((key, self._variables[key]) for key in (*_PLAY_HOSTS, *loop) if key in self._variables)
        return HostSettings(self, name, variables, self.keywords, is_hop=as_hop)

    def caller(self) -> HostSettings:
        """Return the settings of the host whose variable is being templated.

        Under `delegate_to` that may be the delegate, although `inventory_hostname` names the original host.
        """
        name, variables = self.named([])[0], self._variables
        # Variables that are read through `hostvars` lack that name, and their `inventory_hostname` is right.
        if isinstance(variables.get("hostvars"), HostVars):
            if evaluating:
                host = evaluating[-1][0]
                return HostSettings(self, host.name, variables, host.keywords, is_hop=host.is_hop)
            delegates = task_variables().get(_DELEGATES, {}) if self.task and self.task.delegate_to else {}
            # Only the original host's variables hold the delegate's. If ours do not, they are the delegate's own.
            name = next((it for it in delegates if delegates[it].get(_DELEGATES) == variables.get(_DELEGATES)), name)
        return HostSettings(self, str(name), variables, self.keywords)

    def are_reached_by_mitogen(self) -> bool:
        """Tell whether the play uses one of Mitogen's strategies."""
        return bool(self.task) and "mitogen" in str(self.task.get_play().strategy)
