# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""An OpenSSH configuration that lands where Ansible does.

`ssh -F FILE` reads no other configuration, while Ansible's ssh reads the user's. So each host's block is what `ssh -G`
arrives at from Ansible's arguments, less what ssh would assume anyway. That also leaves it to ssh to parse its flags.
"""

from __future__ import annotations

import functools
import hashlib
import itertools
import os
import re
from collections.abc import Iterator

from .._errors import GatehouseError
from . import passwords, spec
from .jump import routing, ssh_hops
from .resolve.chain import MAX_HOPS, chain
from .resolve.hosts import Hosts
from .ssh import Keywords, SshTarget, evaluate, one_line, plain_address, quote, quote_path

# `ssh -G` prints values without quotes, and some with their tokens already expanded.
_UNEXPANDED = {"hostkeyalias", "pkcs11provider", "securitykeyprovider", "revokedhostkeys", "xauthlocation"}
_EXPANDED = {"identityagent", "forwardagent"}
# A session must not share Ansible's master connection, and a variable for the session may be a secret.
_LEFT_OUT = {"host", "hostname", "user", "controlmaster", "controlpath", "controlpersist", "setenv"}
_SPELLINGS = {
    keyword.lower(): keyword
    for keyword in (
        *("Port", "IdentityFile", "IdentitiesOnly", "IdentityAgent", "CertificateFile", "ProxyJump", "ProxyCommand"),
        *("HostKeyAlias", "StrictHostKeyChecking", "UserKnownHostsFile", "GlobalKnownHostsFile", "UpdateHostKeys"),
        *("ConnectTimeout", "Compression", "ForwardAgent", "ServerAliveInterval", "ServerAliveCountMax"),
    )
}


Route = tuple[SshTarget, ...]
"""The hops, from the controller outward, and then the host."""


def render(routes: list[Route]) -> str:
    config = _Config(reserved={route[-1].name: route for route in routes})
    for route in routes:
        config.add(route)
    return "\n".join(config.blocks.values())


def route_to(hosts: Hosts, name: str) -> Route:
    host = hosts.target(name)
    if host.transport.value != "ssh":
        raise GatehouseError(
            f"Host {name!r} is reached with {host.transport.value} ({host.transport.source[0]}), "
            "so it has no ssh configuration. Leave it out."
        )
    with routing():
        route = (*ssh_hops(hosts, host), SshTarget.of(host))
        for stop in (*chain(hosts, host), host):
            for word in spec.arguments(stop, *spec.SSH_ARGUMENTS).value:
                if not re.match("(-o)?setenv", word, re.IGNORECASE) and passwords.holds_password(stop, word):
                    raise _password_refusal(stop.name)
    return route


def _password_refusal(name: str) -> GatehouseError:
    return GatehouseError(
        f"An ssh option of host {name!r} holds a password, which must not be written to a configuration. "
        "Use a key or `sshpass -f FILE`, or leave the host out."
    )


class _Config:
    """A block stands for a whole route, because play variables can make a host differ as a target and as a hop."""

    def __init__(self, reserved: dict[str, Route]) -> None:
        self.blocks: dict[str, str] = {}
        self._owners = reserved

    def add(self, route: Route) -> str:
        """Write the blocks for a route, and return the name that leads to its end."""
        target = route[-1]
        alias = self._alias(route)
        if alias not in self.blocks:
            jump = self.add(route[:-1]) if route[:-1] else None
            keywords = evaluate(target.executable, target.as_text(), plain_address(target.name, target.address))
            if jump:
                keywords.pop("proxycommand", None)
                keywords["proxyjump"] = [jump]
            # A name that is a pattern to ssh would also catch other hosts.
            named = self._owners.get(target.name) == route and not re.search(r"[*?,]|^!", target.name)
            self.blocks[alias] = _block([target.name, alias] if named else [alias], target.executable, keywords)
            if not jump:
                self._add_users_jumps(target, keywords, MAX_HOPS)
        return alias

    def _alias(self, route: Route) -> str:
        """ProxyJump goes through a shell, and ssh refuses many characters on its command line."""
        name = route[-1].name
        plain = re.sub(r"[^\w.-]|^-", "_", name, flags=re.ASCII)
        if plain != name:
            plain += "-" + hashlib.sha256(name.encode(errors="replace")).hexdigest()[:6]
        candidates = itertools.chain([plain], (f"{plain}-hop{number}" for number in itertools.count(1)))
        return next(alias for alias in candidates if self._owners.setdefault(alias, route) == route)

    def _add_users_jumps(self, target: SshTarget, keywords: Keywords, depth: int) -> None:
        """Bring along the hosts of a ProxyJump that comes from ssh arguments or from the user's configuration."""
        words = (*target.leading, *target.trailing)
        files = [word for flag, file in zip(words, words[1:]) if flag == "-F" for word in (flag, file)]
        for name in re.findall(r"(?:^|,)(?:ssh://)?(?:[^,]*@)?([\w.-]+)", keywords.get("proxyjump", [""])[0]):
            if depth and name not in self._owners and name not in self.blocks:
                jump = evaluate(target.executable, files, name)
                self.blocks[name] = _block([name], target.executable, jump)
                self._add_users_jumps(target, jump, depth - 1)


def _block(names: list[str], executable: str, keywords: Keywords) -> str:
    lines = "".join(f"    {one_line(line)}\n" for line in _lines(executable, keywords))
    if passwords.SSHPASS.search(lines):  # The user's own ssh configuration can bring one in.
        raise _password_refusal(names[0])
    return f"Host {' '.join(map(quote, dict.fromkeys(names)))}\n{lines}"


def _lines(executable: str, keywords: Keywords) -> Iterator[str]:
    assumed = _assumed(executable)
    yield f"HostName {quote_path(keywords['hostname'][0])}"
    if keywords["user"] != assumed["user"]:
        user = keywords["user"][0]
        yield f"User {quote_path(user) if re.search('[%$]', user) and _expands_user(executable) else quote(user)}"
    order = {keyword: rank for rank, keyword in enumerate(_SPELLINGS)}
    for keyword in sorted(keywords.keys() - _LEFT_OUT, key=lambda keyword: (order.get(keyword, len(order)), keyword)):
        if keywords[keyword] != assumed.get(keyword):
            for value in keywords[keyword]:
                yield f"{_SPELLINGS.get(keyword, keyword)} {_requoted(keyword, value)}"


def _requoted(keyword: str, value: str) -> str:
    if keyword.endswith("knownhostsfile"):
        paths = [_anchored(path, os.getcwd()) for path in re.split(r" (?=[/~])", value)]
        return " ".join(map(quote_path if keyword == "userknownhostsfile" else quote, paths))
    if keyword in ("identityfile", "certificatefile"):
        return quote(_anchored(value, os.getcwd().replace("%", "%%")))
    if keyword in _EXPANDED:
        return quote_path(value)
    return quote(value) if keyword in _UNEXPANDED else value


def _anchored(path: str, folder: str) -> str:
    """Ansible's ssh finds a relative path from Ansible's working directory, and the file's user may be anywhere."""
    return path if re.match(r"~|%d|\$\{|none$", path) else os.path.join(folder, path)


@functools.cache
def _assumed(executable: str) -> Keywords:
    return evaluate(executable, ["-F", os.devnull], "host")


@functools.cache
def _expands_user(executable: str) -> bool:
    """OpenSSH expands tokens in User since 10.0."""
    return evaluate(executable, ["-F", os.devnull, "-o", "User=%%"], "host")["user"] == ["%"]
