"""What a run's tasks do to its logins: which token serves them, which one outlasts the run, and what is warned of."""

import time

import pytest

from tests.rig.engines import as_settings
from tests.rig.proxy import Proxy, Server

SECRET = {"user": "app"}
READ = "secret_get", {"path": "secret/app"}
WRAP = "vault_write", {"path": "sys/wrapping/wrap", "data": {"a": 1}, "wrap_ttl": "1m"}
WRAPPED_LEASE = "vault_write", {"path": "leased/issue/any", "data": {"common_name": "a.test"}, "wrap_ttl": "1m"}


def certificate(**options):
    """Return a task that fetches a lease, which lasts an hour unless `ttl` is given."""
    names = {"common_name": "a.test", "alt_names": [], "ip_sans": [], "uri_sans": [], "other_sans": []}
    return "vault_pki_generate_certificate", {"engine_mount_point": "leased", "role_name": "any", **names, **options}


def child_token(**options):
    return "vault_token_create", options


@pytest.fixture(autouse=True)
def secret(vault):
    vault.put("app", SECRET)


@pytest.fixture
def valid_logins(vault, audit):
    """Return a function that tells, for each login of the test, whether its token is still valid."""
    return lambda: [vault.is_valid(token) for token in audit.tokens()]


@pytest.mark.parametrize("task", [child_token(ttl="1h"), WRAP, certificate()], ids=["child", "wrap", "lease"])
def test_a_token_that_the_user_depends_on_is_not_revoked(vault, run, valid_logins, task):
    assert run.task(*task, **as_settings(vault.approle()))["changed"]
    run.close()
    assert valid_logins() == [True]


def test_vault_login_logs_in_afresh_and_its_token_is_the_users(vault, run, audit, valid_logins):
    role = as_settings(vault.approle())
    run.task(*READ, **role)
    result = run.task("vault_login", {}, **role)
    run.close()
    assert result["login"]["auth"]["client_token"] == audit.tokens()[1]
    assert valid_logins() == [False, True]


def test_the_users_own_token_is_never_revoked(vault, run):
    own = as_settings(vault.variables())
    assert run.task(*READ, **own)["value"] == SECRET
    run.close()
    assert vault.is_valid(own["token"])


def test_revoke_token_false_on_one_task_keeps_the_shared_login(vault, run, valid_logins):
    role = as_settings(vault.approle())
    run.task(*READ, **role)
    run.task(*READ, **role, revoke_token=False)
    run.close()
    assert valid_logins() == [True]


def rate_limit(exchange):
    exchange.reply(429, {"errors": ["rate limit quota exceeded"]})


def bad_gateway(exchange):
    exchange.reply(502)


@pytest.mark.usefixtures("skip_time")
@pytest.mark.parametrize(
    ("paths", "fault"), [(("/lookup-self", "/revoke-self"), rate_limit), (("/revoke-self",), bad_gateway)]
)
def test_a_token_is_revoked_despite_a_passing_fault(vault, run, valid_logins, paths, fault):
    with Proxy(vault.url, {path: [fault] for path in paths}) as proxy:
        run.task(*READ, **as_settings(vault.approle()) | {"url": proxy.url})
        assert run.close() == []
    assert valid_logins() == [False]


@pytest.mark.parametrize(
    ("login_ttl", "task", "words"),
    [
        (600, certificate(), "ends sooner"),
        (600, child_token(ttl="1h"), "lasts 3600 seconds"),
        (300, child_token(period="20s"), "is periodic"),
        (300, child_token(role_name="periodic"), "may be periodic"),
        (300, child_token(wrap_ttl="1m"), "is wrapped"),
        (300, WRAPPED_LEASE, "is wrapped"),
    ],
    ids=["lease", "child", "periodic child", "periodic by role", "wrapped child", "wrapped lease"],
)
def test_what_is_meant_to_outlast_its_login_gets_a_warning(vault, run, login_ttl, task, words):
    vault.write("auth/token/roles/periodic", token_period=20, allowed_policies=["everything"])
    [warning] = run.task(*task, **as_settings(vault.approle(token_ttl=login_ttl)))["warnings"]
    assert words in warning
    assert f"ends sooner: it was issued for {login_ttl} seconds" in warning


