"""One login for each identity in a run: kept alive, replaced when it is spent, and revoked unless the user needs it."""

import pytest

from tests.rig.process import wait_until
from tests.rig.steps import call, do, evaluate, local_hosts, look_up, value

SECRET = {"user": "app"}
CALLBACK = {"ANSIBLE_CALLBACKS_ENABLED": "gatehouse.core.controller"}


def read(name, variables=None, **options):
    return {**look_up(name, "vault_secret", "secret/logins", **options), "vars": variables or {}}


def tokens_of(audit, role):
    role_id = role["ansible_hashi_vault_role_id"]
    return [
        entry["auth"]["client_token"] for entry in audit.logins() if entry["request"]["data"].get("role_id") == role_id
    ]


@pytest.fixture(scope="module", autouse=True)
def secret(vault):
    vault.put("logins", SECRET)


def test_fifty_hosts_share_one_login_which_ends_with_the_run(ansible, vault):
    role, audit = vault.approle(secret_id_num_uses=1), vault.watch()
    tasks = [read("lookup"), do("task", "vault_kv2_get", {"path": "logins", "timeout": 9, "username": "unused"})]
    run = ansible.tasks(tasks, "--forks", 10, hosts=local_hosts(50), variables=role)

    assert [value(run, "lookup", host) for host in local_hosts(50)] == [SECRET] * 50
    assert [run.ok("task", host)["secret"] for host in local_hosts(50)] == [SECRET] * 50
    (token,) = audit.tokens()
    assert audit.paths().count("secret/data/logins") == 100
    assert audit.paths().count("sys/internal/ui/mounts/secret/logins") == 1
    wait_until(lambda: not vault.is_valid(token), "the token to be revoked")


def test_without_the_broker_each_call_logs_in_and_revokes(ansible, vault):
    role, audit = vault.approle(), vault.watch()
    run = ansible.tasks([read("one"), read("two")], variables=role, env={"GATEHOUSE_BROKER": "false"})
    assert value(run, "one") == value(run, "two") == SECRET
    assert [vault.is_valid(token) for token in audit.tokens()] == [False, False]


class TestOneRun:
    @pytest.fixture(scope="class", name="world")
    @classmethod
    def world(cls, module_ansible, vault):
        vault.mount_pki("leased", generate_lease=True)
        roles = {
            "renewed": vault.approle(token_ttl=10, secret_id_num_uses=1),
            "expiring": vault.approle(token_ttl=9, token_max_ttl=9),
            "counted": vault.approle(token_num_uses=2),
            "denied": vault.approle(
                token_policies=[vault.policy({"secret/data/logins": ["read"]})], token_no_default_policy=True
            ),
            "revoked": vault.approle(),
            "counted lease": vault.approle(token_num_uses=3),
        }
        issue = {"role_name": "any", "common_name": "a.test", "engine_mount_point": "leased"}
        own_accessor = call("vault_read", "auth/token/lookup-self") + ".data.accessor"
        revoke = {"path": "auth/token/revoke-accessor", "data": {"accessor": "{{ " + own_accessor + " }}"}}
        tasks = [
            *(read(f"{name} early", roles[name]) for name in ("renewed", "expiring")),
            {"ansible.builtin.pause": {"seconds": 11}},
            *(read(f"{name} late", roles[name]) for name in ("renewed", "expiring")),
            *(read(f"counted {number}", roles["counted"]) for number in range(5)),
            do("denied", "vault_kv2_get", {"path": "forbidden"}, vars=roles["denied"]),
            do(
                "revoke", "vault_write", {**revoke, "auth_method": "token", "token": vault.token}, vars=roles["revoked"]
            ),
            read("revoked", roles["revoked"]),
            do("counted lease", "vault_pki_generate_certificate", issue, vars=roles["counted lease"]),
            *(read("after the lease", roles["counted lease"]) for _ in range(3)),
            {**look_up("one use", "hashi_vault", "secret/data/logins"), "vars": vault.variables(num_uses=1)},
        ]
        audit = vault.watch()
        run = module_ansible.tasks(tasks, env=CALLBACK)
        return run, audit, lambda name: tokens_of(audit, roles[name]), roles

    def test_a_token_is_renewed_while_the_play_does_other_things(self, world):
        run, _, tokens, _ = world
        assert value(run, "renewed late") == SECRET
        assert len(tokens("renewed")) == 1

    def test_an_expired_token_is_replaced(self, world):
        run, _, tokens, _ = world
        assert value(run, "expiring late") == SECRET
        assert len(tokens("expiring")) == 2

    def test_a_used_up_token_is_replaced_before_vault_refuses_it(self, world):
        run, audit, tokens, _ = world
        assert [value(run, f"counted {number}") for number in range(5)] == [SECRET] * 5
        assert len(tokens("counted")) == 3
        assert not [
            entry
            for entry in audit.entries()
            if entry.get("error") and entry["request"].get("client_token") in tokens("counted")
        ]

    def test_a_revoked_token_is_replaced(self, world):
        run, _, tokens, _ = world
        run.ok("revoke")
        assert value(run, "revoked") == SECRET
        assert len(tokens("revoked")) == 2

    def test_a_denial_is_not_retried(self, world):
        run, audit, tokens, _ = world
        assert "Permission denied on 'secret/data/forbidden'" in run.failed("denied")["msg"]
        assert audit.paths().count("secret/data/forbidden") == len(tokens("denied")) == 1

    def test_the_last_use_of_a_token_that_holds_a_lease_is_not_spent(self, world, vault):
        assert vault.request(
            "POST", "sys/leases/lookup", {"lease_id": world[0].ok("counted lease")["data"]["lease_id"]}
        ).ok

    def test_a_token_with_one_use_is_good_for_one_read(self, world):
        assert value(world[0], "one use") == SECRET


def test_the_hosts_of_a_run_share_a_cached_read(ansible, vault):
    audit = vault.watch()
    run = ansible.tasks([read("read", cache_ttl=600)], hosts=local_hosts(3), variables=vault.variables())
    assert [value(run, "read", host) for host in local_hosts(3)] == [SECRET] * 3
    assert audit.paths().count("secret/data/logins") == 1


def test_hosts_with_different_identities_share_neither_token_nor_cached_read(ansible, vault):
    blind = vault.policy({"secret/data/other": ["read"]})
    hosts = {
        name: {"ansible_connection": "local", **vault.approle(**({} if number % 2 else {"token_policies": [blind]}))}
        for number, name in enumerate(local_hosts(6))
    }
    whoami = evaluate("token", call("vault_read", "auth/token/lookup-self") + ".data.id")
    audit = vault.watch()
    run = ansible.tasks([read("fill", cache_ttl=60), read("read", cache_ttl=60), whoami], hosts=hosts)

    for number, (name, role) in enumerate(hosts.items()):
        assert [value(run, "token", name)] == tokens_of(audit, role)
        assert run.event("read", name)["status"] == ("ok" if number % 2 else "failed")
