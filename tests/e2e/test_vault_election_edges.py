"""What else an election meets: a forbidden redirect, a proxy, and the end of the run. Also work that is only begun.

The faults are answers that a real raft cluster and a real Vault Proxy gave. test_vault_elections.py runs the cluster.
"""

import threading
import uuid

import pytest

from tests.rig.proxy import Proxy
from tests.rig.steps import do

pytestmark = pytest.mark.any_core

CLOSED, UNLISTED = "http://127.0.0.1:1", "http://127.0.0.1:2"
NO_LEADER = "local node not active but active cluster node not found"
PROXY_REFUSED = f'failed to get the response: Post "{CLOSED}/v1/kv": dial tcp 127.0.0.1:1: connect: connection refused'
PROXY_CUT = f'failed to get the response: Post "{CLOSED}/v1/kv": EOF'


def fail(error):
    return lambda exchange: exchange.reply(500, {"errors": [error]})


def redirect(to):
    return lambda exchange: exchange.reply(307, headers={"Location": to + exchange.path})


def write(name, **options):
    return do(name, "vault_write", {"path": f"kv/{name}", "data": {"text": name.upper()}, **options})


@pytest.fixture(scope="module")
def world(module_ansible, vault):
    def applied_then_redirect(exchange):
        exchange.ask(vault.url)
        redirect(CLOSED)(exchange)

    mount = uuid.uuid4().hex
    vault.write(f"sys/mounts/{mount}", type="kv")
    vault.write(f"{mount}/app", text="moved")
    faults = {
        "/kv/unlisted": [redirect(UNLISTED)] * 2,
        "/kv/unlisted-for-good": [redirect(UNLISTED)] * 9,
        "/kv/proxy-refused": [fail(PROXY_REFUSED)] * 2,
        "/kv/proxy-down": [fail(PROXY_REFUSED)] * 9,
        "/kv/proxy-cut": [fail(PROXY_CUT)],
        "/kv/counted": [fail(NO_LEADER)] * 4,
        "/kv/twice": [applied_then_redirect],
        "/lookup-self": [redirect(CLOSED), fail(NO_LEADER)],
        "/revoke-self": [applied_then_redirect],
    }
    status = {"path": "sys/remount/status/{{ move.data.data.migration_id }}"}
    tasks = [
        *map(write, ("unlisted", "proxy-refused", "proxy-cut", "twice")),
        *(write(name, timeout=1) for name in ("unlisted-for-good", "proxy-down")),
        write("counted", timeout=1, retries=5),
        do("tidy", "vault_write", {"path": "auth/token/tidy"}),
        do("move", "vault_write", {"path": "sys/remount", "data": {"from": mount, "to": f"{mount}2"}}, register="move"),
        do("wait", "vault_read", status, register="it", until="it.data.data.migration_info.status == 'success'"),
        do("moved", "vault_read", {"path": f"{mount}2/app"}),
    ]
    with Proxy(vault.url, faults) as standby:
        variables = vault.approle() | {"ansible_hashi_vault_url": standby.url}
        env = {
            "ANSIBLE_HASHI_VAULT_TRUSTED_URLS": f"{standby.url},{CLOSED}",
            "ANSIBLE_CALLBACKS_ENABLED": "gatehouse.core.controller",
        }
        audit = vault.watch()
        return module_ansible.tasks(tasks, variables=variables, env=env), standby, audit.tokens()


@pytest.mark.parametrize("case", ["unlisted", "proxy-refused"])
def test_an_election_is_waited_out_under_trusted_urls_and_behind_a_proxy(world, vault, case):
    world[0].ok(case)
    assert vault.read(f"kv/{case}")["data"] == {"text": case.upper()}


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("unlisted-for-good", f"{UNLISTED} is not in trusted_urls"),
        ("proxy-down", "got no answer from Vault"),
        ("proxy-cut", "may have been applied, so it was not sent again"),
    ],
)
def test_what_cannot_be_waited_out_is_unreachable_with_its_cause(world, case, words):
    run, standby, _ = world
    assert run.failed(case)["reason"] == "unreachable"
    assert words in run.failed(case)["msg"]
    assert standby.count("/kv/proxy-cut") == 1


def test_a_count_of_retries_still_applies_after_the_wait_for_an_election(world):
    world[0].ok("counted")


def test_a_write_that_a_standby_may_have_forwarded_is_sent_again_with_a_warning(world):
    assert "may be applied twice" in world[0].ok("twice")["warnings"][0]


def test_the_end_of_the_run_waits_out_an_election_to_revoke_its_token(world, vault):
    run, _, [token] = world
    assert not vault.is_valid(token)
    assert "could not revoke" not in run.output


def test_work_that_vault_has_only_begun_gives_a_warning_whose_advice_works(world):
    run = world[0]
    assert "carries on in the background" in run.ok("tidy")["warnings"][0]
    assert f"sys/remount/status/{run.ok('move')['data']['data']['migration_id']}" in run.ok("move")["warnings"][0]
    assert run.ok("moved")["data"]["data"] == {"text": "moved"}


@pytest.mark.parametrize(("data", "sent"), [({"text": "plain"}, 1), ({"text": "guarded", "options": {"cas": 0}}, 2)])
def test_a_write_that_left_while_the_active_node_still_answered_is_not_sent_again(ansible, vault, data, sent):
    has_arrived, other_has_finished = threading.Event(), threading.Event()

    def cut_off(exchange):
        has_arrived.set()
        other_has_finished.wait(60)
        redirect(CLOSED)(exchange)

    def after_the_write_has_left(exchange):
        has_arrived.wait(60)
        exchange.reply(200, {"data": {}})

    def last(exchange):
        other_has_finished.set()
        exchange.reply(200, {"data": {}})

    faults = {"/kv/in-flight": [cut_off], "/kv/first": [after_the_write_has_left], "/kv/second": [last]}
    tasks = [
        write("in-flight", data=data) | {"when": "inventory_hostname == 'writer'"},
        *(
            do(name, "vault_read", {"path": f"kv/{name}"}, when="inventory_hostname == 'reader'")
            for name in ("first", "second")
        ),
    ]
    with Proxy(vault.url, faults) as standby:
        variables = {**vault.variables(), "ansible_hashi_vault_url": standby.url}
        hosts = {name: {"ansible_connection": "local"} for name in ("writer", "reader")}
        run = ansible.tasks(tasks, variables=variables, hosts=hosts, play={"strategy": "free"})

    assert standby.count("/kv/in-flight") == sent
    if sent == 1:
        assert "may have been applied, so it was not sent again" in run.failed("in-flight", "writer")["msg"]
