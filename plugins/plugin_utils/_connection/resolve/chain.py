# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Follows the `mitogen_via` chain, in which each host names the hop before it, back to the controller."""

from __future__ import annotations

from typing import NamedTuple

from ..._util.errors import GatehouseError
from ..setting import Setting
from .scope import Scope
from .settings import HostSettings

# Quoting doubles with each level of a nested ProxyCommand, and an argument is limited to 128 kB.
MAX_HOPS = 10


class Via(NamedTuple):
    """Holds a parsed `mitogen_via`: the hop, and the user to become on it, if any."""

    host: str
    become_user: str | None = None
    become_method: str | None = None


def parse_via(text: str) -> Via | None:
    """Parse `[[method:]user@]host`. Return None for blank text, which means a direct connection."""
    if not text.strip():
        return None
    prefix, _at, host = text.rpartition("@")
    method, _colon, user = prefix.rpartition(":")
    return Via(host.strip(), user.strip() or None, method.strip() or None)


def chain(hosts: Scope, target: HostSettings) -> list[HostSettings]:
    """Return the hops that lead to the target, from the controller outward."""
    hops: list[HostSettings] = []
    host = target
    while (setting := host.variable("mitogen_via", "str")).value and (via := parse_via(setting.value)):
        names = [target.name, *(stop.name for stop in hops)]
        if via.host in names:
            remedy = "Give the first hop an empty mitogen_via."
            if "mitogen_via" in hosts.manager.extra_vars:
                remedy = "Extra variables also apply to hops, so set mitogen_via in the inventory or the play."
            raise _refusal([*names, via.host], setting, "is a cycle", remedy)
        if via.host not in hosts:
            problem = f"leads to {via.host!r}, which is not in the inventory"
            raise _refusal([*names, via.host], setting, problem, "Name an inventory host, as [[method:]user@]host.")
        if len(hops) == MAX_HOPS:
            raise _refusal([*names, via.host], setting, f"has more than {MAX_HOPS} hops", "Shorten it.")
        # A hop takes its own variables, and becomes another user only if `via` says so.
        given = {"become": bool(via.become_user), "become_user": via.become_user, "become_method": via.become_method}
        fixed = {name: Setting(value, setting.source) for name, value in given.items() if value is not None}
        host = HostSettings(hosts, via.host, hosts.own_variables(via.host), {}, fixed, is_hop=True)
        hops.append(host)
    return hops[::-1]


def _refusal(names: list[str], last: Setting, problem: str, remedy: str) -> GatehouseError:
    """Return the error for a broken chain, with the place where its last link was set."""
    return GatehouseError(
        f"The mitogen_via chain {' -> '.join(names)} {problem}. Its last link is {last.source[0]}. {remedy}"
    )
