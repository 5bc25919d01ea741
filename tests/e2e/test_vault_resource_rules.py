"""The four rules of `vault_resource`, on a real Vault whose storage shows what has been written."""

import json
import uuid

import pytest

from tests.rig.engines import CLOSED, OpenVault, Run
from tests.rig.proxy import Proxy
from tests.rig.resource_kinds import ALICLOUD_POLICY, AWS_ENDPOINTS, AZURE, BIND, GOOGLE, NOWHERE, SECRET

pytestmark = pytest.mark.any_core

PAIR = {"access_key": "first", "secret_key": "first-secret", **AWS_ENDPOINTS}
OTHER_PAIR = {**PAIR, "access_key": "second", "secret_key": "second-secret"}
CONNECTION = {"plugin_name": "postgresql-database-plugin", "verify_connection": False, "username": "a", "password": "b"}
KUBERNETES = {"kubernetes_host": NOWHERE, "disable_local_ca_jwt": True, "token_reviewer_jwt": SECRET}
JWT_ROLE = {"role_type": "jwt", "user_claim": "sub", "bound_subject": "a"}


@pytest.fixture(scope="module")
def vault(tmp_path_factory):
    with OpenVault(tmp_path_factory.mktemp("vault")) as server:
        yield server
        assert server.outside == []


@pytest.fixture
def run(vault):
    return Run(vault.url, vault.token)


def prepare(vault, path, data=None):
    """Mount the path's engine afresh, and write the data by hand. Return a function that gives what it stores."""
    mount = "/".join(path.split("/")[: 2 if path.startswith("auth/") else 1])
    vault.mount_afresh(mount)
    if data:
        vault.write(path, **data)
    return lambda: "".join(vault.storage(mount).values())


def refusal(run, path, data=None, **options):
    """Return the message with which check mode and the run both fail, without a write."""
    run.writes.clear()
    planned, done = (run.resource(path, data, check=check, **options) for check in (True, False))
    assert done["msg"] in planned.get("msg", "")
    assert run.writes == []
    return done["msg"]


def changes(run, path, data, **options):
    """Return whether check mode, the run, check mode again and a second run report a change."""
    results = [run.resource(path, data, check=check, **options) for check in (True, False, True, False)]
    return [result.get("msg") or result["changed"] for result in results]


ONCE, NEVER = [True, True, False, False], [False] * 4


def as_old_vault(vault, *missing):
    """Return a proxy that takes some keys out of the description of each path, as an older Vault lacks them."""

    def without(value):
        return (
            {key: without(item) for key, item in value.items() if key not in missing} if type(value) is dict else value
        )

    def describe(exchange):
        exchange.reply(200, without(vault.read(exchange.path.removeprefix("/v1/"))))

    return Proxy(vault.url, {"?help=1": [describe] * 9})


# A credential is written whole or not at all.


@pytest.mark.parametrize(
    ("path", "first", "second"),
    [
        ("aws/config/root", PAIR, OTHER_PAIR),
        ("auth/aws/config/client", PAIR, OTHER_PAIR),
        ("auth/ldap/config", BIND, {**BIND, "binddn": "cn=second", "bindpass": "second-secret"}),
        ("azure/config", AZURE, {**AZURE, "client_id": "second", "client_secret": "second-secret"}),
        (
            "database/config/x",
            {**CONNECTION, "connection_url": f"postgresql://{CLOSED}"},
            {"username": "second", "password": "second-secret"},
        ),
    ],
)
def test_a_new_name_is_not_stored_beside_the_old_secret(vault, run, path, first, second):
    stored = prepare(vault, path, first)
    message = refusal(run, path, second)
    assert "`update_secrets: always`" in message
    assert "`create_only: [" in message
    assert run.resource(path, second, update_secrets="always")["changed"]
    assert "second-secret" in stored()
    assert changes(run, path, second) == NEVER


def test_a_new_name_without_any_secret_is_refused(vault, run):
    prepare(vault, "aws/config/root", PAIR)
    assert "holds another access_key" in refusal(run, "aws/config/root", {"access_key": "b"}, update_secrets="always")


def test_create_only_leaves_a_rotated_pair_alone(vault, run):
    path, options = "aws/config/root", {"create_only": ["access_key", "secret_key"]}
    stored = prepare(vault, path)
    assert changes(run, path, PAIR, **options) == ONCE
    assert "first-secret" in stored()
    vault.write(path, **OTHER_PAIR)  # This is what a rotation stores.
    assert changes(run, path, PAIR, update_secrets="always", **options) == NEVER
    assert changes(run, path, {**PAIR, "region": "eu-west-1"}, **options) == ONCE
    assert (vault.data(path)["access_key"], "second-secret" in stored()) == ("second", True)
    assert "Name both" in refusal(run, path, PAIR, create_only=["access_key"], update_secrets="always")
    assert "Check its spelling" in refusal(run, path, PAIR, create_only=["acces_key"])


