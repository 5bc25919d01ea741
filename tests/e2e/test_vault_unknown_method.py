"""An `auth_method` that the collection lacks, such as `oidc`, is an error that says how to log in that way."""

import pytest

from tests.rig.steps import call, do, evaluate, value

READ = call("vault_secret", "secret/unknown-method", field="word")
GET = {"path": "unknown-method"}
AS_VARIABLE = {"ansible_hashi_vault_auth_method": "oidc"}


@pytest.fixture(scope="module")
def run(module_ansible, vault):
    vault.put("unknown-method", {"word": "found"})
    approle = {name.removeprefix("ansible_hashi_vault_"): item for name, item in vault.approle().items()}
    login = {"login_path": "auth/approle/login", "login_data": {key: approle[key] for key in ("role_id", "secret_id")}}
    # `vault login` saves its token in this file, whatever the method.
    module_ansible.write("home/.vault-token", vault.token)
    tasks = [
        evaluate("keyword", READ[:-1] + ", auth_method='oidc')"),
        evaluate("lookup's variable", READ, vars=AS_VARIABLE),
        do("argument", "vault_kv2_get", {**GET, "auth_method": "oidc"}),
        do("task's variable", "vault_kv2_get", GET, vars=AS_VARIABLE),
        evaluate("saved token", READ),
        do("generic", "vault_kv2_get", {**GET, "auth_method": "generic", **login}),
    ]
    return module_ansible.tasks(tasks, env={"VAULT_ADDR": vault.url})


@pytest.mark.parametrize("place", ["keyword", "lookup's variable", "argument", "task's variable"])
def test_the_error_points_to_vault_login_and_to_the_generic_method(run, place):
    message = run.failed(place)["msg"]
    assert "must be one of token, userpass" in message
    assert "run `vault login -method=oidc` first and leave auth_method unset" in message
    assert "use auth_method generic, with login_path and login_data" in message


def test_both_pieces_of_advice_work(run):
    assert value(run, "saved token") == "found"
    assert run.ok("generic")["secret"].keys() == {"word"}
