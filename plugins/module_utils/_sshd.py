# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The sshd that serves this very connection.

It is found among this process's ancestors and reloaded by SIGHUP, as its service units do. So neither a service's
name, an init system nor a pid file matters, and no other sshd on the machine is touched.
"""

from __future__ import annotations

import contextlib
import getopt
import glob
import os
import re
import signal
import time

from ansible.module_utils.basic import AnsibleModule

from ._files import NodeError, Place, like, read

# From OpenSSH 8.2 on, a listener wraps its command line in a title. A session's title holds no path.
LISTENER = re.compile(r"(?:sshd\S*: )?(/.*?/sshd)((?: -.*?)?)(?: \[listener\].*)?")
FLAGS = "C:E:b:c:f:g:h:k:o:p:u:46DGQRTVdeiqrt"
# These flags bear on the configuration. The others would start a server, or divert its complaints.
CONFIGURING = ("-c", "-f", "-h", "-o", "-p")
DEFAULT_CONFIGURATION = "/etc/ssh/sshd_config"
DROP_IN = "50-gatehouse-host-certificates.conf"
# Some versions show a configuration with Match blocks only for a given connection.
ANY_CONNECTION = "user=root,host=localhost,addr=127.0.0.1,laddr=127.0.0.1,lport=22"
RELOAD_TIMEOUT = 30
# Sockets that systemd handed over outlast a reload.
HANDED_OVER_AFTER = 1
BY_HAND = "Or set configure_sshd to false, and add HostCertificate yourself."


class Sshd:
    def __init__(self, module: AnsibleModule) -> None:
        self._module = module
        self._pid, self._program, self._flags = _listener()
        try:
            self._folder = os.readlink(f"/proc/{self._pid}/cwd")
        except PermissionError:
            raise NodeError(f"Only the user who runs sshd can configure it. Use become. {BY_HAND}") from None
        self._file = self._path(dict(self._flags).get("-f", DEFAULT_CONFIGURATION))

    def paths(self, *keywords: str) -> list[set[str]]:
        """Return the files that the configuration names under each keyword."""
        lines = [line.partition(" ") for line in self._run("-T", "-C", ANY_CONNECTION).splitlines()]
        return [{self._path(value) for name, _space, value in lines if name.lower() == each} for each in keywords]

    def adding(self, certificates: list[str]) -> tuple[Place, bytes]:
        """Return the file that names further certificates. They go first, as a Match block lasts to a file's end."""
        dest = self._drop_in() or self._file
        quoted = (re.sub(r'["\\]', r"\\\g<0>", path) for path in certificates)
        lines = os.fsencode("".join(f'HostCertificate "{path}"\n' for path in quoted))
        return like(self._file, dest), lines + (read(dest) or b"")

    def check(self) -> None:
        self._run("-t")

    def reload(self) -> None:
        """Return once sshd listens again, so that the next connection is not refused."""
        held = set()
        for link in glob.glob(f"/proc/{self._pid}/fd/*"):
            with contextlib.suppress(FileNotFoundError):
                held.add(os.readlink(link))
        before = {address: socket for address, socket in _listening() if socket in held}
        os.kill(self._pid, signal.SIGHUP)
        start = time.monotonic()
        while time.monotonic() - start < RELOAD_TIMEOUT:
            time.sleep(0.02)
            now = {socket for address, socket in _listening() if address in before}
            if now - held or (now and time.monotonic() - start > HANDED_OVER_AFTER):
                return
        raise NodeError("sshd does not listen where it did before its reload. See its log, and start it again.")

    def _drop_in(self) -> str | None:
        """Return a file of our own, if the configuration includes a folder. The package's file then stays as it is."""
        unconditional = re.split(r"(?im)^\s*Match\b", os.fsdecode(read(self._file) or b""))[0]
        include = re.search(r'(?im)^\s*Include\s+"?(/[^\s"*?[]*)/\*\.conf"?\s*$', unconditional)
        return os.path.join(include.group(1), DROP_IN) if include else None

    def _path(self, name: str) -> str:
        return os.path.realpath(os.path.join(self._folder, name))

    def _run(self, *arguments: str) -> str:
        command = [self._program, *arguments, *(word for pair in self._flags for word in pair)]
        status, output, errors = self._module.run_command(command, cwd=self._folder, expand_user_and_vars=False)
        if status:
            raise NodeError(f"sshd rejects its configuration, so nothing is changed. Mend {self._file}: {errors}")
        return str(output)


def read_command_line(text: str) -> tuple[str, list[tuple[str, str]]] | None:
    """Return a listener's program and its configuring flags, or None for any other process."""
    match = LISTENER.fullmatch(text.replace("\0", " ").strip())
    if not match:
        return None
    # A title keeps no boundaries between arguments, so a value lasts until the next flag.
    words: list[str] = []
    for part in re.split(r" (?=-)", match.group(2))[1:]:
        words += [part] if re.match(r"-o\S", part) else part.split(" ", 1)
    try:
        flags = getopt.getopt(words, FLAGS)[0]
    except getopt.GetoptError as error:
        raise NodeError(f"sshd's command line is unreadable: {error}. Start it without that flag. {BY_HAND}") from None
    return match.group(1), [(flag, value) for flag, value in flags if flag in CONFIGURING]


def _listener() -> tuple[int, str, list[tuple[str, str]]]:
    pid = os.getppid()
    with contextlib.suppress(OSError):
        while pid:
            # A shell's arguments may end in sshd's path, so the process's own name decides.
            name, _bracket, rest = os.fsdecode(read(f"/proc/{pid}/stat") or b"").partition("(")[2].rpartition(")")
            found = name == "sshd" and read_command_line(os.fsdecode(read(f"/proc/{pid}/cmdline") or b""))
            if found:
                return (pid, *found)
            pid = int(rest.split()[1]) if rest else 0
    raise NodeError(
        "No listening sshd is among this connection's processes, as /proc shows them. If sshd was restarted since "
        f"the connection opened, try again once that has closed. {BY_HAND}"
    )


def _listening() -> list[tuple[str, str]]:
    """Return each listening TCP socket's address, and its name among a process's descriptors."""
    tables = [(read(f"/proc/net/{name}") or b"").decode() for name in ("tcp", "tcp6")]
    rows = [line.split() for table in tables for line in table.splitlines()[1:]]
    return [(row[1], f"socket:[{row[9]}]") for row in rows if row[3] == "0A"]