@pytest.mark.parametrize("create_only", [False, True])
@pytest.mark.parametrize(
    ("path", "data"),
    [
        ("azure/config", {**AZURE, "subscription_id": "a"}),
        ("auth/gcp/config", {"credentials": GOOGLE}),
        ("gcpkms/config", {"credentials": GOOGLE}),
    ],
)
def test_a_path_that_reads_as_defaults_gets_its_secret(vault, run, path, data, create_only):
    stored = prepare(vault, path)
    assert changes(run, path, data, create_only=list(data) if create_only else [])[:2] == [True, True]
    assert SECRET in stored()


def test_a_configured_path_that_reads_as_defaults_keeps_its_rotated_secret(vault, run):
    stored = prepare(vault, "gcp/config", {"credentials": GOOGLE.replace(SECRET, "rotated")})
    assert changes(run, "gcp/config", {"credentials": GOOGLE, "ttl": "1h"}) == ONCE
    assert SECRET not in stored()


def test_an_update_that_would_drop_the_secret_is_refused_unless_it_is_sent(vault):
    prepare(vault, "aws/config/root", PAIR)
    with as_old_vault(vault, "x-vault-createSupported") as proxy:
        run, data = Run(proxy.url, vault.token), {**PAIR, "region": "eu-west-1"}
        assert changes(run, "aws/config/root", PAIR) == NEVER
        assert "`update_secrets: always`" in refusal(run, "aws/config/root", data)
        assert run.resource("aws/config/root", data, update_secrets="always")["changed"]


def test_quirks_and_actions_are_known_without_the_names_of_operations(vault):
    stored = prepare(vault, "auth/kubernetes/config", KUBERNETES)
    prepare(vault, "aws/creds/x")
    with as_old_vault(vault, "operationId") as proxy:
        run = Run(proxy.url, vault.token)
        assert "would drop token_reviewer_jwt" in refusal(run, "auth/kubernetes/config", {"issuer": "a"})
        assert changes(run, "auth/kubernetes/config", {**KUBERNETES, "issuer": "a"}) == ONCE
        assert "is an action" in refusal(run, "aws/creds/x")
    assert SECRET in stored()


def test_a_new_role_id_is_a_change(vault, run):
    prepare(vault, "auth/approle/role/x", {"role_id": "first"})
    assert changes(run, "auth/approle/role/x", {"role_id": "second"}) == ONCE
    assert vault.data("auth/approle/role/x/role-id") == {"role_id": "second"}


def test_a_policy_that_does_not_cover_the_role_id_still_works(vault):
    prepare(vault, "auth/approle/role/x", {"role_id": "first"})
    policy = vault.policy({"auth/approle/role/x": ["read", "update"]})
    token = vault.variables(policies=[policy])["ansible_hashi_vault_token"]
    result = Run(vault.url, token).resource("auth/approle/role/x", {"role_id": "first", "token_ttl": 60})
    assert result["changed"]
    assert "role_id is not compared" in result["warnings"][0]


def test_an_ssh_authority_is_never_replaced(vault, run):
    path, data = "ssh/config/ca", {"generate_signing_key": True, "key_type": "rsa", "key_bits": 2048}
    prepare(vault, path, data)
    assert changes(run, path, data) == NEVER
    assert "key_type reads 'ssh-rsa'" in refusal(run, path, {**data, "key_type": "ssh-ed25519"})
    assert "key_bits reads 2048" in refusal(run, path, {**data, "key_bits": 4096})
    # Vault refuses this write, but OpenBao would carry it out. So it must not be sent.
    assert "remove the path first" in refusal(run, path, data, update_secrets="always")
    assert run.resource(path, state="absent")["changed"]
    assert changes(run, path, {"key_type": "ec", "key_bits": 384}) == ONCE


def test_a_totp_key_is_replaced_only_on_request(vault, run):
    data = {"generate": True, "issuer": "a", "account_name": "b"}
    prepare(vault, "totp/keys/x", data)
    assert "set update_secrets to always" in refusal(run, "totp/keys/x", {**data, "issuer": "c"})
    assert run.resource("totp/keys/x", {**data, "issuer": "c"}, update_secrets="always")["data"]["issuer"] == "c"


# Doubt is a change.


@pytest.mark.parametrize(
    ("field", "current", "desired"),
    [
        ("bound_audiences", [str(uuid.uuid4())], ["https://vault.test"]),
        ("bound_claims", {"ref": "Main"}, {"ref": "main"}),
        ("bound_claims", {"protected": "true"}, {"protected": True}),
        ("bound_claims", {"protected": ["true"]}, {"protected": [True]}),
        ("bound_claims", {"ref": "a", "team": "b"}, {"ref": "a"}),
        ("bound_subject", "a ", "a"),
    ],
)
def test_a_change_to_who_may_log_in_is_in_the_plan(vault, run, field, current, desired):
    prepare(vault, "auth/jwt/role/x", {**JWT_ROLE, field: current})
    assert run.resource("auth/jwt/role/x", {field: desired}, check=True)["diff"]["after"] == {field: desired}
    assert changes(run, "auth/jwt/role/x", {field: desired}) == ONCE


