"""A play through a standby of a real raft cluster, while the active node steps down, is sealed or dies."""

import contextlib
import threading
import uuid

import pytest

from tests.rig import release
from tests.rig.cluster import Cluster
from tests.rig.postgres import CREATE_USER, postgres
from tests.rig.process import wait_until
from tests.rig.proxy import Balancer, Proxy, Server
from tests.rig.sshd import sshd
from tests.rig.steps import do

pytestmark = pytest.mark.any_core

EVENTS = {
    "step-down": lambda leader: leader.write("sys/step-down"),
    "seal": lambda leader: leader.write("sys/seal"),
    "SIGKILL": lambda leader: leader.kill(),
}
CLOSED = "http://127.0.0.1:1"
[NO_PROXY_RETRIES] = [block for block in release.code_blocks("docs/vault.md", "hcl") if "num_retries" in block]
[HEALTH_CHECK] = [block for block in release.code_blocks("docs/vault.md", "text") if "sys/health" in block]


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


@pytest.fixture(scope="module")
def hidden_cluster(tmp_path_factory):
    """A cluster whose api_addr the controller cannot reach."""
    with Cluster(tmp_path_factory.mktemp("hidden"), api_addr=CLOSED) as cluster:
        yield cluster


def at(url, **settings):
    """Return the variables of a host that reaches Vault at this address."""
    settings = {f"ansible_hashi_vault_{name}": item for name, item in {"url": url, **settings}.items()}
    return {"ansible_connection": "local", **settings}


def write_before_and_after(ansible, cluster, event, hosts, trusted_urls=(), others=None):
    """Let each host write once before the event and once right after it. Return the run, and the versions stored."""
    leader, name = cluster.leader(), uuid.uuid4().hex

    def disturb(exchange):
        EVENTS[event](leader)
        exchange.reply(200, {"data": {}})

    def write(when):
        return do(
            when,
            "vault_write",
            {"path": f"secret/data/{name}/{{{{ inventory_hostname }}}}", "data": {"data": {"when": when}}},
        )

    with Server(disturb) as trigger:
        disturbing = {"path": "now", "url": trigger.url, "auth_method": "none"}
        tasks = [write("before"), do("disturb", "vault_read", disturbing, run_once=True), write("after")]
        run = ansible.tasks(
            tasks,
            f"--forks={len(hosts)}",
            inventory={"writers": {"hosts": hosts}, "all": {"hosts": others or {}}},
            play={"hosts": "writers"},
            variables={"ansible_hashi_vault_token": leader.token},
            env={"ANSIBLE_HASHI_VAULT_TRUSTED_URLS": ",".join([trigger.url, *trusted_urls])} if trusted_urls else {},
        )
    cluster.heal()
    vault = cluster.leader()
    return run, {host: vault.read(f"secret/metadata/{name}/{host}")["data"]["current_version"] for host in hosts}


@pytest.mark.parametrize("limit", ["api_addr is unreachable", "api_addr is not in trusted_urls"])
def test_each_write_is_applied_once_without_a_route_to_the_active_node(ansible, hidden_cluster, tmp_path, limit):
    cluster = hidden_cluster
    cluster.heal()
    leader, (standby, other) = cluster.leader(), cluster.standbys()
    with contextlib.ExitStack() as stack:
        bastion = stack.enter_context(sshd(tmp_path / "bastion"))
        ansible.trust(bastion)
        # The balancer's first pick is the active node, which must not pass for the only one.
        balancer = stack.enter_context(Balancer([leader.url, standby.url, other.url]))
        hosts = {
            "standby": at(standby.url),
            "balancer": at(balancer.url),
            "via": at(standby.url, via="bastion"),
            "proxy": at(stack.enter_context(standby.behind("proxy", NO_PROXY_RETRIES))),
            "agent": at(stack.enter_context(standby.behind("agent", NO_PROXY_RETRIES))),
        }
        trusted_urls = []
        if "trusted_urls" in limit:
            del hosts["via"]  # With trusted_urls, a play may set via only for an https address.
            trusted_urls = [host["ansible_hashi_vault_url"] for host in hosts.values()]
        run, versions = write_before_and_after(
            ansible, cluster, "SIGKILL", hosts, trusted_urls, others={"bastion": bastion.variables}
        )

    for host in hosts:
        run.ok("after", host)
    assert versions == dict.fromkeys(hosts, 2)
    assert "no active node" in str([run.ok("after", host).get("warnings") for host in hosts])


