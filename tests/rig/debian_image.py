"""The root file system of the real host: Debian with systemd, PAM, sudo and the packaged sshd.

`python -m tests.rig.debian_image` builds it once, into `.rig/debian`. That needs root and debootstrap, on a machine
that runs Debian itself: the image has the machine's release, from the mirror that apt is configured for.
"""

import os
import shutil
import subprocess
import sys

from . import downloads

NAME = "debian"
PACKAGES = ("systemd", "systemd-sysv", "dbus", "libpam-systemd", "openssh-server", "sudo", "python3", "openssl")
# Whatever the build mounts or starts ends with these namespaces.
ISOLATED = ("unshare", "--mount", "--pid", "--fork", "--uts", "--ipc", "--kill-child")


def find():
    """Return the image's folder, or None if it has not been built from the present list of packages."""
    done = downloads.CACHE / f"{NAME}.done"
    if done.exists() and done.read_text() == downloads.fingerprint(PACKAGES):
        return (downloads.CACHE / NAME).resolve()
    return None


def build():
    """Return the image's folder, and build it first if need be."""
    return downloads.once(NAME, _fill, PACKAGES)


def _fill(root):
    mirror, release = _apt_source()
    print(f"Building an image of Debian {release}", file=sys.stderr)
    _run("debootstrap", "--variant=minbase", release, root, mirror)

    # debootstrap's own --include is many times slower than apt. The policy keeps packages from starting services.
    policy = root / "usr/sbin/policy-rc.d"
    policy.write_text("#!/bin/sh\nexit 101\n")
    policy.chmod(0o755)
    shutil.copy("/etc/hosts", root / "etc/hosts")
    install = ["apt-get", "install", "-qq", "--no-install-recommends", "-o", "Dpkg::Options::=--force-unsafe-io"]
    _run(f"--root={root}", "--mount-proc", *install, *PACKAGES)
    _run(f"--root={root}", "apt-get", "clean")
    policy.unlink()
    (root / "etc/hosts").write_text("127.0.0.1 localhost\n")
    (root / "etc/resolv.conf").write_text("")


def _apt_source():
    """Return the address and the release of the Debian archive that this machine's apt uses."""
    command = ["apt-get", "indextargets", "--format", "$(REPO_URI) $(CODENAME)", "Label: Debian"]
    found = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    # Suites such as bookworm-updates hold only a few packages.
    sources = [line.split() for line in found if "-" not in line.split()[1]]
    if not sources:
        raise SystemExit("apt knows no Debian archive. Run apt-get update, on a machine that runs Debian.")
    return sources[0]


def _run(*command):
    environment = {**os.environ, "DEBIAN_FRONTEND": "noninteractive", "LC_ALL": "C"}
    subprocess.run([*ISOLATED, *map(str, command)], env=environment, stdout=subprocess.DEVNULL, check=True)


if __name__ == "__main__":
    print(build())
