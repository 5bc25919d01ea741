"""docs/secrets.md, run as printed and under the printed policies."""

import pytest

from tests.rig import downloads, release
from tests.rig.steps import evaluate, local_hosts, value

PAGE = "docs/secrets.md"
INVENTORY = {"web": {"hosts": local_hosts(2)}}


@pytest.fixture
def env(vault):
    vault.put("app", {"password": "from-the-manual"})
    vault.put("shop/mail/smtp", {"host": "mail.test"})
    return {"VAULT_ADDR": vault.url, "VAULT_TOKEN": vault.variables()["ansible_hashi_vault_token"]}


def test_each_play_of_the_manual_runs_under_the_policy_beside_it(ansible, vault, env):
    vault.write("sys/policies/password/pin", policy='length = 6\nrule "charset" { charset = "0123456789" }')
    vault.request("DELETE", "secret/metadata/shop/db")
    plays, policies = release.playbooks(PAGE), release.code_blocks(PAGE, "hcl")
    assert len(plays) == len(policies) > 0
    for play, policy in zip(plays, policies):
        vault.write("sys/policies/acl/manual-secrets", policy=policy)
        token = vault.variables(policies=["manual-secrets"], no_default_policy=True)["ansible_hashi_vault_token"]
        run = ansible.play(
            play, "-e", "rotate=true good_version=1", inventory=INVENTORY, env={**env, "VAULT_TOKEN": token}
        )
        assert {event["status"] for event in run.events} == {"ok"}
        assert "WARNING]" not in run.output
    assert vault.get("shop/members").keys() == local_hosts(2).keys()
    assert len(vault.get("shop/db")["password"]) == 40
    made, rotated, rolled_back = (vault.read(f"secret/data/shop/db?version={n}")["data"]["data"] for n in (1, 2, 3))
    assert {field for field in made if made[field] != rotated[field]} == {"password"}
    assert rolled_back == made


def test_the_secrets_in_group_vars_cost_two_reads(ansible, vault, env):
    [variables] = [block for block in release.code_blocks(PAGE, "yaml") if block.startswith("# group_vars")]
    ansible.write("group_vars/web.yml", variables)
    audit = vault.watch()
    tasks = [evaluate(name, "[db_password, db_port | int, mail_host]") for name in ("first", "second")]
    run = ansible.tasks(tasks, inventory=INVENTORY, env=env)
    assert value(run, "second", "host1") == ["from-the-manual", 5432, "mail.test"]
    assert sum(path.startswith("secret/") for path in audit.paths()) == 2


def test_ansible_vault_takes_its_password_from_vault(ansible, vault, env):
    vault.put("ansible-vault", {"password": "opens-the-file"})
    [script], [configuration] = release.code_blocks(PAGE, "sh"), release.code_blocks(PAGE, "ini")
    ansible.write("vault-password.sh", script).chmod(0o755)
    (ansible.folder / "bin/vault").symlink_to(downloads.program("vault"))
    encrypted = ansible.write("group_vars/all.yml", {"greeting": "hello"})
    ansible.run("vault", "encrypt", "--vault-password-file", ansible.write("typed", "opens-the-file"), encrypted)
    assert "hello" not in encrypted.read_text()
    assert value(ansible.tasks([evaluate("read", "greeting")], cfg=configuration, env=env), "read") == "hello"