@pytest.mark.parametrize("event", EVENTS)
def test_each_write_is_applied_once_behind_standbys_that_redirect_and_behind_vault_proxy(ansible, cluster, event):
    cluster.heal()
    leader, (standby, other) = cluster.leader(), cluster.standbys()
    # Raft cannot run without forwarding. This header makes its standbys act as if it were off.
    no_forwarding = {"X-Vault-No-Request-Forwarding": "true"}
    with contextlib.ExitStack() as stack:
        hosts = {
            "redirecting": at(stack.enter_context(Balancer([standby.url], no_forwarding)).url),
            "balancer": at(stack.enter_context(Balancer([standby.url, leader.url, other.url], no_forwarding)).url),
            "own-header": at(standby.url, headers=no_forwarding),
            # The manual advises this count for a sealed active node.
            "proxy": at(stack.enter_context(standby.behind("proxy", NO_PROXY_RETRIES)), retries=7),
            "agent": at(stack.enter_context(standby.behind("agent", NO_PROXY_RETRIES)), retries=7),
        }
        run, versions = write_before_and_after(ansible, cluster, event, hosts)

    for host in hosts:
        run.ok("after", host)
    assert versions == dict.fromkeys(hosts, 2)


def test_a_write_that_the_active_nodes_death_cuts_off_is_not_sent_again(ansible, cluster):
    """Vault fetches a JWT mount's keys while it handles the write of their address. So the test can kill it there."""
    cluster.heal()
    leader, standby, name = cluster.leader(), cluster.standbys()[0], uuid.uuid4().hex
    all_in_flight = threading.Barrier(2, action=leader.kill)

    def serve_keys(exchange):
        if leader.process.poll() is None:
            all_in_flight.wait(60)
        exchange.reply(200, {"keys": []})

    with Server(serve_keys) as keys, standby.behind("proxy", NO_PROXY_RETRIES) as proxy:
        hosts = {"standby": at(standby.url), "proxy": at(proxy)}
        for host in hosts:
            leader.write(f"sys/auth/{name}-{host}", type="jwt")
        write = {"path": f"auth/{name}-{{{{ inventory_hostname }}}}/config", "data": {"jwks_url": keys.url}}
        tasks = [
            do("cut off", "vault_write", write),
            do("next", "vault_write", {"path": f"kv/{name}", "data": {"n": 1}}),
        ]
        run = ansible.tasks(tasks, hosts=hosts, variables={"ansible_hashi_vault_token": leader.token})

    for host in hosts:
        assert run.failed("cut off", host)["reason"] == "unreachable"
        assert "may have been applied, so it was not sent again" in run.failed("cut off", host)["msg"]
        run.ok("next", host)
    assert len(keys.requests) == len(hosts)


def test_writes_to_the_active_node_need_no_probe(ansible, cluster):
    cluster.heal()
    writes = [do(f"write {number}", "vault_write", {"path": "kv/direct", "data": {"n": number}}) for number in range(2)]
    leader = cluster.leader()
    with Balancer([leader.url]) as balancer, Proxy(leader.url) as forward_proxy:
        hosts = {"balanced": at(balancer.url), "direct": at(leader.url, proxies=forward_proxy.url)}
        ansible.tasks(writes, hosts=hosts, variables={"ansible_hashi_vault_token": leader.token})

    def paths(server):
        return [request.path.partition("/v1/")[2] for request in server.requests]

    assert paths(forward_proxy) == ["sys/leader", "kv/direct", "kv/direct"]
    assert paths(balancer) == ["sys/leader"] * 3 + ["kv/direct", "kv/direct"]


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

    # The manual's health check keeps this standby in a load balancer's pool. The usual one does not.
    wait_until(lambda: standby.request("GET", "sys/health?standbyok=true").status_code == 474, "a lost heartbeat")
    assert standby.request("GET", HEALTH_CHECK.strip().removeprefix("/v1/")).status_code == 200

    cluster.heal()
    ansible.tasks([write], variables=variables).ok("write")
