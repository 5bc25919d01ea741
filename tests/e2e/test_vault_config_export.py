"""The lookup `vault_config`, and the manual's take-over and check for drift, on a Vault that was set up by hand."""

import json
import subprocess
from types import SimpleNamespace

import pytest
import yaml

from tests.rig import cores, release
from tests.rig.steps import do, look_up, value
from tests.rig.vault import Vault

_SETUP, EXPORT, APPLY, NIGHTLY = release.playbooks("docs/vault-setup.md")
OWN = 'path "secret/data/{{identity.entity.name}}/*" {\n  capabilities = ["read"]\n}\n'
SECRET = "hunter2-by-hand"
BY_HAND = f"""
secrets enable -max-lease-ttl=87600h -description=Ours pki
write pki/root/generate/internal common_name=Root key_type=ec
write pki/roles/web allowed_domains=example.com allow_subdomains=true max_ttl=72h
write pki/config/urls issuing_certificates=http://127.0.0.1/ca
secrets enable -local ssh
write ssh/config/ca generate_signing_key=true key_type=ssh-ed25519
write ssh/roles/deploy key_type=ca allow_user_certificates=true allowed_users={{{{identity.entity.name}}}}
secrets enable transit
write transit/keys/app type=ed25519
secrets enable totp
write totp/keys/app generate=true issuer=Example account_name=app
secrets enable database
write database/config/app plugin_name=postgresql-database-plugin verify_connection=false allowed_roles=app \
 connection_url=postgresql://{{{{username}}}}:{{{{password}}}}@127.0.0.1:1/app username=vault password={SECRET}
write database/roles/app db_name=app creation_statements=CREATE\tROLE\t"{{{{name}}}}" default_ttl=1h
write secret/config max_versions=5
kv put secret/app password={SECRET}
kv put kv/config password={SECRET}
auth enable -path=people -listing-visibility=unauth userpass
auth tune -user-lockout-threshold=3 people
write auth/people/users/alice password={SECRET} token_policies=own
auth enable -path=sso oidc
write auth/sso/role/staff role_type=jwt user_claim=sub bound_audiences=vault bound_subject=12345
auth enable ldap
write auth/ldap/config url=ldap://127.0.0.1:1 binddn=cn=vault bindpass={SECRET} userdn=ou=people
write auth/ldap/groups/admins policies=own
write auth/approle/role/deploy token_policies=own token_ttl=1h
write auth/token/roles/ci allowed_policies=own orphan=true
write sys/quotas/rate-limit/all rate=10000
write identity/oidc/key/app allowed_client_ids=*
write identity/oidc/role/app key=app
write identity/oidc/client/app key=app redirect_uris=http://127.0.0.1/back
"""


@pytest.fixture(scope="module")
def vault(tmp_path_factory):
    with Vault(tmp_path_factory.mktemp("vault")) as server:
        yield server


