# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Asks an ssh server which host keys it offers, without logging in.

ssh-keyscan cannot use a jump host or the user's ssh configuration. So this runs ssh itself over the host's usual route,
lets it note the key in a scratch file, and gives it no way to authenticate. A scan proves nothing: only a login that is
pinned to a key shows that the server holds it.
"""

from __future__ import annotations

import os
import shlex
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ansible.errors import AnsibleConnectionFailure

from ...module_utils._proof import HOST_KEY
from .._connection.ssh import SshTarget
from .._delivery.node import Node
from .._util.errors import GatehouseError
from .first_contact import JUMP_HOST_KEY_ADVICE, UNTRUSTED_SERVER, UNTRUSTED_SERVER_FLAGS, reaching
from .known_hosts import Entry
from .pinning import only_from, ssh_options

SCANNING = {
    "PreferredAuthentications": "none",
    "StrictHostKeyChecking": "accept-new",
    "HashKnownHosts": "no",
    "LogLevel": "INFO",  # At a lower level, ssh does not print NO_OTHER_KEY.
}
NO_OTHER_KEY = "no matching host key type"
# ssh's own ConnectTimeout does not cover a jump host, or a server that stalls after its greeting.
EXTRA_SECONDS = 30


def preferred_key(node: Node) -> str:
    """Return the key that the server offers to an ordinary ssh."""
    return next(offered_keys(node))


def offered_keys(node: Node) -> Iterator[str]:
    """Yield the server's keys, at least one. Each costs a connection, so stop when you have what you need."""
    target = node.ssh_target()
    seen: list[str] = []
    while True:
        with reaching(JUMP_HOST_KEY_ADVICE):
            key = _scan(target, without=seen)
        if key is None or key.split()[0] in seen:
            return
        seen.append(key.split()[0])
        yield key


def _scan(target: SshTarget, without: list[str]) -> str | None:
    """Return a key of another type than those in `without`, or None if the server has no further type."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "known_hosts")
        file.touch()
        options = only_from(str(file), "scanned") | UNTRUSTED_SERVER | SCANNING
        if without:
            options["HostKeyAlgorithms"] = "-" + ",".join(map(_algorithms, without))
        errors = _run_ssh(target, options)
        key = Entry.parse(file.read_text(errors="replace")).key
    if HOST_KEY.fullmatch(key):
        return key
    if without and NO_OTHER_KEY in errors:
        return None
    raise AnsibleConnectionFailure(f"Failed to connect to the host via ssh: {errors}")


def _algorithms(key_type: str) -> str:
    """Return a pattern for the algorithms that use a type of key, with or without a certificate."""
    return "*rsa*" if key_type == "ssh-rsa" else f"{key_type}*"


def _run_ssh(target: SshTarget, options: dict[str, str]) -> str:
    """Connect, and return ssh's errors. They go to a file, since a jump host's master would hold a pipe open."""
    arguments = [*shlex.split(ssh_options(options)), *target.as_ansible_passes(), *UNTRUSTED_SERVER_FLAGS.split()]
    timeout = (target.timeout or 0) + EXTRA_SECONDS
    with tempfile.TemporaryFile() as errors:
        try:
            subprocess.run(
                [target.executable, *arguments, "--", target.address, "exit 0"],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=errors,
                timeout=timeout,
                check=False,
            )
        except subprocess.TimeoutExpired:
            return f"The server showed no host key in {timeout} seconds."
        except OSError as error:
            raise GatehouseError(
                f"Cannot run {target.executable!r}: {error.strerror}. "
                "Install OpenSSH's client, or correct ansible_ssh_executable."
            ) from None
        errors.seek(0)
        return os.fsdecode(errors.read())
