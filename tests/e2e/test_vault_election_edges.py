"""What else an election meets: a forbidden redirect, a proxy, and the end of the run. Also work that is only begun.

The faults are answers that a real raft cluster and a real Vault Proxy gave. test_vault_elections.py runs the cluster.
"""

import uuid

import pytest

from tests.rig.proxy import Proxy, Standby, forward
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
        "/lookup-self": [redirect(CLOSED), fail(NO_LEADER)],
        "/revoke-self": [applied_then_redirect],
    }
    status = {"path": "sys/remount/status/{{ move.data.data.migration_id }}"}
    tasks = [
        *map(write, ("unlisted", "proxy-refused", "proxy-cut")),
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


def test_the_end_of_the_run_waits_out_an_election_to_revoke_its_token(world, vault):
    run, _, [token] = world
    assert not vault.is_valid(token)
    assert "could not revoke" not in run.output


def test_work_that_vault_has_only_begun_gives_a_warning_whose_advice_works(world):
    run = world[0]
    assert "carries on in the background" in run.ok("tidy")["warnings"][0]
    assert f"sys/remount/status/{run.ok('move')['data']['data']['migration_id']}" in run.ok("move")["warnings"][0]
    assert run.ok("moved")["data"]["data"] == {"text": "moved"}


class TestCutOffWrites:
    """The active node is lost while a standby forwards a write, either before or after it has applied that write."""

    @pytest.fixture(scope="class", name="world")
    @classmethod
    def world(cls, module_ansible, vault):
        def after(first, answer):
            return lambda exchange: (first(exchange), answer(exchange))

        def apply(exchange):
            exchange.ask(vault.url)

        def overtake(_exchange):
            vault.put("cut/overtaken", {"other": "writer"})

        def secret(name, **options):
            arguments = {"path": f"secret/cut/{name}", "data": {"n": 1}, "merge": True, **options}
            return do(name, "vault_secret", arguments)

        def kv2_write(name, **options):
            return do(name, "vault_kv2_write", {"path": f"cut/{name}", "data": {"n": 1}, **options})

        cut = redirect(CLOSED)
        faults = {
            "/v1/secret/data/cut/plain": [after(apply, cut)],
            "/v1/secret/data/cut/new-leader": [after(apply, redirect(vault.url))],
            "/v1/secret/data/cut/nowhere": [
                after(apply, lambda it: it.reply(503, {"errors": ["no active Vault instance found"]}))
            ],
            "/v1/secret/data/cut/on-request": [after(apply, cut)],
            "/v1/secret/data/cut/cas": [after(apply, cut)],
            "/v1/secret/data/cut/cas-unapplied": [cut],
            "/v1/secret/data/cut/write-only": [after(apply, cut)],
            # vault_secret reads before it writes.
            "/v1/secret/data/cut/applied": [forward, after(apply, cut)],
            "/v1/secret/data/cut/lost": [forward, after(apply, fail("leadership lost"))],
            "/v1/secret/data/cut/unapplied": [forward, cut],
            "/v1/secret/data/cut/overtaken": [forward, after(overtake, cut)],
            "/renew-self": [cut],
        }
        write_only = vault.variables(policies=[vault.policy({"secret/data/*": ["create", "update"]})])
        tasks = [
            *map(kv2_write, ("plain", "new-leader", "nowhere")),
            kv2_write("on-request", retries={"total": 1, "allowed_methods": ["POST"]}),
            kv2_write("cas", cas=0),
            kv2_write("cas-unapplied", cas=0),
            kv2_write("write-only", cas=0, token=write_only["ansible_hashi_vault_token"]),
            *map(secret, ("applied", "lost", "unapplied", "overtaken")),
            do("renewal", "vault_write", {"path": "auth/token/renew-self"}),
        ]
        with Standby(vault.url, faults) as standby:
            variables = vault.variables() | {"ansible_hashi_vault_url": standby.url}
            return module_ansible.tasks(tasks, variables=variables), standby

    @staticmethod
    def versions(vault, case):
        return vault.read(f"secret/metadata/cut/{case}")["data"]["current_version"]

    @pytest.mark.parametrize("case", ["plain", "new-leader", "nowhere", "write-only"])
    def test_a_write_is_not_sent_again_and_its_error_says_so(self, world, vault, case):
        run, standby = world
        assert run.failed(case)["reason"] == "unreachable"
        assert "may have been applied, so it was not sent again" in run.failed(case)["msg"]
        assert standby.count(f"/v1/secret/data/cut/{case}") == self.versions(vault, case) == 1

    def test_a_write_is_sent_again_if_the_user_says_so(self, world, vault):
        world[0].ok("on-request")
        assert self.versions(vault, "on-request") == 2

    @pytest.mark.parametrize("case", ["cas", "cas-unapplied", "applied", "lost", "unapplied"])
    def test_a_write_with_check_and_set_is_applied_once_and_reports_its_change(self, world, vault, case):
        assert world[0].ok(case)["changed"]
        assert (vault.get(f"cut/{case}"), self.versions(vault, case)) == ({"n": 1}, 1)

    def test_the_result_of_a_write_whose_reply_was_lost_names_its_version(self, world):
        assert world[0].ok("cas")["raw"]["data"]["version"] == 1

    def test_another_writers_version_is_not_taken_for_ours(self, world, vault):
        assert world[0].ok("overtaken")["changed"]
        assert vault.get("cut/overtaken") == {"other": "writer", "n": 1}

    def test_a_renewal_is_sent_again(self, world):
        run, standby = world
        run.ok("renewal")
        assert standby.count("/renew-self") == 2

    def test_the_reads_before_a_write_carry_no_token(self, world):
        reads = [request for request in world[1].requests if request.path.endswith(("/sys/leader", "/ui/mounts"))]
        assert {request.headers["X-Vault-Token"] for request in reads} == {None}


def test_a_write_whose_probe_fails_is_not_said_to_have_been_applied(ansible, vault):
    def hang_up(exchange):
        exchange.close_connection = True

    def to_itself(exchange):
        redirect(standby.url)(exchange)

    answers = [hang_up, fail(PROXY_CUT), fail("leadership lost"), *[to_itself] * 6]
    with Standby(vault.url, {"/ui/mounts": answers}) as standby:
        variables = vault.variables() | {"ansible_hashi_vault_url": standby.url}
        run = ansible.tasks([write("unsent"), write("after-the-election")], variables=variables)

    assert "was cut before the reply was whole" in run.failed("unsent")["msg"]
    assert "may have been applied" not in run.failed("unsent")["msg"]
    run.ok("after-the-election")
    assert (standby.count("/kv/unsent"), standby.count("/kv/after-the-election"), answers) == (0, 1, [])
