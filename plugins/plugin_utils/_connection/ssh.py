# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Builds the ssh options for a host, and asks `ssh -G` what they mean together with the user's own configuration."""

from __future__ import annotations

import re
import subprocess
from collections.abc import Sequence
from typing import Any, NamedTuple

from .._util.errors import GatehouseError
from . import passwords, spec
from .resolve.settings import HostSettings
from .setting import MASK

EVALUATION_TIMEOUT = 30

Keywords = dict[str, list[str]]
"""The output of `ssh -G`: each keyword, in lower case, with the rest of each of its lines."""


class SshTarget(NamedTuple):
    """Holds what Ansible's ssh plugin would pass to ssh for one host.

    ssh keeps the first value that it is given. So `leading` arguments beat the settings, and `trailing` ones lose.
    """

    name: str
    executable: str
    leading: tuple[str, ...]
    checks_host_key: bool
    address: str
    port: int | None
    user: str | None
    key_file: str | None
    timeout: int | None
    trailing: tuple[str, ...]

    @classmethod
    def of(cls, host: HostSettings) -> SshTarget:
        return cls(
            name=host.name,
            executable=host.option("ssh_executable").value or "ssh",
            leading=spec.arguments(host, "ssh_args").value,
            checks_host_key=host.option("host_key_checking").value is not False,
            address=spec.address(host).value,
            port=spec.port(host).value,
            user=spec.login_user(host).value,
            key_file=spec.key_file(host).value,
            timeout=host.option("timeout").value,
            trailing=spec.arguments(host, "ssh_common_args", "ssh_extra_args").value,
        )

    def as_ansible_passes(self) -> list[str]:
        """Return the options of the ssh plugin, which leaves it to ssh to expand a `%` in a key's path or a user."""
        key = ["-o", f'IdentityFile="{self.key_file}"'] if self.key_file else []
        return self._options(key + (["-o", f'User="{self.user}"'] if self.user else []))

    def as_text(self) -> list[str]:
        """Return the same options, quoted so that ssh expands nothing in the key's path or in the user."""
        try:
            for word in (self.name, self.executable, self.user or "", *self.leading, *self.trailing):
                one_line(word)
            key = ["-o", f"IdentityFile={quote_path(self.key_file)}"] if self.key_file else []
        except GatehouseError as error:
            raise GatehouseError(f"Host {self.name!r}: {error}") from None
        return self._options(key + (["-l", self.user] if self.user else []))

    def _options(self, identity: list[str]) -> list[str]:
        return [
            *self.leading,
            *([] if self.checks_host_key else ["-o", "StrictHostKeyChecking=no"]),
            *([] if self.port is None else ["-o", f"Port={self.port}"]),
            *identity,
            *([] if self.timeout is None else ["-o", f"ConnectTimeout={self.timeout}"]),
            *self.trailing,
        ]


def why_ssh_cannot_reach(host: HostSettings, if_not_ssh: str) -> str:
    """Return why our own ssh cannot log in to the host and what to do, or an empty string if it can.

    The text continues a sentence whose subject is the host.
    """
    if host.transport.value != "ssh":
        return f"is reached with {host.transport.value} ({host.transport.source[0]}). {if_not_ssh}"
    if host.secret("private_key", reveal=False).value:
        return "has its key in ansible_private_key. Give it an ansible_ssh_private_key_file"
    return ""


def one_line(text: str) -> str:
    """Return text that has no control character, or refuse it."""
    if re.search(r"[\x00-\x08\x0a-\x1f\x7f]", text):
        raise GatehouseError(
            f"{text!r} holds a newline or another control character, which ssh cannot take as text. Remove it."
        )
    return text


def quote(text: str) -> str:
    """Return `text` as one word of an ssh configuration line or `-o` option, for a keyword that expands no tokens."""
    if re.fullmatch(r"[\w%+,./:@~-]+", text, re.ASCII):
        return text
    return '"' + re.sub(r'["\\]', r"\\\g<0>", one_line(text)) + '"'


