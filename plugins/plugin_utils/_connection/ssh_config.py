# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Writes an OpenSSH configuration that reaches each host in the same way as Ansible does.

`ssh -F FILE` reads no other configuration, while Ansible's ssh also reads the user's. So each host's block holds what
`ssh -G` makes of Ansible's arguments, without the values that ssh would assume anyway.
"""

from __future__ import annotations

import hashlib
import itertools
import re
from collections.abc import Iterable

from .._util.errors import GatehouseError
from . import passwords, spec
from .jump import routing, ssh_hops
from .resolve.chain import MAX_HOPS, chain
from .resolve.hosts import Hosts
from .ssh import SshTarget, plain_address, quote, why_ssh_cannot_reach
from .ssh_config_block import Block

_JUMP = re.compile(r"(?:ssh://)?(?:(?P<user>.*)@)?(?P<host>\[.*\]|[^:]*)(?::(?P<port>\d+))?.*")
_PROXY = re.compile(r"-J|(-o)?proxy(jump|command)", re.IGNORECASE)
# A key's path in which ssh knows every token, as it must for Ansible to connect.
_WITH_TOKENS = re.compile(r'(?=.*(%|\$\{))([^%"\\\x00-\x1f]|%[%CdhijkLlnpru])*')

Route = tuple[SshTarget, ...]
"""The hops, from the controller outward, and then the host."""


def render(routes: list[Route]) -> str:
    """Return the configuration for these routes."""
    config = _Config(reserved={route[-1].name: route for route in routes})
    for route in routes:
        config.add(route)
    return "\n".join(config.blocks.values())


def route_to(hosts: Hosts, name: str) -> Route:
    """Return the route to an inventory host, or refuse one that a configuration file cannot describe."""
    host = hosts.target(name)
    if problem := why_ssh_cannot_reach(host, "Reach it by ssh"):
        raise GatehouseError(f"No ssh configuration can describe {name!r}, because it {problem}, or leave it out.")
    with routing():
        hops, target = ssh_hops(hosts, host), SshTarget.of(host)
        for stop in (*chain(hosts, host), host):
            for word in spec.arguments(stop, *spec.SSH_ARGUMENTS).value:
                if not re.match("(-o)?setenv", word, re.IGNORECASE) and passwords.holds_password(stop, word):
                    raise _password_refusal(stop.name)
    if target.key_file and _WITH_TOKENS.fullmatch(target.key_file):
        target = target._replace(key_file=None, trailing=("-o", f'IdentityFile="{target.key_file}"', *target.trailing))
    # ssh takes the first proxy that it is given, which may be the host's own and not the chain.
    own = _first_proxy((*target.leading, *target.trailing))
    if hops and own and own == _first_proxy(spec.arguments(hosts.target(name), *spec.SSH_ARGUMENTS).value):
        return (target,)
    return (*hops, target)


def _first_proxy(words: Iterable[str]) -> str | None:
    return next(filter(_PROXY.match, words), None)


def _password_refusal(name: str) -> GatehouseError:
    return GatehouseError(
        f"An ssh option of host {name!r} holds a password, which must not be written to a configuration. "
        "Use a key or `sshpass -f FILE`, or leave the host out."
    )


class _Config:
    """Collects the Host blocks, and gives each a name of its own.

    A block stands for a whole route, because play variables can make a host differ as a target and as a hop.
    """

    def __init__(self, reserved: dict[str, Route | str]) -> None:
        self.blocks: dict[str, str] = {}
        self._owners = reserved

    def add(self, route: Route) -> str:
        """Write the blocks for a route, and return the name that leads to its end."""
        target = route[-1]
        alias = self._alias(_plain(target.name), route)
        if alias not in self.blocks:
            block = Block(target.name, target.executable, target.as_text(), plain_address(target.name, target.address))
            if route[:-1]:
                block.keywords.pop("proxycommand", None)
                block.keywords["proxyjump"] = [self.add(route[:-1])]
            else:
                self._add_users_jumps(target, block, target.address, MAX_HOPS)
            # A name that is a pattern to ssh would also catch other hosts.
            named = self._owners.get(target.name) == route and not re.search(r"[*?,]|^!", target.name)
            self._write([target.name, alias] if named else [alias], block.text())
        return alias

    def _alias(self, name: str, owner: Route | str) -> str:
        """Return `name`, or a numbered variant if that name already stands for another block."""
        candidates = itertools.chain([name], (f"{_plain(name)}-hop{number}" for number in itertools.count(1)))
        return next(alias for alias in candidates if self._owners.setdefault(alias, owner) == owner)

    def _add_users_jumps(self, target: SshTarget, block: Block, address: str, depth: int) -> None:
        """Bring along the hosts of a ProxyJump that comes from ssh arguments or from the user's configuration.

        ssh gives a jump none of its options but the configuration file, and the user and port that ProxyJump names.
        """
        if "proxyjump" not in block.keywords:
            return
        if not depth:
            raise GatehouseError(f"The ProxyJump of host {target.name!r} has more than {MAX_HOPS} hops, or is a cycle.")
        words = (*target.leading, *target.trailing)
        files = []  # The -F options, each as one word.
        for word, following in zip(words, (*words[1:], "")):
            if word.startswith("-F"):
                files.append(word + following if word == "-F" else word)
        tokens = {"%n": [address], "%h": block.keywords["hostname"], "%r": block.keywords["user"], "%%": ["%"]}
        jumps: list[str] = []
        for found in filter(None, map(_JUMP.match, block.keywords["proxyjump"][0].split(","))):
            name = re.sub("%.", lambda token: tokens.get(token[0], [token[0]])[0], found["host"].strip("[]"))
            given = {keyword: found[keyword] for keyword in ("user", "port") if found[keyword]}
            options = [*files, *(f"-o{keyword}={quote(value)}" for keyword, value in given.items())]
            if jumps:
                options.append("-oProxyJump=none")  # Only the first jump may have jumps of its own.
            jump = Block(name, target.executable, options, name)
            self._add_users_jumps(target, jump, name, depth - 1)
            for keyword in given:
                jump.leave_to_default(keyword)
            alias = self._alias(name, text := jump.text())
            self._write([alias], text)
            renamed = found[0][: found.start("host")] + alias + found[0][found.end("host") :]
            jumps.append(found[0] if alias == name else renamed)
        block.keywords["proxyjump"] = [",".join(jumps)]

    def _write(self, names: list[str], lines: str) -> None:
        if passwords.SSHPASS.search(lines):  # The user's own ssh configuration can bring one in.
            raise _password_refusal(names[0])
        self.blocks[names[-1]] = f"Host {' '.join(map(quote, dict.fromkeys(names)))}\n{lines}"


def _plain(name: str) -> str:
    """Return a name that is safe in ProxyJump, which goes through a shell, and on ssh's command line."""
    plain = re.sub(r"[^\w.-]|^-", "_", name, flags=re.ASCII)
    return plain if plain == name else f"{plain}-{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:6]}"
