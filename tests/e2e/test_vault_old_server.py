"""Declared state, KV, logins and leases, on the oldest Vault that the README names."""

import pytest

from tests.rig import downloads
from tests.rig.postgres import CREATE_USER, postgres
from tests.rig.steps import do
from tests.rig.vault import Vault

pytestmark = pytest.mark.any_core

NOWHERE = "http://127.0.0.1:1"
RESOURCES = {
    "auth/approle/role/web": {"token_policies": ["web"], "token_ttl": "1h", "role_id": "web"},
    "auth/people/users/alice": {"password": "first", "token_policies": ["everything"]},
    "aws/config/root": {"access_key": "a", "secret_key": "b", "iam_endpoint": NOWHERE, "sts_endpoint": NOWHERE},
    "pki/roles/web": {"allowed_domains": ["a.test"], "key_type": "ec", "max_ttl": "30d"},
    "apps/metadata/web": {"custom_metadata": {"service": 1234}},
}
DECLARED = [
    *(("vault_mount", {"path": engine, "type": engine}) for engine in ("aws", "pki")),
    ("vault_mount", {"path": "apps", "type": "kv-v2", "config": {"max_lease_ttl": "1d"}}),
    ("vault_auth", {"path": "people", "type": "userpass"}),
    ("vault_policy", {"name": "web", "rules": {"apps/data/*": ["read"]}}),
    ("vault_secret", {"path": "secret/app", "data": {"a": "b"}}),
    ("vault_secret", {"path": "kv/app", "data": {"a": "b"}}),
    *(("vault_resource", {"path": path, "data": data}) for path, data in RESOURCES.items()),
]
ALICE = {"auth_method": "userpass", "mount_point": "people", "username": "alice", "password": "first"}


@pytest.fixture(scope="module")
def vault(tmp_path_factory):
    program = downloads.conda("vault-oldest", "vault=1.19.0") / "bin/vault"
    with Vault(tmp_path_factory.mktemp("vault"), program=program) as server:
        assert server.read("sys/health")["version"] == "1.19.0"
        yield server


@pytest.fixture(scope="module")
def database(vault, tmp_path_factory):
    with postgres(tmp_path_factory.mktemp("postgres")) as server:
        server.mount(vault, "database")
        vault.write("database/roles/app", db_name="main", creation_statements=[CREATE_USER], default_ttl="1h")
        yield server


@pytest.fixture(scope="module")
def run(module_ansible, vault, database):
    tasks = [
        do(f"{step} {number}", module, arguments, check_mode=step == "plan")
        for step in ("plan", "create", "repeat")
        for number, (module, arguments) in enumerate(DECLARED)
    ]
    lease = {"path": "database/creds/app", "store": "secret/lease"}
    tasks += [
        do("region", "vault_resource", {"path": "aws/config/root", "data": {"region": "eu-west-1"}}),
        do("half a pair", "vault_resource", {"path": "aws/config/root", "data": {"access_key": "c"}}),
        do("read", "vault_kv2_get", {"path": "app", **ALICE}),
        do("lease", "vault_lease", lease),
        do("lease again", "vault_lease", lease),
    ]
    return module_ansible.tasks(tasks, variables=vault.approle())


@pytest.mark.parametrize("number", range(len(DECLARED)), ids=[str(each.get("path", "policy")) for _, each in DECLARED])
def test_declared_state_is_planned_and_created_once(run, number):
    assert [run.ok(f"{step} {number}")["changed"] for step in ("plan", "create", "repeat")] == [True, True, False]


def test_a_credential_stays_whole(run, vault):
    assert run.ok("region")["changed"]
    assert vault.read("aws/config/root")["data"].items() >= {"access_key": "a", "region": "eu-west-1"}.items()
    assert "holds another access_key" in run.failed("half a pair")["msg"]


def test_a_user_logs_in_and_reads_a_secret(run):
    assert run.ok("read")["secret"] == {"a": "b"}


def test_a_lease_is_fetched_once_and_outlives_the_run(run, database):
    assert [run.ok(task)["changed"] for task in ("lease", "lease again")] == [True, False]
    assert len([user for user in database.users() if user.startswith("v-")]) == 1
