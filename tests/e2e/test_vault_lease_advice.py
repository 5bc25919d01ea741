"""The advice of the tasks that need a real database, followed to success. The tasks run in this process."""

import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from ansible_collections.gatehouse.core.plugins.plugin_utils._broker.caller import NOBODY

from tests.rig.engines import Run
from tests.rig.leases import Leases
from tests.rig.postgres import CREATE_USER, postgres
from tests.rig.proxy import Proxy, Server

pytestmark = pytest.mark.any_core


@pytest.fixture(scope="module")
def leases(vault, tmp_path_factory):
    with postgres(tmp_path_factory.mktemp("postgres")) as database:
        yield Leases(vault, database, "advised")


def options(case, **given):
    defaults = {"state": "present", "rotate": False, "revoke_replaced": False}
    chosen = {"path": f"advised/creds/{case}", "store": f"secret/advised/{case}", **defaults, **given}
    return {name: value for name, value in chosen.items() if value is not None}


@pytest.fixture
def lease(vault):
    """Perform `vault_lease` for a case, in a run of its own."""

    def perform(case, url=vault.url, caller=None, **given):
        return Run(url, vault.token).task("vault_lease", options(case, **given), caller=caller)

    return perform


def bring_to_its_maximum(leases, case):
    leases.age(case, 900)
    leases.role(case, max_ttl=1000, default_ttl=1000)


def test_an_empty_store_gets_a_lease_once_path_is_given(leases, lease):
    leases.role("empty")
    assert "give path to issue one" in lease("empty", path=None, revoke_replaced=True)["msg"]
    assert leases.logs_in(lease("empty", revoke_replaced=True))


def test_rotating_and_revoking_work_as_two_tasks(leases, lease):
    leases.role("apart")
    old = lease("apart")
    assert "then revoke in a later task" in lease("apart", rotate=True, revoke_replaced=True)["msg"]
    new = lease("apart", rotate=True)
    lease("apart", revoke_replaced=True)
    assert (leases.logs_in(old), leases.logs_in(new)) == (False, True)


def test_the_next_run_revokes_what_revoke_replaced_had_to_replace(leases, lease):
    leases.role("spared")
    old = lease("spared")
    bring_to_its_maximum(leases, "spared")
    new = lease("spared", revoke_replaced=True)
    assert "run with revoke_replaced again" in new["warnings"][0]
    assert leases.logs_in(old)
    assert lease("spared", revoke_replaced=True)["warnings"] == []
    assert (leases.logs_in(old), leases.logs_in(new)) == (False, True)


def test_without_the_broker_no_host_revokes_what_another_has_just_replaced(leases, lease):
    leases.role("unshared")
    old = lease("unshared", caller=NOBODY, revoke_replaced=True)
    bring_to_its_maximum(leases, "unshared")
    hosts = [lease("unshared", caller=NOBODY, revoke_replaced=True) for _host in range(2)]
    assert leases.live("unshared") == {old["lease_id"]}
    assert all("Run the task without revoke_replaced" in result["msg"] for result in hosts)

    new = lease("unshared", caller=NOBODY)
    assert "msg" not in lease("unshared", caller=NOBODY, revoke_replaced=True)
    assert leases.live("unshared") == {new["lease_id"]}


def test_a_lease_that_may_have_been_stored_can_be_revoked_by_hand(vault, leases, lease):
    leases.role("unknown")
    writes = []

    def fail_from_the_write_on(exchange):
        if exchange.path.endswith("data/advised/unknown") and (writes or exchange.command == "POST"):
            writes.append(exchange.command)
            return exchange.reply(500, {"errors": ["storage is full"]})
        return exchange.reply(*exchange.ask(vault.url))

    with Server(fail_from_the_write_on) as proxy:
        result = Run(proxy.url, vault.token).task("vault_lease", options("unknown"), retries=0)
    [doubtful] = re.findall(r"The lease (\S+) may or may not have been stored", "".join(result["warnings"]))
    current = lease("unknown")["lease_id"]
    assert leases.live("unknown") == {doubtful, current}
    env = {"VAULT_ADDR": vault.url, "VAULT_TOKEN": vault.token, "HOME": str(vault.folder)}
    subprocess.run([vault.program, "lease", "revoke", "-sync", doubtful], env=env, check=True)
    assert leases.live("unknown") == {current}


def test_a_static_role_takes_another_user_once_it_is_removed(vault, leases):
    run, path = Run(vault.url, vault.token), "advised/static-roles/app"
    for user in ("first", "second"):
        leases.database.add_user(user, "unknown")
    role = {"db_name": "main", "rotation_period": "1d"}
    run.resource(path, role | {"username": "first"})
    assert "remove the role first" in run.resource(path, role | {"username": "second"})["msg"]
    run.resource(path, state="absent")
    assert run.resource(path, role | {"username": "second"})["data"]["username"] == "second"


def test_hosts_take_turns_to_rotate_whichever_task_and_spelling_of_the_address_they_use(vault, leases):
    leases.database.add_user("shared", "first-password", "SUPERUSER")
    connection = {"plugin_name": "postgresql-database-plugin", "connection_url": leases.database.connection_url}
    vault.write("advised/config/shared", **connection, username="shared", password="first-password", allowed_roles="*")
    vault.write("advised/roles/shared", db_name="shared", creation_statements=[CREATE_USER])
    tasks = 3 * [
        ("vault_write", {"path": "advised/rotate-root/shared", "data": {}}),
        ("vault_database_rotate_root_credentials", {"engine_mount_point": "advised", "connection_name": "shared"}),
    ]
    with Proxy(vault.url, delay=0.1) as proxy, ThreadPoolExecutor(len(tasks)) as hosts:
        run = Run(proxy.url, vault.token)
        urls = 2 * [proxy.url.replace("http", scheme) for scheme in ("http", "HTTP", "Http")]
        results = list(hosts.map(lambda task, url: run.task(*task, url=url), tasks, urls))
    assert [result.get("msg") for result in results] == [None] * len(tasks)
    assert vault.request("GET", "advised/creds/shared").ok