def quote_path(text: str) -> str:
    """Like `quote`, for a keyword that expands `%h` and `${NAME}`: IdentityFile, UserKnownHostsFile, ControlPath."""
    if "${" in text:
        raise GatehouseError(f"ssh would take the '${{' in {text!r} for an environment variable. Use another name.")
    return quote(text.replace("%", "%%"))


def plain_address(name: str, address: str) -> str:
    """Return an address, or refuse one that is not plain. ssh pastes it, unquoted, into a proxy's shell command."""
    if not re.fullmatch(r"\w[\w.:%@+-]*|:[\w.:%]+", address):
        raise GatehouseError(
            f"The address of host {name!r} is {address!r}, which is neither a host name nor an IP address. "
            "Set its ansible_host to one."
        )
    return address


def run(command: Sequence[str], given: str = "") -> subprocess.CompletedProcess[str]:
    """Run one of OpenSSH's programs in a way that makes no connection. `given` is its standard input."""
    try:
        return subprocess.run(
            command, input=given, capture_output=True, errors="surrogateescape", timeout=EVALUATION_TIMEOUT, check=False
        )
    except subprocess.TimeoutExpired:
        raise GatehouseError(
            f"`{' '.join(command[:2])}` for {command[-1]!r} gave no answer in {EVALUATION_TIMEOUT} seconds. "
            "Look for a slow `Match exec` or `CanonicalizeHostname` in your ssh configuration."
        ) from None
    except (OSError, ValueError) as error:
        raise GatehouseError(
            f"Cannot run {command[0]!r}: {error}. Install OpenSSH's client, or correct ansible_ssh_executable."
        ) from None


def configuration_files(executable: str, options: Sequence[str], address: str) -> list[str]:
    """Return the configuration files that ssh reads for a host."""
    log = run([executable, "-G", "-v", *options, "--", address]).stderr
    return re.findall(r"^debug1: Reading configuration data (.*)", log, re.MULTILINE)


def evaluate(executable: str, options: Sequence[str], address: str, given: str = "") -> Keywords:
    """Ask `ssh -G`, which reads its configuration and exits without connecting. `given` is its standard input."""
    done = run([executable, "-G", *options, "--", address], given)
    keywords: Keywords = {}
    for line in done.stdout.split("\n"):
        keyword, _space, value = line.partition(" ")
        if keyword:
            keywords.setdefault(keyword.lower(), []).append(value)
    if done.returncode or not {"hostname", "port", "user"} <= keywords.keys():
        errors = " ".join(done.stderr.split())[-500:] or "it printed no configuration"
        raise GatehouseError(
            f"`{executable} -G` failed for {address!r}: {errors}. "
            "Check the host's ssh arguments and your ssh configuration."
        )
    return keywords


def keywords_of(host: HostSettings) -> Keywords | None:
    """Return what ssh arrives at when Ansible connects to the host, or None if Ansible uses something else."""
    if host.transport.value != "ssh":
        return None
    target = SshTarget.of(host)
    return evaluate(target.executable, target.as_ansible_passes(), target.address)


def effective(host: HostSettings, *, reveal_secrets: bool = False) -> dict[str, Any] | None:
    """Return the field `effective` of connection_spec, or None if the host is not reached by ssh."""
    keywords = keywords_of(host)
    return keywords and summary(host, keywords, reveal_secrets=reveal_secrets)


def summary(host: HostSettings, keywords: Keywords, *, reveal_secrets: bool = False) -> dict[str, Any]:
    """Return the main values of `ssh -G`. A ProxyCommand that holds a password is hidden."""
    command = keywords.get("proxycommand", [""])[0]
    if command and not reveal_secrets and passwords.holds_password(host, f"ProxyCommand={command}"):
        command = MASK
    return {
        "hostname": keywords["hostname"][0],
        "user": keywords["user"][0],
        "port": int(keywords["port"][0]),
        "identity_files": keywords.get("identityfile", []),
        "jump_hosts": [jump for line in keywords.get("proxyjump", []) for jump in line.split(",")],
        "proxy_command": command or None,
    }
