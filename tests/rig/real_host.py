"""A real host: Debian with systemd as pid 1, PAM, sudo and the packaged sshd, in namespaces of its own.

Its sshd has the stock configuration, and so port 22. Therefore the host, the controller and the servers all run
inside `private_network()`, which has only loopback.
"""

import contextlib
import ctypes
import dataclasses
import os
import shlex
import socket
import struct
import subprocess
import uuid
from fcntl import ioctl
from pathlib import Path

import psutil

from . import debian_image
from .missing import skip_or_fail
from .process import listening, serve, wait_until
from .sshd import generate_key

BOOT_SCRIPT = Path(__file__).with_suffix(".sh")
PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
USER = "admin"
CLONE_NEWNET = 0x40000000
SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def require():
    """Skip the calling test if this machine cannot run the host. In CI, fail instead."""
    if os.geteuid() != 0:
        obstacle = "the real host needs root"
    elif not _cgroup2():
        obstacle = "the real host needs a writable cgroup2 file system"
    elif not debian_image.find():
        obstacle = "the real host needs its image. Install debootstrap, and run: python3 -m tests.rig.debian_image"
    else:
        return
    skip_or_fail(obstacle)


@contextlib.contextmanager
def private_network():
    """Move this thread to a new network namespace. The threads and processes that it starts there stay in it."""
    libc = ctypes.CDLL(None, use_errno=True)

    def check(status):
        if status != 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))

    with open("/proc/thread-self/ns/net") as original:
        check(libc.unshare(CLONE_NEWNET))
        try:
            with socket.socket() as handle:
                ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
            yield
        finally:
            check(libc.setns(original.fileno(), CLONE_NEWNET))


@dataclasses.dataclass(frozen=True)
class RealHost:
    """A running host. `admin` logs in with `client_key`, and has sudo without a password."""

    address: str
    client_key: Path
    init_pid: int

    @property
    def variables(self):
        """The inventory variables that reach this host. Its port, Python and host keys are where Ansible expects."""
        return {
            "ansible_host": self.address,
            "ansible_user": USER,
            "ansible_ssh_private_key_file": str(self.client_key),
        }

    @property
    def known_hosts_line(self):
        return f"{self.address} {self.run('cat /etc/ssh/ssh_host_ed25519_key.pub')}\n"

    def run(self, script, *, check=True):
        """Run shell commands as root on the host, without ssh, and return their output."""
        enter = ["nsenter", f"--target={self.init_pid}", "--mount", "--pid", "--uts", "--ipc", "--cgroup", "--root"]
        done = subprocess.run(
            [*enter, "--wd", "sh", "-ec", script],
            env={"PATH": PATH},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()


@contextlib.contextmanager
def boot(folder, instance, setup=""):
    """Run a new host as an instance of the rig's AWS. `setup` holds shell commands to run on it before it boots."""
    assert [name for _index, name in socket.if_nameindex()] == ["lo"], "boot a host only inside private_network()"
    (folder / "mounts").mkdir(parents=True)
    generate_key(client_key := folder / "client_key")
    environment = {"AWS_EC2_METADATA_DISABLED": "true", **instance.env}
    provision = f"""
        echo node > /etc/hostname
        echo 127.0.1.1 node >> /etc/hosts
        printf '%s\\n' {shlex.join(f"{name}={value}" for name, value in environment.items())} > /etc/environment
        useradd --create-home --shell /bin/bash {USER}
        echo '{USER} ALL=(ALL) NOPASSWD:ALL' > /etc/sudoers.d/{USER}
        mkdir /home/{USER}/.ssh
        echo {shlex.quote(client_key.with_suffix(".pub").read_text().strip())} > /home/{USER}/.ssh/authorized_keys
        {setup}
    """
    with _child_cgroup() as cgroup:
        join_cgroup = ["sh", "-ec", 'echo $$ > "$0/cgroup.procs"; exec "$@"', cgroup]
        unshare = ["unshare", "--mount", "--pid", "--fork", "--uts", "--ipc", "--cgroup", "--kill-child"]
        with serve(
            [*join_cgroup, *unshare, "sh", BOOT_SCRIPT, debian_image.find(), folder / "mounts", provision],
            log=folder / "console.log",
            ready=lambda: listening(instance.address, 22),
            env={"PATH": PATH},
        ) as process:
            [init] = psutil.Process(process.pid).children()
            host = RealHost(instance.address, client_key, init.pid)
            state = host.run("systemctl is-system-running --wait", check=False)
            assert state == "running", host.run("systemctl --failed")
            yield host


def _cgroup2():
    """Return this process's folder in the cgroup2 file system, or None if there is none that it may write."""
    mounts = [each.mountpoint for each in psutil.disk_partitions(all=True) if each.fstype == "cgroup2"]
    own = [line[len("0::/") :] for line in Path("/proc/self/cgroup").read_text().splitlines() if line.startswith("0::")]
    if mounts and own and os.access(Path(mounts[0], own[0]), os.W_OK):
        return Path(mounts[0], own[0])
    return None


@contextlib.contextmanager
def _child_cgroup():
    """Make a cgroup for the host's systemd to manage, and remove it afterwards with all that systemd has added."""
    cgroup = _cgroup2() / f"rig-{uuid.uuid4().hex}"
    cgroup.mkdir()
    try:
        yield cgroup
    finally:
        wait_until(lambda: "populated 0" in (cgroup / "cgroup.events").read_text(), "the host's processes to end")
        for folder, _folders, _files in os.walk(cgroup, topdown=False):
            os.rmdir(folder)
