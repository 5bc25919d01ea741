# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Reads, extends and reloads the configuration of the sshd that serves this module's connection."""

import os
import re
import signal
import time
from typing import List, NamedTuple, Optional, Set

from ansible.module_utils.basic import AnsibleModule

from ._files import File, NodeError, place_like, read
from ._sshd_process import BY_HAND, find_listener, listening_sockets, open_files, systemd_service

DEFAULT_CONFIGURATION = "/etc/ssh/sshd_config"
DROP_IN = "50-gatehouse-host-certificates.conf"
# Some versions print a configuration that has Match blocks only if they are given a connection.
ANY_CONNECTION = "user=root,host=localhost,addr=127.0.0.1,laddr=127.0.0.1,lport=22"
RELOAD_TIMEOUT = 30
INIT_PID = 1


class Settings(NamedTuple):
    """Holds the settings of sshd that concern host certificates. Files are given by their real paths."""

    host_keys: Set[str]
    host_certificates: Set[str]
    host_key_algorithms: List[str]


class Sshd:
    """Controls the running sshd. It is asked about its configuration with the flags that it was started with."""

    def __init__(self, module: AnsibleModule) -> None:
        self._module = module
        self._listener = find_listener()
        try:
            self._working_folder = os.readlink(f"/proc/{self._listener.pid}/cwd")
        except PermissionError:
            raise NodeError(f"Only the user who runs sshd can configure it. Use become. {BY_HAND}") from None
        self._file = self._real_path(dict(self._listener.flags).get("-f", DEFAULT_CONFIGURATION))

    def settings(self) -> Settings:
        """Return what sshd would use after a reload, as `sshd -T` prints it."""
        lines = [line.partition(" ") for line in self._run_sshd("-T", "-C", ANY_CONNECTION).splitlines()]

        def values(keyword: str) -> List[str]:
            return [value for name, _space, value in lines if name.lower() == keyword]

        return Settings(
            host_keys={self._real_path(path) for path in values("hostkey")},
            host_certificates={self._real_path(path) for path in values("hostcertificate")},
            host_key_algorithms=[name for value in values("hostkeyalgorithms") for name in value.split(",")],
        )

    def file_with_certificates(self, certificates: List[str]) -> File:
        """Return the configuration file to write, with a HostCertificate line for each path.

        The lines go first, since a Match block lasts to the end of its file.
        """
        dest = self._drop_in() or self._file
        escaped = (re.sub(r'["\\]', r"\\\g<0>", path) for path in certificates)
        lines = os.fsencode("".join(f'HostCertificate "{path}"\n' for path in escaped))
        return place_like(self._file, dest), lines + (read(dest) or b"")

    def check(self) -> None:
        """Fail if sshd rejects the configuration that is on disk."""
        self._run_sshd("-t")

    def reload(self) -> None:
        """Have sshd read its configuration again, and return once it listens, so that no later task is refused."""
        own_files = open_files(self._listener.pid)
        sockets = {name: endpoint for name, endpoint in listening_sockets().items() if name in own_files}
        service = systemd_service(self._listener.pid)
        if service and sockets.keys() & open_files(INIT_PID):
            self._restart(service)
            return

        os.kill(self._listener.pid, signal.SIGHUP)
        deadline = time.monotonic() + RELOAD_TIMEOUT
        while time.monotonic() < deadline:
            time.sleep(0.02)
            if any(name not in sockets and bound in sockets.values() for name, bound in listening_sockets().items()):
                return
        raise NodeError("sshd does not listen where it did before its reload. See its log, and start it again.")

    def _restart(self, service: str) -> None:
        """Restart an sshd whose socket is systemd's, as under ssh.socket. Open connections survive that.

        After a SIGHUP it would try to bind the port itself, fail because systemd has it, and exit.
        """
        systemctl = self._module.get_bin_path("systemctl", required=True)
        status, _output, errors = self._module.run_command([systemctl, "restart", service], expand_user_and_vars=False)
        if status:
            raise NodeError(f"systemd could not restart {service}: {errors.strip()} {BY_HAND}")

    def _drop_in(self) -> Optional[str]:
        """Return a file of our own, if the configuration includes a folder. The package's file then stays as it is."""
        before_any_match = re.split(r"(?im)^\s*Match\b", os.fsdecode(read(self._file) or b""))[0]
        include = re.search(r'(?im)^\s*Include\s+"?(/[^\s"*?[]*)/\*\.conf"?\s*$', before_any_match)
        return os.path.join(include.group(1), DROP_IN) if include else None

    def _real_path(self, name: str) -> str:
        return os.path.realpath(os.path.join(self._working_folder, name))

    def _run_sshd(self, *arguments: str) -> str:
        command = [self._listener.program, *arguments, *(word for flag in self._listener.flags for word in flag)]
        status, output, errors = self._module.run_command(command, cwd=self._working_folder, expand_user_and_vars=False)
        if status:
            raise NodeError(f"sshd rejects its configuration, so nothing is changed. Mend {self._file}: {errors}")
        return str(output)