@pytest.mark.parametrize(
    ("path", "bad", "words", "good"),
    [
        ("auth/approle/role/x", {"token_ttl": "1 hour"}, "such as 90m", {"token_ttl": "90m"}),
        ("auth/approle/role/x", {"token_ttl": "1d12h"}, "such as 90m", {"token_ttl": "1.5h"}),
        ("auth/approle/role/x", {"token_num_uses": "few"}, "Give a number", {"token_num_uses": "3"}),
        ("auth/approle/role/x", {"local_secret_ids": "yes"}, "true or false", {"local_secret_ids": "True"}),
        ("pki/roles/x", {"key_type": "dsa"}, "one of: rsa, ec", {"key_type": "ec"}),
        ("kv/metadata/x", {"custom_metadata": "a=b"}, "a mapping", {"custom_metadata": {"a": "b"}}),
        ("ldap/role/x", {"creation_ldif": "dn: a"}, "without deletion_ldif", None),
    ],
)
def test_a_value_that_vault_would_refuse_fails_in_check_mode(vault, run, path, bad, words, good):
    prepare(vault, path)
    assert words in refusal(run, path, bad)
    assert not vault.request("POST", path, bad).ok
    assert good is None or changes(run, path, good) == ONCE


def test_a_missing_mount_fails_in_check_mode_unless_the_run_plans_it(run):
    assert "No such mount" in refusal(run, "auth/aprole/role/x")
    run.task("vault_auth", {"path": "aprole", "type": "approle", "state": "present"}, check=True)
    assert run.resource("auth/aprole/role/x", check=True)["changed"]


def test_a_removal_below_a_missing_mount_warns(run):
    result = run.resource("databse/roles/x", state="absent")
    assert not result["changed"]
    assert "Nothing is mounted" in result["warnings"][0]


def test_the_plan_says_that_removing_metadata_destroys_the_secret(vault, run):
    prepare(vault, "kv/data/app", {"data": {"a": "b"}})
    diff = run.resource("kv/metadata/app", state="absent", check=True)["diff"]
    assert "Every version of the secret is destroyed" in diff["prepared"]


def test_a_transit_key_can_be_planned_to_be_released_and_removed(vault, run):
    prepare(vault, "transit/keys/x", {"type": "ed25519"})
    assert "until deletion_allowed is true" in refusal(run, "transit/keys/x", state="absent")
    for check in (True, False):
        assert run.resource("transit/keys/x/config", {"deletion_allowed": True}, check=check)["changed"]
        assert run.resource("transit/keys/x", state="absent", check=check)["changed"]


# A value that reads back in a known form is no change. The sweep's examples hold further forms.


@pytest.mark.parametrize(
    ("path", "data"),
    [
        ("database/config/x", {**CONNECTION, "connection_url": "host=127.0.0.1 port=1 user={{username}}"}),
        (
            "database/config/x",
            CONNECTION
            | {
                "plugin_name": "mssql-database-plugin",
                "connection_url": "server=127.0.0.1;port=1;user id={{username}}",
            },
        ),
        ("auth/ldap/config", {"url": "LDAP://LocalHost:1, ldap://127.0.0.1:1"}),
    ],
)
def test_a_value_that_vault_respells_is_written_once(vault, run, path, data):
    prepare(vault, path)
    assert changes(run, path, data) == ONCE


def test_a_difference_after_a_write_shows_both_values(vault, run):
    prepare(vault, "pki/roles/x")
    message = run.resource("pki/roles/x", {"no_store": True, "generate_lease": True})["msg"]
    assert "generate_lease reads False, and is given as True" in message
    assert "Give it as it reads" in message
    assert changes(run, "pki/roles/x", {"no_store": True, "generate_lease": False}) == NEVER


# Nothing that is not given is altered.


def test_an_alicloud_role_keeps_its_inline_policy(vault, run):
    prepare(vault, "alicloud/role/x", {"inline_policies": ALICLOUD_POLICY})
    before = vault.data("alicloud/role/x")
    assert changes(run, "alicloud/role/x", {**before, "ttl": 60}) == ONCE
    assert vault.data("alicloud/role/x") == {**before, "ttl": 60}


def test_a_token_role_as_it_reads_takes_a_new_period(vault, run):
    vault.write("auth/token/roles/x", token_period="1h")
    assert changes(run, "auth/token/roles/x", {**vault.data("auth/token/roles/x"), "token_period": "2h"}) == ONCE


