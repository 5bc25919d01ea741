"""One login for each identity in a run: kept alive, replaced when it is spent, and revoked unless the user needs it."""

import time
import uuid

import pytest

from tests.rig.process import wait_until
from tests.rig.proxy import Proxy, Server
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
            "child": vault.approle(token_ttl=600),
            "wrap": vault.approle(),
            "lease": vault.approle(token_ttl=600),
            "short lease": vault.approle(token_ttl=7200),
            "counted lease": vault.approle(token_num_uses=3),
            "ageing": vault.approle(token_ttl=120, token_max_ttl=120),
            "login": vault.approle(),
            "own": vault.variables(),
        }
        issue = {"role_name": "any", "common_name": "a.test", "engine_mount_point": "leased"}
        own_accessor = call("vault_read", "auth/token/lookup-self") + ".data.accessor"
        revoke = {"path": "auth/token/revoke-accessor", "data": {"accessor": "{{ " + own_accessor + " }}"}}
        tasks = [
            *(read(f"{name} early", roles[name]) for name in ("renewed", "expiring", "ageing")),
            {"ansible.builtin.pause": {"seconds": 11}},
            do("late lease", "vault_pki_generate_certificate", {**issue, "ttl": "119s"}, vars=roles["ageing"]),
            *(read(f"{name} late", roles[name]) for name in ("renewed", "expiring")),
            *(read(f"counted {number}", roles["counted"]) for number in range(5)),
            do("denied", "vault_kv2_get", {"path": "forbidden"}, vars=roles["denied"]),
            do(
                "revoke", "vault_write", {**revoke, "auth_method": "token", "token": vault.token}, vars=roles["revoked"]
            ),
            read("revoked", roles["revoked"]),
            evaluate("child", call("vault_token_create", ttl="1h") + ".auth.client_token", vars=roles["child"]),
            do(
                "wrap",
                "vault_write",
                {"path": "sys/wrapping/wrap", "data": {"a": 1}, "wrap_ttl": "1m"},
                vars=roles["wrap"],
            ),
            do("lease", "vault_pki_generate_certificate", issue, vars=roles["lease"]),
            do("short lease", "vault_pki_generate_certificate", issue, vars=roles["short lease"]),
            do("counted lease", "vault_pki_generate_certificate", issue, vars=roles["counted lease"]),
            *(read("after the lease", roles["counted lease"]) for _ in range(3)),
            {**look_up("one use", "hashi_vault", "secret/data/logins"), "vars": vault.variables(num_uses=1)},
            read("before login", roles["login"]),
            evaluate("login", call("vault_login") + ".auth.client_token", vars=roles["login"]),
            read("own", roles["own"]),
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

    @pytest.mark.parametrize("name", ["child", "wrap", "lease"])
    def test_a_token_that_the_user_depends_on_is_not_revoked(self, world, vault, name):
        _, _, tokens, _ = world
        assert [vault.is_valid(token) for token in tokens(name)] == [True]

    def test_the_last_use_of_a_token_that_holds_a_lease_is_not_spent(self, world, vault):
        assert vault.request(
            "POST", "sys/leases/lookup", {"lease_id": world[0].ok("counted lease")["data"]["lease_id"]}
        ).ok

    def test_a_token_with_one_use_is_good_for_one_read(self, world):
        assert value(world[0], "one use") == SECRET

    def test_a_lease_that_outlasts_its_login_gets_a_warning(self, world):
        run = world[0]
        assert "it was issued for 600 seconds" in run.ok("lease")["warnings"][0]
        assert "lasts 3600 seconds" in run.ok("child")["warnings"][0]
        assert "ends sooner" in run.ok("late lease")["warnings"][0]
        assert run.ok("short lease")["warnings"] == []

    def test_vault_login_logs_in_afresh_and_its_token_is_the_users(self, world, vault):
        run, _, tokens, _ = world
        ours, users = tokens("login")
        assert value(run, "login") == users
        assert (vault.is_valid(ours), vault.is_valid(users)) == (False, True)

    def test_the_users_own_token_is_never_revoked(self, world, vault):
        run, _, _, roles = world
        assert value(run, "own") == SECRET
        assert vault.is_valid(roles["own"]["ansible_hashi_vault_token"])


def test_a_revoked_token_is_told_from_a_denial_where_vault_words_them_alike(ansible, vault):
    def older_vault(exchange):
        status, body = exchange.ask(vault.url)
        exchange.reply(status, {"errors": ["permission denied"]} if status == 403 else body)

    role, audit = vault.approle(token_policies=[vault.policy({"secret/data/logins": ["read"]})]), vault.watch()
    tasks = [
        look_up("denied", "vault_kv2_get", "forbidden"),
        do("revoke", "vault_write", {"path": "auth/token/revoke-self"}),
        read("revoked"),
    ]
    with Server(older_vault) as server:
        run = ansible.tasks(tasks, variables={**role, "ansible_hashi_vault_url": server.url})
    assert "Permission denied" in run.failed("denied")["msg"]
    assert value(run, "revoked") == SECRET
    assert len(audit.logins()) == 2


def test_a_wrong_password_is_tried_once_until_the_play_changes_the_account(ansible, vault):
    mount = uuid.uuid4().hex
    vault.write(f"sys/auth/{mount}", type="userpass")
    vault.write(f"auth/{mount}/users/ops", password="the right one", token_policies=["everything"])
    login = {"auth_method": "userpass", "mount_point": mount, "username": "ops", "password": "the new one"}
    change = {"path": f"auth/{mount}/users/ops/password", "data": {"password": "the new one"}, "token": vault.token}
    tasks = [
        read("wrong", **login),
        do("fresh", "vault_login", login),
        do("mend", "vault_write", change, run_once=True),
        read("right", **login),
    ]
    audit = vault.watch()
    run = ansible.tasks(tasks, hosts=local_hosts(8), env={"VAULT_ADDR": vault.url})

    for host in local_hosts(8):
        assert "invalid username or password" in run.failed("wrong", host)["msg"]
        assert "not tried again" in run.failed("fresh", host)["msg"]
        assert value(run, "right", host) == SECRET
    assert len(audit.logins()) == 2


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


def test_every_read_goes_to_vault_unless_cache_ttl_says_otherwise(ansible, vault):
    for path in ("cached", "other"):
        vault.put(path, {"n": 1})

    def get(name, path="cached", **options):
        return look_up(name, "vault_secret", f"secret/{path}", field="n", **options)

    behind_our_back = {
        "url": f"{vault.url}/v1/secret/data/cached",
        "method": "POST",
        "headers": {"X-Vault-Token": vault.token},
        "body": '{"data": {"n": 2}}',
    }
    tasks = [
        get("first", cache_ttl=600),
        get("other first", "other", cache_ttl=600),
        {"ansible.builtin.uri": behind_our_back, "run_once": True},
        get("cached", cache_ttl=600),
        look_up("cached by API path", "hashi_vault", "secret/data/cached:n", cache_ttl=600),
        get("fresh"),
        {"ansible.builtin.pause": {"seconds": 1}},
        {**get("too old", cache_ttl=1), "run_once": True},
        do("write", "vault_kv2_write", {"path": "cached", "data": {"n": 3}, "token": vault.token}, run_once=True),
        get("after our write", cache_ttl=600),
        get("other again", "other", cache_ttl=600),
        look_up("not KV", "vault_read", "sys/policies/acl/everything", cache_ttl=600),
    ]
    variables, audit = vault.variables(), vault.watch()
    run = ansible.tasks(
        tasks, hosts=local_hosts(3, ansible_python_interpreter="{{ ansible_playbook_python }}"), variables=variables
    )

    steps = ("first", "cached", "cached by API path", "fresh", "too old", "after our write")
    assert [value(run, step, "host0") for step in steps] == [1, 1, 1, 2, 2, 3]
    assert audit.paths().count("secret/data/other") == 1
    assert audit.paths().count("sys/policies/acl/everything") == 3


def test_a_listing_is_never_cached(ansible, vault):
    vault.write("kv/listed/a", n=1)
    names = call("vault_read", "kv/listed?list=true", cache_ttl=600) + ".data['keys']"
    write = do("write", "vault_write", {"path": "kv/listed/b", "data": {"n": 1}})
    run = ansible.tasks([evaluate("before", names), write, evaluate("after", names)], variables=vault.variables())
    assert (value(run, "before"), value(run, "after")) == (["a"], ["a", "b"])


def test_reads_at_once_share_a_slow_answer_about_the_mount_or_for_the_cache(ansible, vault):
    def slowly(exchange):
        time.sleep(2)
        exchange.reply(*exchange.ask(vault.url))

    paths = ("/mounts/secret/logins", "/data/logins")
    with Proxy(vault.url, {path: [slowly] for path in paths}) as proxy:
        task = look_up("read", "vault_secret", *["secret/logins"] * 4, url=proxy.url, cache_ttl=600)
        run = ansible.tasks([task], variables=vault.variables())
    assert value(run, "read") == [SECRET] * 4
    assert [proxy.count(path) for path in paths] == [1, 1]


@pytest.mark.parametrize("hosts", [1, 4])
def test_the_last_use_of_a_token_costs_no_host_its_lease(ansible, vault, hosts):
    def answer_late(exchange):
        answer = exchange.ask(vault.url)
        time.sleep(1)
        exchange.reply(*answer)

    mount = uuid.uuid4().hex
    vault.mount_pki(mount, generate_lease=True)
    issue = {"role_name": "any", "common_name": "a.test", "engine_mount_point": mount}
    # One host meets the last use after a read. Four meet it while the first lease is on its way.
    tasks = [read("read")] * (hosts == 1) + [do("lease", "vault_pki_generate_certificate", issue)]
    with Proxy(vault.url, {"/issue/any": [answer_late]}) as proxy:
        role = {**vault.approle(token_num_uses=2), "ansible_hashi_vault_url": proxy.url}
        run = ansible.tasks(tasks, hosts=local_hosts(hosts), variables=role, env=CALLBACK)
    for host in local_hosts(hosts):
        assert vault.request("POST", "sys/leases/lookup", {"lease_id": run.ok("lease", host)["data"]["lease_id"]}).ok


def test_a_lease_is_asked_for_once_where_no_token_could_keep_it(ansible, vault):
    mount = uuid.uuid4().hex
    vault.mount_pki(mount, generate_lease=True)
    issue = {"role_name": "any", "common_name": "a.test", "engine_mount_point": mount}
    role, audit = vault.approle(token_num_uses=1), vault.watch()
    run = ansible.tasks([do("lease", "vault_pki_generate_certificate", issue)], variables=role)
    assert "one use left" in run.failed("lease")["msg"]
    assert audit.paths().count(f"{mount}/issue/any") == 1
    assert "token_num_uses" in run.failed("lease")["msg"]