def by_hand(vault, *words, stdin=None):
    """Run the `vault` command, and return the data that it prints."""
    env = {"VAULT_ADDR": vault.url, "VAULT_TOKEN": vault.token, "VAULT_FORMAT": "json", "HOME": str(vault.folder)}
    done = subprocess.run([vault.program, *words], env=env, input=stdin, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["data"] if done.stdout.startswith("{") else None


@pytest.fixture(scope="module")
def takeover(module_ansible, vault):
    for line in BY_HAND.strip().splitlines():
        by_hand(vault, *filter(None, line.split(" ")))
    by_hand(vault, "policy", "write", "own", "-", stdin=OWN)
    by_hand(vault, "policy", "write", "json", "-", stdin='{"path": {"kv/*": {"capabilities": ["read"]}}}')
    accessor = f"mount_accessor={by_hand(vault, 'read', 'sys/auth/sso')['accessor']}"
    entity = by_hand(vault, "write", "identity/entity", "name=007", "metadata=on=true")["id"]
    by_hand(vault, "write", "identity/entity-alias", "name=ci-bot", accessor, f"canonical_id={entity}")
    ops = by_hand(vault, "write", "identity/group", "name=ops", "type=external", "policies=own")["id"]
    by_hand(vault, "write", "identity/group-alias", "name=Operators", accessor, f"canonical_id={ops}")
    by_hand(vault, "write", "identity/group", "name=all", f"member_entity_ids={entity}", f"member_group_ids={ops}")
    role_id = vault.read("auth/approle/role/deploy/role-id")["data"]["role_id"]
    secret_id = vault.write("auth/approle/role/deploy/secret-id")["data"]["secret_id"]
    vault.write("auth/approle/login", role_id=role_id, secret_id=secret_id)

    def play(playbook, *arguments, check=True):
        audit = vault.watch()
        env = {"VAULT_ADDR": vault.url, "VAULT_TOKEN": vault.token, "ANSIBLE_HASHI_VAULT_MASK": "none"}
        run = module_ansible.play(playbook, *arguments, env=env, check=check)
        return SimpleNamespace(run=run, requests=[entry["request"] for entry in audit.entries()])

    module_ansible.write("apply.yml", APPLY)
    exported, applied, clean = play(EXPORT), play(APPLY, "--diff"), play(NIGHTLY, "--check", "--diff")
    by_hand(vault, "write", "auth/approle/role/deploy", "token_policies=own,everything")
    by_hand(vault, "policy", "write", "backdoor", "-", stdin=OWN)
    return SimpleNamespace(
        exported=exported,
        applied=applied,
        clean=clean,
        drifted=play(NIGHTLY, "--check", "--diff", check=False),
        text=(module_ansible.folder / "vault-config.yml").read_text(),
        secrets=[SECRET, role_id, vault.read("identity/oidc/client/app")["data"]["client_secret"]],
    )


def test_the_saved_export_is_applied_with_no_change(takeover):
    result = takeover.applied.run.ok("Apply the document")
    assert (result["changed"], result["changes"], result["unmanaged"]) == (False, [], [])
    assert {request["operation"] for request in takeover.applied.requests} <= {"read", "list", "help"}
    assert cores.warnings_in(takeover.exported.run.output + takeover.applied.run.output) == []


def test_the_plan_shows_exactly_what_was_done_by_hand(takeover):
    run = takeover.drifted.run
    assert run.ok("Apply the document")["changes"] == [
        {"path": "auth/approle/role/deploy", "action": "update"},
        {"path": "sys/policies/acl/backdoor", "action": "remove"},
    ]
    assert "Plan: 0 to create, 1 to update, 1 to remove." in run.output
    assert (takeover.clean.run.returncode, run.returncode) == (0, 2)
    assert {request["operation"] for request in takeover.drifted.requests} <= {"read", "list", "help"}


def test_the_document_can_be_the_arguments_as_a_whole(takeover, ansible, vault):
    ansible.write("vault-config.yml", takeover.text)
    task = do("plan", "vault_config", "{{ lookup('file', 'vault-config.yml') | from_yaml }}", check_mode=True)
    run = ansible.tasks([task], variables=vault.variables())
    assert run.ok("plan")["changes"] == [{"path": "auth/approle/role/deploy", "action": "update"}]


def test_the_export_has_what_was_set_and_goes_by_names(takeover):
    document = yaml.safe_load(takeover.text)
    resources = {resource["path"]: resource.get("data") for resource in document["resources"]}
    written = {line.split()[1] for line in BY_HAND.splitlines() if line.startswith("write ")}
    assert written - resources.keys() == {"pki/root/generate/internal", "ssh/config/ca"}
    assert resources["auth/approle/role/deploy"] == {"token_policies": ["own"], "token_ttl": 3600}
    assert {"path": "ssh", "type": "ssh", "local": True} in document["mounts"]
    assert {"name": "own", "rules": OWN} in document["policies"]
    assert document["entities"][0] == {
        "name": "007",
        "metadata": {"on": "true"},
        "aliases": [{"auth": "sso", "name": "ci-bot"}],
    }
    assert document["groups"] == [
        {"name": "all", "members": ["007"], "member_groups": ["ops"]},
        {"name": "ops", "policies": ["own"], "alias": {"auth": "sso", "name": "Operators"}},
    ]


def test_the_export_holds_no_secret_and_reads_nothing_that_issues_one(takeover):
    assert [secret for secret in takeover.secrets if secret in takeover.text] == []
    assert {request["operation"] for request in takeover.exported.requests} <= {"read", "list", "help"}
    read = [request["path"] for request in takeover.exported.requests if request["operation"] == "read"]
    assert [
        path for path in read if any(part in path for part in ("creds/", "code/", "oidc/token", "kv/", "/data/"))
    ] == []


def test_the_export_warns_of_what_it_may_not_read(takeover, ansible, vault):
    rules = {"sys/mounts": ["read"], "sys/policies/acl/*": ["read", "list"], "sys/policies/acl/own": ["deny"]}
    run = ansible.tasks([look_up("export", "vault_config")], variables=vault.variables(policies=[vault.policy(rules)]))
    names = [policy["name"] for policy in value(run, "export")["policies"]]
    assert ("json" in names, "own" in names) == (True, False)
    [warning] = run.ok("export")["warnings"]
    assert "may not read or list: sys/auth, sys/policies/acl/own, " in warning
