"""`vault_resource` takes many kinds of path through their whole life, on a real Vault and a real PostgreSQL."""

import json
from typing import NamedTuple

import pytest

from tests.rig.masking import UNMASKED
from tests.rig.postgres import ADMIN, ADMIN_PASSWORD, CREATE_USER, postgres
from tests.rig.vault import Vault

pytestmark = pytest.mark.any_core

SECRET = "never-to-be-shown"
# What an update changes by itself.
CLOCKS = {"last_update_time", "modify_index", "updated_time", "last_updated_by"}


class Kind(NamedTuple):
    data: dict
    change: dict
    """One field."""
    reads: dict
    """All that reads differently after the change."""
    removable: bool = True
    read_at: str = ""


def one(data, name, value, reading=None, **more):
    return Kind(data, {name: value}, {name: value if reading is None else reading}, **more)


CA, POSTGRES = "@CA@", "@POSTGRES@"
PASSWORD_POLICY = 'length = %d\nrule "charset" { charset = "abcdef" }\n'
KINDS = {
    "auth/approle/role/new-names": one(
        {
            "token_policies": "B, a,a",
            "token_ttl": "1h30m",
            "secret_id_ttl": "3d",
            "secret_id_num_uses": "3",
            "token_no_default_policy": "true",
            "token_bound_cidrs": "10.1.1.1/32,10.0.0.0/8",
            "alias_metadata": ["team=web"],
            "local_secret_ids": True,
            "role_id": SECRET,
        },
        *("token_ttl", "2h", 7200),
    ),
    "auth/approle/role/old-names": Kind(
        {"policies": "B,a,a", "period": "1h", "bound_cidr_list": "10.1.1.1/32"},
        {"period": "2h"},
        {"period": 7200, "token_period": 7200},
    ),
    "auth/userpass/users/Alice": one(
        {"password": SECRET, "policies": ["web"], "ttl": "1h"}, "token_max_ttl", "1d", 86400
    ),
    "auth/token/roles/ci": one(
        {"allowed_policies": "B,a", "period": "1h", "orphan": True, "allowed_entity_aliases": "b,a", "renewable": 0},
        *("token_num_uses", 3),
    ),
    "auth/jwt/config": one(
        {"jwt_validation_pubkeys": [CA], "bound_issuer": "ci"}, "default_role", "ci", removable=False
    ),
    "auth/jwt/role/ci": one(
        {
            "role_type": "jwt",
            "user_claim": "sub",
            "bound_audiences": "vault",
            "bound_claims_type": "glob",
            "bound_claims": {"ref": ["main", "v*"]},
            "clock_skew_leeway": -1,
        },
        *("bound_claims", {"ref": "main"}),
    ),
    "auth/kubernetes/role/web": one(
        {"bound_service_account_names": "web,api", "bound_service_account_namespaces": "*", "audience": "vault"},
        *("bound_service_account_names", ["web"]),
    ),
    "auth/ldap/config": one(
        {"url": "ldap://127.0.0.1:1", "binddn": "cn=Vault", "bindpass": SECRET, "request_timeout": "1m"},
        *("groupdn", "ou=Groups"),
        removable=False,
    ),
    "auth/ldap/users/bob": one({"groups": ["dev", "ops"], "policies": "B,a"}, "policies", "c", ["c"]),
    "auth/cert/certs/web": one(
        {"certificate": CA, "allowed_common_names": "b,a", "lease": 60}, "display_name", "Web servers"
    ),
    "auth/github/map/teams/ops": one({"value": "a,b"}, "value", "a"),
    "auth/radius/config": one(
        {"host": "127.0.0.1", "secret": SECRET, "unregistered_user_policies": "b,a"}, "port", 1, removable=False
    ),
    "transit/keys/app": Kind({"type": "ed25519", "derived": True, "auto_rotate_period": "30d"}, {}, {}),
    "transit/keys/app/config": one(
        {"deletion_allowed": True}, "auto_rotate_period", "1d", 86400, removable=False, read_at="transit/keys/app"
    ),
    "pki/roles/web": one(
        {"allowed_domains": "b.test,a.test", "key_type": "ec", "key_usage": [], "require_cn": False, "ou": "b,a"},
        *("ou", "a,b,c", ["a", "b", "c"]),
    ),
    "pki/config/cluster": one({"path": "http://a.test/v1/pki"}, "path", "http://b.test/v1/pki", removable=False),
    "pki/config/auto-tidy": one(
        {"tidy_cert_store": True, "interval_duration": "1d", "pause_duration": "1m"},
        *("safety_buffer", "2d", 172800),
        removable=False,
    ),
    "pki/issuer/default": one(
        {"issuer_name": "root", "usage": "issuing-certificates,crl-signing"}, "leaf_not_after_behavior", "truncate"
    ),
    "ssh/roles/people": one(
        {
            "key_type": "ca",
            "allow_user_certificates": True,
            "allowed_users": ["bob", "alice"],
            "default_extensions": {"permit-pty": ""},
            "allowed_user_key_lengths": {"rsa": [3072, 4096], "ed25519": 0},
            "not_before_duration": 0,
        },
        *("ttl", "5m", 300),
    ),
    "ssh/roles/otp": one({"key_type": "otp", "default_user": "a", "cidr_list": "10.0.0.0/8"}, "port", 2222),
    "ssh/config/ca": Kind({"generate_signing_key": True, "key_type": "ssh-ed25519"}, {}, {}),
    "secret/config": one({"max_versions": 5, "delete_version_after": "1d"}, "max_versions", 7, removable=False),
    "secret/metadata/team/app": one(
        {"delete_version_after": "90m", "custom_metadata": {"owner": "web", "tier": "1"}},
        *("custom_metadata", {"owner": "db"}),
    ),
    "sys/policies/password/app": one({"policy": PASSWORD_POLICY % 20}, "policy", PASSWORD_POLICY % 30),
    "sys/quotas/rate-limit/transit": one({"path": "transit/", "rate": 900.5, "interval": "1m"}, "rate", 1000),
    "sys/audit/second": Kind({"type": "file", "options": {"file_path": "discard", "log_raw": False}}, {}, {}),
    "sys/config/auditing/request-headers/x-trace": Kind({"hmac": True}, {"hmac": False}, {"x-trace": {"hmac": False}}),
    "sys/mounts/totp/tune": one({"max_lease_ttl": "1d"}, "listing_visibility", "unauth", removable=False),
    "identity/entity/name/alice": one({"policies": "b,a,a", "metadata": {"floor": 3}}, "disabled", True),
    "identity/group/name/ops": one({"policies": ["b", "a"], "metadata": ["a=b"]}, "metadata", {"c": "d"}),
    "identity/oidc/key/apps": one(
        {"rotation_period": "1d", "allowed_client_ids": "*"}, "rotation_period", "2d", 172800
    ),
    "identity/oidc/client/wiki": one(
        {"key": "apps", "redirect_uris": "http://b.test,http://a.test", "id_token_ttl": "1h"},
        *("access_token_ttl", "5m", 300),
    ),
    "totp/keys/alice": Kind({"generate": True, "issuer": "a", "account_name": "b", "period": "1m", "skew": 0}, {}, {}),
    "rabbitmq/roles/app": one({"tags": "a", "vhosts": {"/": {"write": ".*"}}}, "tags", "b"),
    "aws/roles/app": one(
        {"credential_type": "iam_user", "policy_document": '{"Version": "2012-10-17",\n "Statement": []}'},
        *("iam_tags", ["a=b"], {"a": "b"}),
    ),
    "database/config/main": one(
        {
            "plugin_name": "postgresql-database-plugin",
            "connection_url": POSTGRES,
            "username": ADMIN,
            "password": ADMIN_PASSWORD,
            "allowed_roles": "*",
            "max_open_connections": 3,
            "root_rotation_statements": "SELECT 1, 2",
        },
        *("allowed_roles", "app,s*", ["app", "s*"]),
    ),
    "database/roles/app": one(
        {"db_name": "main", "creation_statements": f" {CREATE_USER}; SELECT 1, 2\n", "default_ttl": "1h"},
        *("max_ttl", "1d", 86400),
    ),
    "database/static-roles/static": one(
        {"db_name": "main", "username": "static", "rotation_period": "1d"},
        "rotation_statements",
        "SELECT 1",
        ["SELECT 1"],
    ),
    "database/static-roles/scheduled": Kind(
        {"db_name": "main", "username": "scheduled", "rotation_period": "1d"},
        {"rotation_schedule": "0 0 * * SAT"},
        {"rotation_schedule": "0 0 * * SAT", "rotation_period": None},
    ),
}
CHANGED = [path for path, kind in KINDS.items() if kind.change]
REMOVED = [path for path in reversed(KINDS) if KINDS[path].removable]


