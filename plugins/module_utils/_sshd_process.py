# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Finds the sshd process that listens for the connection over which this module runs. This needs Linux's /proc.

So neither a service's name nor a pid file matters, and no other sshd on the machine is touched.
"""

import contextlib
import getopt
import glob
import ipaddress
import os
import re
import struct
from typing import Dict, Iterator, List, NamedTuple, Optional, Set, Tuple

from ._files import NodeError

Flags = List[Tuple[str, str]]
Endpoint = Tuple[str, int]

# From OpenSSH 8.2 on, a listener wraps its command line in a title. A session's title holds no path.
LISTENER_TITLE = re.compile(r"(?:sshd\S*: )?(/.*?/sshd)((?: -.*?)?)(?: \[listener\].*)?")
SSHD_FLAGS = "C:E:b:c:f:g:h:k:o:p:u:46DGQRTVdeiqrt"
# Only these flags affect the configuration. The others would start a server, or send its errors elsewhere.
CONFIGURATION_FLAGS = ("-c", "-f", "-h", "-o", "-p")
TCP_LISTEN = "0A"
BY_HAND = "Or set configure_sshd to false, and add HostCertificate yourself."


class Listener(NamedTuple):
    """Describes a listening sshd: its process, its program, and the flags that affect its configuration."""

    pid: int
    program: str
    flags: Flags


def find_listener() -> Listener:
    """Return the sshd that accepted this connection, or the one that has taken its place since.

    The first is an ancestor of this process. A restart of sshd keeps open connections, which lose that ancestor.
    Its successor listens at the same address.
    """
    ancestors = list(_ancestors())
    for pid in ancestors:
        listener = _as_listener(pid)
        if listener:
            return listener
    sockets = _sockets_listening_for(_server_endpoint(ancestors))
    for pid in sorted(int(name) for name in _list("/proc") if name.isdigit()):
        listener = _as_listener(pid)
        if listener and sockets & open_files(pid):
            return listener
    raise NodeError(
        "No listening sshd serves this connection, as /proc shows it. Start sshd as a service, and use become. "
        + BY_HAND
    )


def read_command_line(text: str) -> Optional[Tuple[str, Flags]]:
    """Return a listener's program and its configuration flags, or None for any other process."""
    match = LISTENER_TITLE.fullmatch(text.replace("\0", " ").strip())
    if not match:
        return None
    # A title keeps no boundaries between arguments, so a value lasts until the next flag.
    words: List[str] = []
    for part in re.split(r" (?=-)", match.group(2))[1:]:
        words += [part] if re.match(r"-o\S", part) else part.split(" ", 1)
    try:
        flags = getopt.getopt(words, SSHD_FLAGS)[0]
    except getopt.GetoptError as error:
        raise NodeError(f"sshd's command line is unreadable: {error}. Start it without that flag. {BY_HAND}") from None
    return match.group(1), [(flag, value) for flag, value in flags if flag in CONFIGURATION_FLAGS]


def open_files(pid: int) -> Set[str]:
    """Return what a process has open, where a socket is named `socket:[INODE]`. It is empty if we may not look."""
    found = set()
    for link in glob.glob(f"/proc/{pid}/fd/*"):
        with contextlib.suppress(OSError):
            found.add(os.readlink(link))
    return found


def listening_sockets() -> Dict[str, Endpoint]:
    """Return the address and port of each listening TCP socket, by the name that `open_files` has for it."""
    rows = [line.split() for table in ("tcp", "tcp6") for line in _text(f"/proc/net/{table}").splitlines()[1:]]
    return {f"socket:[{row[9]}]": _endpoint(row[1]) for row in rows if row[3] == TCP_LISTEN}


def systemd_service(pid: int) -> Optional[str]:
    """Return the name of the systemd service that a process belongs to, if any."""
    match = re.search(r"/([^/\n]+\.service)$", _text(f"/proc/{pid}/cgroup"), re.MULTILINE)
    return match.group(1) if match else None


def _ancestors() -> Iterator[int]:
    pid = os.getppid()
    while pid:
        yield pid
        parent = re.search(r"^PPid:\s*(\d+)", _text(f"/proc/{pid}/status"), re.MULTILINE)
        pid = int(parent.group(1)) if parent else 0


def _as_listener(pid: int) -> Optional[Listener]:
    # A shell's arguments may end in sshd's path too, so the process's own name decides.
    if _text(f"/proc/{pid}/comm").strip() != "sshd":
        return None
    command = read_command_line(_text(f"/proc/{pid}/cmdline"))
    return Listener(pid, *command) if command else None


def _server_endpoint(ancestors: List[int]) -> Optional[Endpoint]:
    """Return where this connection arrived. sudo drops SSH_CONNECTION, but the shell that ran sudo has it."""
    for process in ["self", *ancestors]:
        match = re.search(r"(?:^|\0)SSH_CONNECTION=\S+ \d+ ([^\s%]+)\S* (\d+)", _text(f"/proc/{process}/environ"))
        if match:
            return str(ipaddress.ip_address(match.group(1))), int(match.group(2))
    return None


def _sockets_listening_for(endpoint: Optional[Endpoint]) -> Set[str]:
    """Return the sockets that would accept a connection to that endpoint. The most specific address wins."""
    if not endpoint:
        return set()
    address, port = endpoint
    sockets = listening_sockets()
    for candidate in [address, "::"] if ":" in address else [address, "0.0.0.0", "::"]:
        found = {name for name, bound in sockets.items() if bound == (candidate, port)}
        if found:
            return found
    return set()


def _endpoint(text: str) -> Endpoint:
    """Read `ADDRESS:PORT` of /proc/net/tcp. Both are hexadecimal, the address as words in the machine's byte order."""
    address, port = text.split(":")
    words = [int(address[start : start + 8], 16) for start in range(0, len(address), 8)]
    packed = struct.pack(f"={len(words)}I", *words)
    return str(ipaddress.ip_address(packed)), int(port, 16)


def _list(folder: str) -> List[str]:
    return os.listdir(folder) if os.path.isdir(folder) else []


def _text(path: str) -> str:
    """Return a file of /proc. It is empty if the process has ended, or if we may not read it."""
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""
