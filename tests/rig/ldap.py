"""A real OpenLDAP server, from Debian's package: installed, or unpacked into `.rig/slapd` by `.ci/run`."""

import contextlib
import os
import subprocess
from pathlib import Path

from . import downloads
from .process import free_port, listening, serve

SUFFIX = "dc=rig,dc=test"


def root():
    """Return the directory below which the package's files are, or None."""
    return next((root for root in (downloads.CACHE / "slapd", Path("/")) if (root / "usr/sbin/slapd").exists()), None)


@contextlib.contextmanager
def slapd(folder, user, password):
    """Serve one user, and yield the server's URL."""
    (folder / "data").mkdir(parents=True)
    config = folder / "slapd.conf"
    config.write_text(
        f'include "{root()}/etc/ldap/schema/core.schema"\ndatabase ldif\nsuffix "{SUFFIX}"\ndirectory "{folder}/data"\n'
    )
    entries = (
        f"dn: {SUFFIX}\nobjectClass: dcObject\nobjectClass: organization\ndc: rig\no: rig\n\n"
        f"dn: cn={user},{SUFFIX}\nobjectClass: person\ncn: {user}\nsn: {user}\nuserPassword: {password}\n"
    )
    program = root() / "usr/sbin/slapd"
    env = {"LD_LIBRARY_PATH": os.pathsep.join(map(str, root().glob("usr/lib/*-linux-gnu")))}
    subprocess.run([program, "-T", "add", "-f", config], input=entries, text=True, env=env, check=True)
    port = free_port()
    url = f"ldap://127.0.0.1:{port}"
    command = [program, "-d", "0", "-f", config, "-h", url]
    with serve(command, log=folder / "slapd.log", ready=lambda: listening("127.0.0.1", port), env=env):
        yield url