class Life(NamedTuple):
    results: dict
    """By step, and then by path."""
    states: dict
    output: str
    writes_of_second_run: list


@pytest.fixture(scope="module")
def life(module_ansible, tmp_path_factory):
    with Vault(tmp_path_factory.mktemp("vault")) as vault, postgres(tmp_path_factory.mktemp("postgres")) as database:
        for engine in ("transit", "pki", "ssh", "totp", "rabbitmq", "aws", "database"):
            vault.write(f"sys/mounts/{engine}", type=engine)
        for method in ("userpass", "jwt", "kubernetes", "ldap", "cert", "github", "radius"):
            vault.write(f"sys/auth/{method}", type=method)
        root = vault.write("pki/root/generate/internal", common_name="Root", key_type="ec")["data"]["certificate"]
        for user in ("static", "scheduled"):
            database.add_user(user, "first")
        variables, results, output = vault.variables(), {}, []

        def run(**steps):
            """Each step has its items, and whether it is only checked. From a file, Vault's braces stay text."""
            text = json.dumps({name: items for name, (items, _) in steps.items()})
            text = text.replace(CA, json.dumps(f"{root}\n")[1:-1]).replace(POSTGRES, database.connection_url)
            module_ansible.write("steps.json", text)
            arguments = {name: f"{{{{ item.{name} | default(omit) }}}}" for name in ("path", "data", "state")}
            tasks = [
                {
                    "name": name,
                    "gatehouse.core.vault_resource": arguments,
                    "loop": f"{{{{ (lookup('file', 'steps.json') | from_json).{name} }}}}",
                    "loop_control": {"label": "{{ item.path }}"},
                    "check_mode": checked,
                    "ignore_errors": True,
                }
                for name, (_, checked) in steps.items()
            ]
            done = module_ansible.tasks(tasks, "--diff", variables=variables, env=UNMASKED)
            output.append(done.output)
            for name, (items, _) in steps.items():
                results[name] = dict(zip((item["path"] for item in items), done.event(name)["result"]["results"]))

        def state(path):
            if path.startswith("sys/audit/"):
                return vault.read("sys/audit")["data"].get("second/")
            reply = vault.request("GET", KINDS[path].read_at or path)
            return reply.json()["data"] if reply.ok else None

        declared = [{"path": path, "data": kind.data} for path, kind in KINDS.items()]
        changes = [{"path": path, "data": KINDS[path].change} for path in CHANGED]
        removals = [{"path": path, "state": "absent"} for path in REMOVED]

        run(planned=(declared, True), created=(declared, False))
        states, audit = {"created": {path: state(path) for path in KINDS}}, vault.watch()
        run(again=(declared, False), change_planned=(changes, True), removal_planned=(removals, True))
        operations = [(entry["request"]["operation"], entry["request"]["path"]) for entry in audit.entries()]
        run(changed=(changes, False), changed_again=(changes, False))
        states["changed"] = {path: state(path) for path in KINDS}
        run(removed=(removals, False), removed_again=(removals, False))
        states["removed"] = {path: state(path) for path in KINDS}
        writes = [path for operation, path in operations if operation not in ("read", "help")]
        return Life(results, states, "".join(output), writes)


