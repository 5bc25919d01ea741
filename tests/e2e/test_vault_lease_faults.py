"""What `vault_lease` leaves behind when something comes between issuing a lease and storing it."""

import signal
import threading
import types

import pytest

from tests.rig.leases import Leases
from tests.rig.playbook import Ansible
from tests.rig.postgres import postgres
from tests.rig.process import kill_tree, wait_until
from tests.rig.proxy import Proxy, Server, forward
from tests.rig.steps import do, value

UNDONE = ("refused", "unsent", "creds-lost", "timed-out", "no-lookup", "no-renewal")


@pytest.fixture(scope="module")
def leases(vault, tmp_path_factory):
    with postgres(tmp_path_factory.mktemp("postgres")) as database:
        yield Leases(vault, database, "faulty")


def drop(exchange):
    exchange.close_connection = True


@pytest.fixture(scope="module")
def faulty(module_ansible, tmp_path_factory, vault, leases):
    for case in (*UNDONE, "rival", "rival-v1", "reply-lost", "stuck", "reissued", "unknown"):
        leases.role(case)
    task_has_ended = threading.Event()

    def lose_reply(exchange):
        exchange.ask(vault.url)
        drop(exchange)

    def fail(exchange):
        exchange.reply(500, {"errors": ["storage is full"]})

    def answer_late(exchange):
        answer = exchange.ask(vault.url)
        task_has_ended.wait(120)
        exchange.reply(*answer)

    def release(exchange):
        task_has_ended.set()
        wait_until(lambda: not leases.tokens("timed-out"), "the revocation")
        forward(exchange)

    def after_another_run(case, **options):
        def answer(exchange):
            with Ansible(tmp_path_factory.mktemp("rival")) as rival:
                rival.tasks(leases.tasks(case, **options)[:1], variables=vault.approle())
            forward(exchange)

        return answer

    faults = {
        "data/faulty/rival": [forward, forward, after_another_run("rival")],
        "creds/rival-v1": [after_another_run("rival-v1", store="kv/faulty")],
        "data/faulty/reply-lost": [forward, forward, lose_reply],
        "data/faulty/refused": [forward, forward, fail],
        "data/faulty/unsent": [forward, forward, drop],
        "data/faulty/unknown": [forward, forward, lose_reply, fail, fail],
        "creds/creds-lost": [lose_reply],
        "creds/timed-out": [answer_late],
        "sys/seal-status": [release],
        "delete/faulty/reissued": [after_another_run("reissued")],
    }

    def without(path):
        policy = vault.policy({path: ["deny"]})
        return {"vars": vault.approle(token_policies=["everything", policy])}

    tasks = [task for case in ("rival", "reply-lost", "reissued") for task in leases.tasks(case)]
    tasks += leases.tasks("rival-v1", store="kv/faulty")
    tasks += [leases.tasks(case)[0] for case in ("refused", "unsent", "creds-lost")]
    tasks += leases.tasks("no-lookup", keywords=without("auth/token/lookup-accessor"))[:1]
    tasks += leases.tasks("no-renewal", keywords=without("auth/token/renew-accessor"))[:1]
    unable = vault.policy(
        {"secret/data/*": ["read"], "sys/leases/revoke/*": ["deny"], "auth/token/revoke-self": ["deny"]}
    )
    tasks += leases.tasks("stuck", keywords={"vars": vault.approle(token_policies=["everything", unable])})[:1]
    tasks += leases.tasks("reissued", "revoke", state="revoked")[:1]
    tasks += leases.tasks("unknown", retries=0)[:1]
    tasks += leases.tasks("timed-out", keywords={"timeout": 5})[:1]
    tasks += [do("release", "vault_read", {"path": "sys/seal-status"})]
    audit = vault.watch()
    with Proxy(vault.url, faults) as proxy:
        variables = {**vault.approle(), "ansible_hashi_vault_url": proxy.url, "ansible_hashi_vault_timeout": 120}
        run = module_ansible.tasks(tasks, variables=variables)
    assert not any(faults.values())
    return types.SimpleNamespace(run=run, issued=lambda case: audit.paths().count(f"faulty/creds/{case}"))


@pytest.mark.parametrize("case", ["rival", "rival-v1"])
def test_the_run_that_loses_a_race_revokes_its_lease_and_takes_the_winners(faulty, leases, case):
    result = value(faulty.run, f"{case} result")
    assert (result["action"], faulty.issued(case)) == ("kept", 2)
    assert leases.live(case) == {result["lease_id"]}
    assert len(leases.tokens(case)) == 1
    assert leases.logs_in(result)


def test_a_lease_whose_record_was_stored_without_a_reply_is_kept(faulty, leases):
    result = value(faulty.run, "reply-lost result")
    assert (result["action"], result["lease_id"]) == ("issued", leases.record("reply-lost")["lease_id"])
    assert leases.logs_in(result)


