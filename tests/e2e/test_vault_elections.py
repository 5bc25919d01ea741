"""A play through a standby of a real raft cluster, while the active node steps down, is sealed or dies."""

import uuid

import pytest
import yaml

from tests.rig import release
from tests.rig.cluster import Cluster
from tests.rig.postgres import CREATE_USER, postgres
from tests.rig.proxy import Server
from tests.rig.steps import do

pytestmark = pytest.mark.any_core

EVENTS = {
    "step-down": lambda leader: leader.write("sys/step-down"),
    "seal": lambda leader: leader.write("sys/seal"),
    "SIGKILL": lambda leader: leader.kill(),
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    with postgres(folder / "postgres") as database, Cluster(folder) as cluster:
        leader = cluster.leader()
        database.mount(leader, "database")
        leader.write("database/roles/app", db_name="main", creation_statements=[CREATE_USER], default_ttl="1h")
        leader.put("app", {"user": "app"})
        cluster.database = database
        yield cluster


@pytest.mark.parametrize("event", EVENTS)
def test_a_play_with_default_settings_outlives_an_election(ansible, cluster, event):
    cluster.heal()
    leader, standby, name = cluster.leader(), cluster.standbys()[0], uuid.uuid4().hex
    work = {
        "read": ("vault_kv2_get", {"path": "app"}),
        "write": ("vault_kv2_write", {"path": f"{name}/written", "data": {"n": 1}}),
        "merge-a": ("vault_secret", {"path": f"secret/{name}/merged", "data": {"a": 1}, "merge": True}),
        "merge-b": ("vault_secret", {"path": f"secret/{name}/merged", "data": {"b": 2}, "merge": True}),
        "lease": ("vault_lease", {"path": "database/creds/app", "store": f"secret/{name}/lease"}),
        "declared": ("vault_resource", {"path": f"auth/approle/role/{name}", "data": {"token_ttl": "1h"}}),
        "login": ("vault_kv2_get", {"path": "app"}),
    }
    hosts = {host: {"ansible_connection": "local"} for host in work}
    hosts["login"] |= standby.approle()
    shared_login = standby.approle()

    def disturb(exchange):
        EVENTS[event](leader)
        exchange.reply(200, {"data": {}})

    with Server(disturb) as trigger:
        before = [
            do("log in", "vault_kv2_get", {"path": "app"}),
            do("disturb", "vault_read", {"path": "now", "url": trigger.url, "auth_method": "none"}),
        ]
        # Under `free`, every host starts its task while there is no active node.
        during = [do(host, *task, when=f"inventory_hostname == '{host}'") for host, task in work.items()]
        plays = [
            {"hosts": "read", "gather_facts": False, "tasks": before},
            {"hosts": "all", "gather_facts": False, "strategy": "free", "tasks": during},
        ]
        run = ansible.play(plays, "--forks=7", inventory={"all": {"hosts": hosts, "vars": shared_login}})

    results = {host: run.ok(host, host) for host in work}
    cluster.heal()
    vault = cluster.leader()
    assert vault.read(f"secret/data/{name}/written")["data"]["metadata"]["version"] == 1
    assert vault.get(f"{name}/merged") == {"a": 1, "b": 2}
    assert vault.read(f"auth/approle/role/{name}")["data"]["token_ttl"] == 3600
    record = vault.get(f"{name}/lease")
    assert cluster.database.logs_in(record["data"]["username"], record["data"]["password"])
    if event == "SIGKILL":  # After the other two, a node can take over before the play's next task has started.
        assert "no active node" in str([result.get("warnings") for result in results.values()])


def test_with_the_manuals_header_a_standby_forwards_no_write(ansible, cluster):
    cluster.heal()
    [setting] = [block for block in release.code_blocks("docs/vault.md", "yaml") if "No-Request-Forwarding" in block]
    write = {"path": "kv/direct", "data": {"n": 1}}
    no_redirects = {"environment": {"VAULT_DISABLE_REDIRECTS": "true"}}
    tasks = [
        do("direct", "vault_write", write, vars=yaml.safe_load(setting)),
        do("not forwarded", "vault_write", write, vars=yaml.safe_load(setting), **no_redirects),
        do("forwarded", "vault_write", write, **no_redirects),
    ]
    run = ansible.tasks(tasks, variables=cluster.standbys()[0].variables())
    assert run.ok("direct")["changed"]
    assert run.ok("forwarded")["changed"]
    assert f"redirects to {cluster.leader().url}" in run.failed("not forwarded")["msg"]


def test_a_cluster_without_a_quorum_is_unreachable_until_its_nodes_are_back(ansible, cluster):
    cluster.heal()
    leader, (standby, other) = cluster.leader(), cluster.standbys()
    variables = standby.variables()
    write = do("write", "vault_write", {"path": "kv/quorum", "data": {"n": 1}, "timeout": 2})
    leader.kill()
    other.kill()

    result = ansible.tasks([write], variables=variables).failed("write")
    assert result["reason"] == "unreachable"
    assert "standby" in result["msg"]
    assert "may have been applied" not in result["msg"]

    cluster.heal()
    ansible.tasks([write], variables=variables).ok("write")
