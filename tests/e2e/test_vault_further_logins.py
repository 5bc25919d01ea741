"""`auth_method: generic`, and an AppRole's secret ID that arrives wrapped."""

import pytest

from tests.rig import cores
from tests.rig.steps import do, local_hosts, look_up, value

SECRET = {"user": "app"}
HOSTS = local_hosts(3)
PASSWORD = "hush-hush-9f2c"


def read(name, **options):
    return look_up(name, "vault_secret", "secret/further", **options)


@pytest.fixture(scope="module")
def world(module_ansible, vault):
    vault.put("further", SECRET)
    vault.write("sys/auth/any-plugin", type="userpass")
    vault.write("auth/any-plugin/users/ops", password=PASSWORD, token_policies=["everything"])
    vault.write("auth/approle/role/wrapped", token_policies=["everything"])
    role_id = vault.read("auth/approle/role/wrapped/role-id")["data"]["role_id"]
    plain = vault.write("auth/approle/role/wrapped/secret-id")["data"]["secret_id"]

    def wrap(path, **body):
        return vault.request("POST", path, body, headers={"X-Vault-Wrap-TTL": "10m"}).json()["wrap_info"]["token"]

    tokens = {name: wrap("auth/approle/role/wrapped/secret-id") for name in ("genuine", "spent")}
    tokens |= {"rewrapped": wrap("sys/wrapping/wrap", secret_id=plain), "not wrapped": plain}
    vault.write("sys/wrapping/unwrap", token=tokens["spent"])
    generic = {"auth_method": "generic", "login_path": "auth/any-plugin/login/ops"}
    wrapped = {"auth_method": "approle", "role_id": role_id, "secret_id_wrapped": True}
    genuine = {**wrapped, "secret_id": tokens["genuine"]}
    once = {"run_once": True}
    tasks = [
        read("generic", **generic, login_data={"password": PASSWORD}),
        read("generic from the environment", auth_method="generic", login_path="any-plugin/login/ops"),
        {"ansible.builtin.debug": {"msg": f"<{PASSWORD}>"}, **once},
        do("wrong", "vault_kv2_get", {"path": "further", **generic, "login_data": {"password": "wrong"}}),
        read("no path", auth_method="generic") | once,
        read("no mapping", **generic, login_data=["a"]) | once,
        read("genuine", **genuine),
        read("genuine by another way", **genuine, headers={"X-Team": "ops"}),
        do("fresh login", "vault_login", genuine, **once),
        *(
            do(name, "vault_kv2_get", {"path": "further", **wrapped, "secret_id": tokens[name]}, **once)
            for name in ("spent", "rewrapped", "not wrapped")
        ),
    ]
    env = {
        "VAULT_ADDR": vault.url,
        "ANSIBLE_HASHI_VAULT_LOGIN_DATA": f'{{"password": "{PASSWORD}"}}',
        "ANSIBLE_CALLBACKS_ENABLED": "gatehouse.core.controller",
    }
    audit = vault.watch()
    return module_ansible.tasks(tasks, hosts=HOSTS, env=env), audit.entries(), tokens


@pytest.mark.parametrize("case", ["generic", "generic from the environment", "genuine", "genuine by another way"])
def test_every_host_reads(world, case):
    assert [value(world[0], case, host) for host in HOSTS] == [SECRET] * len(HOSTS)


def test_a_generic_login_is_shared_and_revoked_and_a_wrong_one_is_tried_once(world, vault):
    run, entries, _ = world
    right, wrong = (entry for entry in entries if entry["request"]["path"] == "auth/any-plugin/login/ops")
    assert not vault.is_valid(right["auth"]["client_token"])
    assert wrong["request"]["data"] == {"password": "wrong"}
    assert [run.failed("wrong", host)["reason"] for host in HOSTS] == ["login_failed"] * len(HOSTS)


@cores.MASKING.needed
def test_login_data_is_masked(world):
    assert f"<{PASSWORD}>" not in world[0].output


def test_a_wrapping_token_is_opened_once_for_all_logins(world):
    run, entries, _ = world
    assert run.ok("fresh login")["changed"]
    assert [entry["request"]["path"] for entry in entries].count("sys/wrapping/unwrap") == 1


def test_a_wrapping_token_from_another_path_is_left_unopened(world, vault):
    run, _, tokens = world
    assert "was made at 'sys/wrapping/wrap'" in run.failed("rewrapped")["msg"]
    assert vault.request("POST", "sys/wrapping/lookup", {"token": tokens["rewrapped"]}).ok


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("no path", "generic needs login_path"),
        ("no mapping", "login_data must be a mapping"),
        ("spent", "someone else has the secret ID"),
        ("not wrapped", "it is not wrapped"),
    ],
)
def test_a_mistake_is_named(world, case, message):
    assert message in world[0].failed(case)["msg"]