@pytest.mark.parametrize(
    ("login_ttl", "task"),
    [(7200, certificate()), (300, child_token(ttl="20s")), (300, child_token(period="20s", orphan=True))],
    ids=["short lease", "short child", "periodic orphan"],
)
def test_what_ends_first_or_has_no_parent_gets_no_warning(vault, run, login_ttl, task):
    result = run.task(*task, **as_settings(vault.approle(token_ttl=login_ttl)))
    assert (result["changed"], result["warnings"]) == (True, [])


def test_a_lease_is_compared_with_what_is_left_of_its_login(vault, run, skip_time):
    role = as_settings(vault.approle(token_ttl=120, token_max_ttl=120))
    run.task(*READ, **role)
    skip_time(11)
    assert "ends sooner" in run.task(*certificate(ttl="119s"), **role)["warnings"][0]


@pytest.mark.parametrize(
    ("reads_before", "hosts"), [(1, 1), (0, 4)], ids=["after a read", "while a lease is on its way"]
)
def test_the_last_use_of_a_token_costs_no_host_its_lease(vault, run, forks, reads_before, hosts):
    def answer_late(exchange):
        answer = exchange.ask(vault.url)
        time.sleep(0.2)
        exchange.reply(*answer)

    with Proxy(vault.url, {"/issue/any": [answer_late]}) as proxy:
        role = as_settings(vault.approle(token_num_uses=2)) | {"url": proxy.url}
        for _read in range(reads_before):
            run.task(*READ, **role)
        results = list(forks.map(lambda _host: run.task(*certificate(), **role), range(hosts)))
        run.close()
    for result in results:
        assert vault.request("POST", "sys/leases/lookup", {"lease_id": result["data"]["lease_id"]}).ok


def test_a_lease_is_asked_for_once_where_no_token_could_keep_it(vault, run, audit):
    message = run.task(*certificate(), **as_settings(vault.approle(token_num_uses=1)))["msg"]
    assert "one use left" in message
    assert "token_num_uses" in message
    assert audit.paths().count("leased/issue/any") == 1


def test_a_revoked_token_is_told_from_a_denial_where_vault_words_them_alike(vault, run, audit):
    def older_vault(exchange):
        status, body = exchange.ask(vault.url)
        exchange.reply(status, {"errors": ["permission denied"]} if status == 403 else body)

    narrow = vault.approle(token_policies=[vault.policy({"secret/data/app": ["read"]})])
    with Server(older_vault) as server:
        role = as_settings(narrow) | {"url": server.url}
        denied = run.task("vault_kv2_get", {"engine_mount_point": "secret", "path": "forbidden"}, **role)
        run.task("vault_write", {"path": "auth/token/revoke-self", "data": {}}, **role)
        assert run.task(*READ, **role)["value"] == SECRET
    assert "Permission denied" in denied["msg"]
    assert len(audit.logins()) == 2


def test_a_wrong_password_is_tried_once_until_the_play_changes_the_account(vault, run, audit, forks):
    vault.write("auth/userpass/users/ops", password="the right one", token_policies=["everything"])
    login = {"auth_method": "userpass", "username": "ops", "password": "the new one"}

    def on_eight_hosts(name, options):
        return list(forks.map(lambda _host: run.task(name, options, **login), range(8)))

    assert all("invalid username or password" in result["msg"] for result in on_eight_hosts(*READ))
    assert all("not tried again" in result["msg"] for result in on_eight_hosts("vault_login", {}))
    run.task("vault_write", {"path": "auth/userpass/users/ops/password", "data": {"password": "the new one"}})
    assert [result["value"] for result in on_eight_hosts(*READ)] == [SECRET] * 8
    assert len(audit.logins()) == 2
