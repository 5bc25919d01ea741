"""docs/compromised-node.md, run as printed while an application keeps logging in to PostgreSQL."""

import contextlib
import json
import shlex
import threading

from tests.rig import cores, release
from tests.rig.postgres import CREATE_USER, postgres
from tests.rig.process import wait_until
from tests.rig.sshd import sshd
from tests.rig.vault import Vault

PAGE = "docs/compromised-node.md"


def files_of(node):
    return {path.name: path.read_text() for path in (node.home / "app").iterdir()}


def credential_of(node):
    stored = json.loads((node.home / "app/database.json").read_text())
    return stored["username"], stored["password"]


@contextlib.contextmanager
def application(node, database):
    """Log in again and again with whatever the node holds. Yield the list of each attempt's user and outcome."""
    attempts, stop = [], threading.Event()

    def log_in():
        while not stop.wait(0.1):
            try:
                user, password = credential_of(node)
                attempts.append((user, database.logs_in(user, password)))
            except (OSError, ValueError) as error:
                attempts.append((repr(error), False))

    thread = threading.Thread(target=log_in)
    thread.start()
    try:
        yield attempts
    finally:
        stop.set()
        thread.join()


def test_the_node_loses_everything_and_no_login_of_the_application_fails(ansible, tmp_path):
    site, revoke = release.playbooks(PAGE)
    withdraw, rotate, revoke_replaced, audit = (shlex.split(line)[1:] for line in release.code_blocks(PAGE, "sh"))
    ansible.write("group_vars/all.yml", release.code_blocks(PAGE, "yaml")[0])
    ansible.write("site.yml", site)
    ansible.write("revoke.yml", revoke)

    with contextlib.ExitStack() as stack:
        vault = stack.enter_context(Vault(tmp_path / "vault"))
        database = stack.enter_context(postgres(tmp_path / "postgres"))
        database.mount(vault, "database")
        vault.write("database/roles/app", db_name="main", creation_statements=[CREATE_USER], default_ttl="72h")
        web1, web2 = (stack.enter_context(sshd(tmp_path / name)) for name in ("web1", "web2"))
        hosts = {
            node.folder.name: {
                **node.variables,
                "node_enroll_attestor": "host_key",
                "node_enroll_host_key": node.host_key.read_text(),
                "node_enroll_host_key_files": [str(node.host_key)],
            }
            for node in (web1, web2)
        }
        ansible.write("inventory.yml", {"all": {"vars": vault.approle()}, "web": {"hosts": hosts}})

        def run(words, **options):
            done = ansible.run("playbook", "-i", "inventory.yml", *words, **options)
            assert cores.warnings_in(done.output) == []
            return done

        run(["site.yml"])
        stolen, leaked = files_of(web2), credential_of(web2)
        assert files_of(web1) == stolen
        with application(web1, database) as attempts:
            assert run(withdraw).ok("Withdraw the nodes")["exposed"] == ["secret/app/config", "secret/app/lease"]
            assert run(audit, check=False).returncode == 2
            run(rotate)
            assert database.logs_in(*leaked)
            run(revoke_replaced)
            assert not database.logs_in(*leaked)
            run(audit)
            count = len(attempts)
            wait_until(lambda: len(attempts) > count, "a last login")

        assert set(attempts) == {(leaked[0], True), (credential_of(web1)[0], True)}
        assert files_of(web2) == stolen
        assert set(files_of(web1).values()).isdisjoint(stolen.values())