def changed(life, step, path):
    result = life.results[step][path]
    assert "msg" not in result, result["msg"]
    return result["changed"]


@pytest.mark.parametrize("path", KINDS)
def test_a_path_is_created_once(life, path):
    assert [changed(life, step, path) for step in ("planned", "created", "again")] == [True, True, False]
    assert life.states["created"][path]


def test_a_second_run_and_check_mode_write_nothing(life):
    assert life.writes_of_second_run == []


def test_no_kind_draws_a_warning_of_ours(life):
    assert "Only a write" not in life.output
    assert "does not read back" not in life.output


@pytest.mark.parametrize("path", CHANGED)
def test_one_field_changes_and_the_others_are_kept(life, path):
    assert [changed(life, step, path) for step in ("change_planned", "changed", "changed_again")] == [True, True, False]
    before, after = life.states["created"][path], life.states["changed"][path]

    def held(state, name):
        value = state.get(name) or None
        return {key: item for key, item in value.items() if item != ""} if name == "connection_details" else value

    differing = {name for name in {*before, *after} - CLOCKS if held(before, name) != held(after, name)}
    assert {name: after.get(name) for name in differing} == KINDS[path].reads
    for step in ("change_planned", "changed"):
        assert life.results[step][path]["diff"]["after"].keys() == KINDS[path].change.keys()


@pytest.mark.parametrize("path", REMOVED)
def test_a_path_is_removed_once(life, path):
    steps = ("removal_planned", "removed", "removed_again")
    assert [changed(life, step, path) for step in steps] == [True, True, False]
    assert not life.states["removed"][path]


def test_no_diff_or_result_shows_a_secret(life):
    told = [(each.get("diff"), each.get("data")) for step in life.results.values() for each in step.values()]
    for secret in (SECRET, ADMIN_PASSWORD, life.states["created"]["identity/oidc/client/wiki"]["client_secret"]):
        assert secret not in life.output + json.dumps(told)
    assert life.results["created"]["auth/userpass/users/Alice"]["diff"]["after"] == {
        "password": "(new value)",
        "policies": ["web"],
        "ttl": 3600,
    }