def test_a_lease_that_may_have_been_stored_is_not_revoked(faulty, leases):
    faulty.run.failed("unknown")
    assert "may or may not have been stored" in " ".join(faulty.run.output.split())
    assert leases.logs_in(leases.record("unknown"))


@pytest.mark.parametrize("case", UNDONE)
def test_a_task_that_fails_before_storing_revokes_what_it_issued(faulty, leases, case):
    faulty.run.failed(case)
    faulty.run.ok("release")
    assert faulty.issued(case) == 1
    wait_until(lambda: not leases.live(case), "the revocation")
    assert (leases.record(case), leases.tokens(case)) == (None, [])


def test_a_lease_that_cannot_be_revoked_is_named(faulty, leases):
    [lease_id] = leases.live("stuck")
    assert 'path "secret/data/faulty/stuck"' in faulty.run.failed("stuck")["msg"]
    assert f"{lease_id} is not used, and could not be revoked" in " ".join(faulty.run.output.split())


def test_revoking_leaves_the_record_that_another_run_has_written_meanwhile(faulty, leases):
    assert faulty.run.ok("revoke")["action"] == "revoked"
    assert leases.live("reissued") == {leases.record("reissued")["lease_id"]}


def test_an_interrupted_run_revokes_what_it_issued(ansible, vault, leases):
    leases.role("interrupted")

    def stall(exchange):
        exchange.ask(vault.url)
        exchange.stall()

    with Proxy(vault.url, {"creds/interrupted": [stall]}) as proxy:
        variables = {**vault.approle(), "ansible_hashi_vault_url": proxy.url, "ansible_hashi_vault_timeout": 300}
        play = {"hosts": "localhost", "gather_facts": False, "vars": variables, "tasks": leases.tasks("interrupted")}
        process = ansible.start("playbook", ansible.write("playbook.yml", [play]))
        try:
            wait_until(lambda: leases.live("interrupted"), "the lease")
            process.send_signal(signal.SIGINT)
            wait_until(lambda: not leases.live("interrupted"), "the revocation")
        finally:
            kill_tree(process)
            process.stdout.close()
    assert (leases.record("interrupted"), leases.tokens("interrupted")) == (None, [])


def test_an_interrupted_run_keeps_a_lease_whose_record_is_stored(ansible, vault, leases):
    leases.role("stored")

    def stall_the_reply_to_the_write(exchange):
        answer = exchange.ask(vault.url)
        if exchange.command == "POST" and exchange.path.endswith("data/faulty/stored"):
            return exchange.stall()
        return exchange.reply(*answer)

    with Server(stall_the_reply_to_the_write) as proxy:
        variables = {**vault.approle(), "ansible_hashi_vault_url": proxy.url, "ansible_hashi_vault_timeout": 300}
        play = {"hosts": "localhost", "gather_facts": False, "vars": variables, "tasks": leases.tasks("stored")}
        process = ansible.start("playbook", ansible.write("playbook.yml", [play]))
        try:
            wait_until(lambda: leases.record("stored"), "the record")
            process.send_signal(signal.SIGINT)
            wait_until(lambda: process.poll() is not None and not ansible.brokers(), "the run's end")
        finally:
            kill_tree(process)
            process.stdout.close()
    assert leases.live("stored") == {leases.record("stored")["lease_id"]}
    assert leases.logs_in(leases.record("stored"))


def test_a_proxy_that_forces_its_token_is_refused_and_keeps_that_token(ansible, vault, leases):
    for case in ("forced", "direct", "passed-on", "bystander"):
        leases.role(case)
    with (
        vault.middleman("proxy", own_token="force") as (forcing, proxy_token),
        vault.middleman("proxy", own_token=True, cache=True) as (passing, _token),
    ):
        bystander = vault.request("GET", "faulty/creds/bystander", token=proxy_token).json()
        tasks = [
            *leases.tasks("misspelt", url=forcing, auth_method="none")[:1],
            *leases.tasks("forced", url=forcing, auth_method="none")[:1],
            *leases.tasks("direct"),
            *leases.tasks("passed-on", url=passing, auth_method="none"),
            *leases.tasks("passed-on", "rotated", url=passing, auth_method="none", rotate=True),
        ]
        run = ansible.tasks(tasks, variables=vault.variables())
        assert vault.is_valid(proxy_token)
        assert leases.logs_in(bystander)
    for case in ("misspelt", "forced"):
        assert "A proxy puts its own token on every request" in run.failed(case)["msg"]
    assert (leases.record("forced"), leases.live("forced")) == (None, set())
    wait_until(lambda: not leases.tokens("forced"), "the token's end")
    assert all(leases.logs_in(value(run, f"{case} result")) for case in ("direct", "passed-on", "rotated"))
    assert len(leases.live("passed-on")) == 2
