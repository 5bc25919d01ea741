"""Real sshd nodes that need no privilege and know nothing of the machine's users.

nss_wrapper supplies each node's accounts and home. Run as root, sshd would insist on a system user and a
chroot directory, so root's nodes run as an ordinary user inside a user namespace.
"""

import contextlib
import dataclasses
import os
import subprocess
import sys
from pathlib import Path

from . import downloads
from .process import free_port, listening, serve

NAMESPACE_ID = 1000


@dataclasses.dataclass(frozen=True)
class Node:
    """A running sshd, with its keys, its log and its one user's home in `folder`."""

    address: str
    port: int
    user: str
    folder: Path

    @property
    def home(self):
        return self.folder / "home"

    @property
    def client_key(self):
        return self.folder / "client_key"

    @property
    def host_key(self):
        """The public host key's file."""
        return self.folder / "ssh_host_ed25519_key.pub"

    @property
    def log(self):
        return self.folder / "sshd.log"

    def logins(self):
        """Return how many logins sshd has accepted."""
        return self.log.read_text().count("Accepted ")

    @property
    def known_hosts_line(self):
        return f"[{self.address}]:{self.port} {self.host_key.read_text()}"

    @property
    def variables(self):
        """The inventory variables that reach this node."""
        return {
            "ansible_host": self.address,
            "ansible_port": self.port,
            "ansible_user": self.user,
            "ansible_ssh_private_key_file": str(self.client_key),
            "ansible_python_interpreter": sys.executable,
        }


def generate_key(path):
    """Make an Ed25519 key pair at that path, unless there is one."""
    if not path.exists():
        subprocess.run(
            [downloads.program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", path], check=True
        )


@contextlib.contextmanager
def sshd(folder, address="127.0.0.1", *, port=None, user="node", config="", env=None, names=None):
    """Run a node with keys of its own (those already in `folder`, if any).

    `config` overrides its sshd_config, and `env` is added to its sessions' environment. `names` maps host names
    that only this node resolves to their addresses.
    """
    node = Node(address, port or free_port(address), user, folder)
    node.home.mkdir(parents=True, exist_ok=True)
    generate_key(node.client_key)
    generate_key(node.host_key.with_suffix(""))

    as_root = os.geteuid() == 0
    uid, gid = (NAMESPACE_ID, NAMESPACE_ID) if as_root else (os.getuid(), os.getgid())
    (folder / "passwd").write_text(f"{user}:x:{uid}:{gid}::{node.home}:/bin/sh\n")
    (folder / "group").write_text(f"{user}:x:{gid}:\n")
    accounts = {
        "LD_PRELOAD": str(downloads.nss_wrapper()),
        "NSS_WRAPPER_PASSWD": str(folder / "passwd"),
        "NSS_WRAPPER_GROUP": str(folder / "group"),
    }
    if names:
        (folder / "hosts").write_text("".join(f"{target} {name}\n" for name, target in names.items()))
        accounts["NSS_WRAPPER_HOSTS"] = str(folder / "hosts")
    session = {**accounts, "AWS_EC2_METADATA_DISABLED": "true", **(env or {})}
    # sshd keeps the first value of a keyword, but older ones keep the last of MaxStartups.
    (folder / "sshd_config").write_text(
        f"""{config}
        ListenAddress {f"[{address}]" if ":" in address else address}:{node.port}
        HostKey "{node.host_key.with_suffix("")}"
        AuthorizedKeysFile "{node.client_key}.pub"
        PidFile none
        StrictModes no
        PasswordAuthentication no
        KbdInteractiveAuthentication no
        {"" if "maxstartups" in config.lower() else "MaxStartups 200"}
        Subsystem sftp internal-sftp
        SetEnv {" ".join(f'"{name}={value}"' for name, value in session.items())}
        """
    )

    command = [downloads.program("sshd"), "-D", "-e", "-f", folder / "sshd_config"]
    command = ["env", *(f"{name}={value}" for name, value in accounts.items()), *command]
    if as_root:
        command = ["unshare", "--user", f"--map-user={uid}", f"--map-group={gid}", *command]
    with serve(command, log=node.log, ready=lambda: listening(address, node.port), env={"PATH": os.defpath}):
        yield node
