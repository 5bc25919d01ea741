"""A real PostgreSQL server on loopback, which asks every user for a password.

PostgreSQL refuses to run as root and wants its user in the machine's accounts, so it runs as sshd's nodes do.
"""

import contextlib
import dataclasses
import functools
import os
import signal
import subprocess
from pathlib import Path

from . import downloads
from .process import free_port, serve
from .sshd import NAMESPACE_ID

ADMIN, ADMIN_PASSWORD = "postgres", "rig-admin-password"
CREATE_USER = """CREATE ROLE "{{name}}" LOGIN PASSWORD '{{password}}' VALID UNTIL '{{expiration}}'"""


@functools.cache
def programs():
    return downloads.conda("postgres") / "bin"


@dataclasses.dataclass(frozen=True)
class Postgres:
    port: int

    @property
    def connection_url(self):
        """The address as Vault takes it. Its braces are Vault's own, so a play must mark it `!unsafe`."""
        return "postgresql://{{username}}:{{password}}@" + f"127.0.0.1:{self.port}/postgres?sslmode=disable"

    def _psql(self, statement, user, password):
        return subprocess.run(
            [programs() / "psql", "-XAtw", "-h", "127.0.0.1", "-p", str(self.port), "-d", "postgres"],
            input=statement,
            env={"PGUSER": user, "PGPASSWORD": password, "PGSSLMODE": "disable"},
            capture_output=True,
            text=True,
        )

    def sql(self, statement):
        """Run a statement as the administrator, and return its rows as lines."""
        done = self._psql(statement, ADMIN, ADMIN_PASSWORD)
        assert not done.stderr, done.stderr
        return done.stdout.splitlines()

    def logs_in(self, user, password):
        return self._psql("SELECT current_user", user, password).stdout.strip() == user

    def users(self):
        return self.sql("SELECT usename FROM pg_user")

    def add_user(self, name, password, rights=""):
        self.sql(f"""CREATE ROLE "{name}" LOGIN {rights} PASSWORD '{password}'""")

    def mount(self, vault, mount):
        """Mount Vault's database engine, with the connection `main` to this server."""
        vault.write(f"sys/mounts/{mount}", type="database")
        vault.write(
            f"{mount}/config/main",
            plugin_name="postgresql-database-plugin",
            allowed_roles="*",
            connection_url=self.connection_url,
            username=ADMIN,
            password=ADMIN_PASSWORD,
        )


@contextlib.contextmanager
def postgres(folder):
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    server, data = Postgres(free_port()), folder / "data"

    as_root = os.geteuid() == 0
    uid, gid = (NAMESPACE_ID, NAMESPACE_ID) if as_root else (os.getuid(), os.getgid())
    (folder / "passwd").write_text(f"{ADMIN}:x:{uid}:{gid}::{folder}:/bin/sh\n")
    (folder / "group").write_text(f"{ADMIN}:x:{gid}:\n")
    (folder / "password").write_text(ADMIN_PASSWORD)
    as_owner = [
        *(["unshare", "--user", f"--map-user={uid}", f"--map-group={gid}"] if as_root else []),
        *("env", f"LD_PRELOAD={downloads.nss_wrapper()}"),
        *(f"NSS_WRAPPER_PASSWD={folder / 'passwd'}", f"NSS_WRAPPER_GROUP={folder / 'group'}"),
    ]
    env = {"PATH": os.defpath}

    initdb = [programs() / "initdb", "--no-sync", "--auth=scram-sha-256", f"--pwfile={folder / 'password'}", data]
    subprocess.run([*as_owner, *initdb], env=env, stdout=subprocess.DEVNULL, check=True)
    settings = {
        "listen_addresses": "127.0.0.1",
        "port": server.port,
        "unix_socket_directories": "",
        "fsync": "off",
        # A killed server leaves shared memory behind, unless that is a file in its folder.
        "dynamic_shared_memory_type": "mmap",
    }
    command = [programs() / "postgres", "-D", data, *(f"--{name}={value}" for name, value in settings.items())]
    ready = functools.partial(server.logs_in, ADMIN, ADMIN_PASSWORD)
    with serve([*as_owner, *command], log=folder / "postgres.log", ready=ready, env=env) as process:
        yield server
        # An immediate shutdown frees the System V segment, which a kill would leave.
        process.send_signal(signal.SIGQUIT)
        process.wait()