def test_an_entity_as_it_once_read_can_be_changed_and_repeated(vault, run):
    vault.write("identity/entity/name/x", policies=["a"])
    assert changes(run, "identity/entity/name/x", {**vault.data("identity/entity/name/x"), "disabled": True}) == ONCE


def test_another_value_for_a_read_only_field_is_refused(vault, run):
    prepare(vault, "transit/keys/x", {"type": "ed25519"})
    assert "read-only here" in refusal(run, "transit/keys/x", {"deletion_allowed": True})


def test_a_gcpkms_key_that_is_absent_is_planned(vault, run):
    """Only check mode is tried, since the run would call Google."""
    prepare(vault, "gcpkms/keys/x")
    assert run.resource("gcpkms/keys/x", {"key_ring": "a"}, check=True).get("changed")


def test_a_diff_hides_a_password_within_a_text(vault, run):
    prepare(vault, "ldap/role/x")
    ldif = "dn: cn=a\nuserPassword: in-the-ldif\n"
    result = run.resource("ldap/role/x", {"creation_ldif": ldif, "deletion_ldif": "dn: cn=a\nchangetype: delete\n"})
    assert result["changed"]
    assert "in-the-ldif" not in json.dumps(result)


CONSUL = {"address": CLOSED, "scheme": "https", "token": SECRET}
PLUGIN = {"command": "plugin", "sha256": "00" * 32}


def test_consuls_tls_settings_are_not_dropped(vault, run):
    path, tls = "consul/config/access", {"ca_cert": "the-authority", "client_cert": "", "client_key": ""}
    stored, moved = prepare(vault, path, CONSUL | tls), CONSUL | {"address": "127.0.0.1:2"}
    assert "would drop ca_cert, client_cert, client_key" in refusal(run, path, moved)
    assert "name it in create_only" in run.resource(path, moved | tls)["warnings"][0]
    assert "the-authority" in stored()
    assert changes(run, path, moved | tls, create_only=["ca_cert"]) == NEVER


def test_a_consul_without_tls_needs_no_tls_settings(vault, run):
    plain = CONSUL | {"scheme": "http"}
    prepare(vault, "consul/config/access", plain)
    assert changes(run, "consul/config/access", plain | {"address": "127.0.0.1:2"}) == ONCE


def test_a_plugins_environment_is_not_dropped(vault, run):
    path = "sys/plugins/catalog/secret/with-env"
    (vault.folder / "plugins/plugin").touch()
    vault.write(path, **PLUGIN)
    assert changes(run, path, PLUGIN | {"oci_image": ""}) == NEVER
    assert "would drop env" in refusal(run, path, {"args": ["a"]})
    assert changes(run, path, {"args": ["a"], "env": []}, create_only=["env"]) == ONCE


def test_a_write_that_is_applied_and_then_refused_fails(vault):
    def apply_and_refuse(exchange):
        answer = exchange.ask(vault.url)
        exchange.reply(*((400, {"errors": ["invalid bindings"]}) if exchange.command == "POST" else answer))

    prepare(vault, "auth/approle/role/x")
    with Proxy(vault.url, {"role/x": [apply_and_refuse] * 9}) as proxy:
        result = Run(proxy.url, vault.token).resource("auth/approle/role/x", {"token_ttl": "1h"})
    assert result["changed"]
    assert all(words in result["msg"] for words in ("invalid bindings", "part of the write"))


def test_a_config_that_crashes_its_engine_until_it_is_written_says_so(vault, run):
    path, data = "terraform/config", {"address": NOWHERE, "token": SECRET}
    prepare(vault, path)
    assert "write it once with vault_write" in refusal(run, path, data)
    run.task("vault_write", {"path": path, "data": data})
    assert changes(run, path, data) == NEVER


def test_a_secret_that_leaves_no_trace_is_sent_once_beside_a_field_that_does(vault, run):
    path, data = "gcpkms/config", {"credentials": GOOGLE}
    prepare(vault, path, data)
    assert "also give a field another value than its default" in run.resource(path, data)["warnings"][0]
    assert changes(run, path, data | {"scopes": ["a"]}) == ONCE


def test_check_mode_counts_on_a_mount_that_vault_write_would_enable(run):
    run.task("vault_write", {"path": "sys/mounts/written/", "data": {"type": "pki"}}, check=True)
    assert run.resource("written/roles/x", check=True)["changed"]


def test_check_mode_counts_on_a_plugin_that_an_earlier_task_would_register(run):
    mount = {"path": "own", "type": "own-plugin"}
    assert "no plugin 'own-plugin'" in run.task("vault_mount", mount, check=True)["msg"]
    run.resource("sys/plugins/catalog/secret/own-plugin", PLUGIN, check=True)
    assert run.task("vault_mount", mount, check=True)["changed"]
