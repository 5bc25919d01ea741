"""The manual's playbook that sets up Vault, as printed and under the policy that is printed with it."""

import re
from types import SimpleNamespace

import pytest
from cryptography import x509

from tests.rig import release
from tests.rig.masking import UNMASKED
from tests.rig.postgres import postgres
from tests.rig.vault import Vault

PAGE = "docs/vault-setup.md"
PLAYBOOK = release.playbooks(PAGE)[0]
[POLICY] = release.code_blocks(PAGE, "hcl")
TASKS = re.findall(r"^    - name: (.*)", PLAYBOOK, re.MULTILINE)
PASSWORD = "the-first-password"


@pytest.fixture(scope="module")
def setup(module_ansible, tmp_path_factory):
    with Vault(tmp_path_factory.mktemp("vault")) as vault, postgres(tmp_path_factory.mktemp("postgres")) as database:
        for mount in ("mounts/kv", "mounts/secret", "auth/approle"):
            assert vault.request("DELETE", f"sys/{mount}").ok
        database.add_user("vault", PASSWORD, "CREATEROLE")
        vault.write("sys/policies/acl/setup", policy=POLICY)
        token = vault.variables(policies=["setup"], no_default_policy=True)["ansible_hashi_vault_token"]
        env = {"VAULT_ADDR": vault.url, "VAULT_TOKEN": token, "PGPASSWORD": PASSWORD, **UNMASKED}
        address = f"postgres_address=127.0.0.1:{database.port}/postgres"

        def play(*arguments):
            audit = vault.watch()
            run = module_ansible.play(PLAYBOOK, "--diff", "-e", address, *arguments, env=env)
            requests = [entry["request"] for entry in audit.entries()]
            return SimpleNamespace(
                changed=[task for task in TASKS if run.ok(task)["changed"]],
                writes=[request["path"] for request in requests if request["operation"] not in ("read", "help")],
                run=run,
            )

        checked, first = play("--check"), play()
        vault.write("database/rotate-root/app")
        second = play()
        role = vault.read("pki_int/roles/web")["data"]
        vault.write("pki_int/roles/web", **{**role, "max_ttl": "1h", "ou": ["by hand"]})
        yield SimpleNamespace(
            checked=checked, first=first, second=second, mended=play(), vault=vault, database=database, role=role
        )


def test_the_playbook_needs_no_conditions():
    assert not re.search(r"when:|ignore_errors", PLAYBOOK)


def test_check_mode_on_an_empty_vault_reports_every_step_and_writes_nothing(setup):
    assert (setup.checked.changed, setup.checked.writes) == (TASKS, [])


def test_the_first_run_makes_everything(setup):
    assert setup.first.changed == TASKS
    assert setup.first.run.ok(TASKS[0])["changes"] == setup.checked.run.ok(TASKS[0])["changes"]


def test_the_second_run_changes_nothing_although_its_password_is_stale(setup):
    assert not setup.database.logs_in("vault", PASSWORD)
    assert (setup.second.changed, setup.second.writes) == ([], [])
    assert "WARNING]" not in setup.second.run.output


def test_a_field_that_was_altered_by_hand_changes_one_task(setup):
    [task] = setup.mended.changed
    assert setup.mended.run.ok(task)["diff"]["prepared"] == (
        f"~ update pki_int/roles/web\n-     max_ttl: 3600\n+     max_ttl: {30 * 86400}\n\n"
        "Plan: 0 to create, 1 to update, 0 to remove.\n"
    )
    assert setup.vault.read("pki_int/roles/web")["data"] == {**setup.role, "ou": ["by hand"]}


def test_no_run_shows_the_password(setup):
    for each in (setup.checked, setup.first, setup.second, setup.mended):
        assert PASSWORD not in each.run.output


def test_the_approle_gets_a_database_user_and_an_ssh_certificate(setup):
    vault, role = setup.vault, "auth/approle/role/deploy"
    login = {
        **vault.read(f"{role}/role-id")["data"],
        "secret_id": vault.write(f"{role}/secret-id")["data"]["secret_id"],
    }
    token = vault.write("auth/approle/login", **login)["auth"]["client_token"]
    user = vault.request("GET", "database/creds/app", token=token).json()["data"]
    assert setup.database.logs_in(user["username"], user["password"])
    key = {"public_key": vault.read("ssh/config/ca")["data"]["public_key"], "valid_principals": "deploy"}
    assert vault.request("POST", "ssh/sign/deploy", key, token=token).ok
    assert vault.request("POST", "secret/data/app/config", {"data": {"a": "b"}}, token=token).ok


def test_the_intermediate_is_signed_by_the_root(setup):
    root, intermediate = (
        x509.load_pem_x509_certificate(setup.vault.read(f"{mount}/cert/ca")["data"]["certificate"].encode())
        for mount in ("pki", "pki_int")
    )
    intermediate.verify_directly_issued_by(root)
    assert intermediate.subject.rfc4514_string() == "CN=Example Intermediate"
