"""What `vault_resource` refuses, keeps secret and leaves alone, and what it costs."""

import json
from types import SimpleNamespace

import pytest

from tests.rig.masking import UNMASKED
from tests.rig.proxy import Proxy
from tests.rig.steps import do, local_hosts
from tests.rig.vault import Vault

JWT = "eyJhbGciOiJIUzI1NiJ9.e30.c2lnbmF0dXJl"
ROLE = "auth/approle/role"
# Vault never dials these: no test logs in, and no connection is verified.
KUBERNETES = {"kubernetes_host": "https://kubernetes.invalid", "disable_local_ca_jwt": True}
CONNECTION = {"plugin_name": "postgresql-database-plugin", "verify_connection": False, "username": "vault"}
URL = "postgresql://vault:password-in-url@postgres.invalid/app"
LDIF = "dn: cn=a\nchangetype: add\n"


def keep(name, path, data=None, *, check_mode=False, **arguments):
    return do(name, "vault_resource", {"path": path, "data": data or {}, **arguments}, check_mode=check_mode)


@pytest.fixture(scope="module")
def vault(tmp_path_factory):
    with Vault(tmp_path_factory.mktemp("vault")) as server:
        for engine in ("transit", "ssh", "totp", "database", "aws", "ldap"):
            server.write(f"sys/mounts/{engine}", type=engine)
        for method in ("userpass", "kubernetes", "ldap", "cert"):
            server.write(f"sys/auth/{method}", type=method)
        server.mount_pki("pki", ou=["kept"])
        yield server


REFUSALS = {
    "a misspelt field": (
        f"{ROLE}/typo",
        {"token_polices": "a"},
        "no field 'token_polices'. Did you mean 'token_policies'?",
    ),
    "a field like no other": ("pki/config/cluster", {"zzz": 1}, "It has: aia_path, path."),
    "a rotation": ("transit/keys/fixed/rotate", {}, "Use vault_write"),
    "an action that a read sets off": ("aws/creds/any", {}, "Use vault_write"),
    "an action that can be read": ("totp/code/any", {"code": "1"}, "Use vault_write"),
    "a password's reset": ("auth/userpass/users/kept/password", {"password": "new-password"}, "Use vault_write"),
    "a question that can be posted": ("identity/oidc/provider/default/userinfo", {}, "Use vault_write"),
    "a path that is only read": ("database/creds/any", {}, "Use vault_write"),
    "a secret": ("secret/data/app", {"data": {"a": "b"}}, "Use vault_secret"),
    "a mount's entry": ("sys/mounts/new", {"type": "kv"}, "Use vault_mount"),
    "a mount": ("ssh", {}, "'ssh' is a mount"),
    "a missing mount": ("nowhere/roles/a", {}, "No such mount"),
    "a query": (f"{ROLE}/query?token_ttl=1", {}, "without a query"),
    "the loss of a secret": ("auth/kubernetes/config", {"issuer": "a"}, "would drop token_reviewer_jwt"),
}
# Fields that a read does not simply give back.
ODD = {
    "transit/keys/derived": {"derived": True, "context": "YQ=="},
    "auth/kubernetes/role/web": {"audience": "shown-only-once-set"},
    "auth/cert/config": {"disable_binding": True},
    "sys/config/cors": {"enable": True, "allowed_origins": "*"},
    "sys/config/ui/headers/x-team": {"values": ["a", "b"]},
}
ODD_STEPS = [(path, data, step) for path, data in ODD.items() for step in ("set", "again", "checked")]


@pytest.fixture(scope="module")
def played(module_ansible, vault):
    vault.write("transit/keys/fixed", type="aes256-gcm96")
    vault.write("auth/kubernetes/config", **KUBERNETES, token_reviewer_jwt=JWT)
    for user in ("kept", "reset"):
        vault.write(f"auth/userpass/users/{user}", password="rotated")
    vault.write("database/roles/app", db_name="app", creation_statements=["SELECT 1", "SELECT 2"])
    vault.write("auth/token/roles/ci", orphan=True)
    vault.write(f"{ROLE}/plain", token_policies=["a", "b"], token_ttl=60)
    vault.write("totp/keys/alice", generate=True, issuer="a", account_name="b")
    vault.write("identity/entity/name/alice", metadata={"team": "web"})
    vault.write("auth/kubernetes/role/web", bound_service_account_names="a", bound_service_account_namespaces="a")
    without_patch = vault.variables(policies=[vault.policy({"pki/roles/any": ["read", "update"]})])
    no_rights = vault.variables(policies=["default"])

    ldap = {"binddn": "cn=vault", "bindpass": "first-bindpass", "userattr": "sAMAccountName"}
    ldap |= {"client_tls_cert": vault.client_cert.cert.read_text(), "client_tls_key": vault.client_cert.key.read_text()}
    url = {**CONNECTION, "connection_url": URL, "password": "plugin-password"}
    tasks = [
        *(keep(name, path, data) for name, (path, data, _) in REFUSALS.items()),
        keep("irremovable", "pki/config/urls", state="absent"),
        keep("gap", f"{ROLE}/plain/", state="absent"),
        keep("unmounted", "nowhere/roles/a", state="absent"),
        do("planned mount", "vault_mount", {"path": "later", "type": "pki"}, check_mode=True),
        keep("planned", "later/roles/a", {"phrase": "unknown-secret", "uses": 3}, check_mode=True),
        keep("planned on no mount", "auth/aprole/role/a", check_mode=True),
        keep("created only", "auth/token/roles/ci", {"orphan": False}, create_only=["orphan"]),
        keep("planned typo", f"{ROLE}/typo", {"token_polices": "a"}, check_mode=True),
        keep("ignored", "transit/keys/fixed", {"type": "ed25519"}),
        keep("ignored map", "ssh/roles/otp", {"key_type": "otp", "default_user": "a", "default_extensions": {"a": ""}}),
        keep("unread", "ssh/roles/otp", {"ttl": "1h"}),
        *(keep(f"{path} {step}", path, data, check_mode=step == "checked") for path, data, step in ODD_STEPS),
        keep("level", "sys/loggers", {"level": "warn"}),
        keep("level again", "sys/loggers", {"level": "warn"}),
        keep("only a clock", "identity/entity/name/alice", {"external_id": "a"}),
        keep("stale password", "auth/userpass/users/kept", {"password": "stale-password", "token_ttl": 60}),
        keep("new password", "auth/userpass/users/reset", {"password": "new-password"}, update_secrets="always"),
        keep("regenerate", "totp/keys/alice", {"generate": True, "issuer": "other"}),
        keep("ldap", "auth/ldap/config", ldap),
        keep("ldap again", "auth/ldap/config", {**ldap, "bindpass": "second-bindpass"}),
        keep("ldap checked", "auth/ldap/config", ldap, check_mode=True),
        keep("kubernetes", "auth/kubernetes/config", {"issuer": "b", "token_reviewer_jwt": JWT}),
        keep("url", "database/config/app", url),
        keep("url again", "database/config/app", url),
        keep("plugin field", "database/config/app", {**url, "max_idle_connections": 2}),
        keep("url planned", "database/config/app", {"connection_url": f"{URL}2"}, check_mode=True),
        keep("string", "database/config/string", {**url, "connection_url": "host=127.0.0.1 password='two spaced'"}),
        keep("ldif", "ldap/role/a", {"creation_ldif": f"{LDIF}userPassword: in-the-ldif\n", "deletion_ldif": LDIF}),
        keep("statement order", "database/roles/app", {"creation_statements": ["SELECT 2", "SELECT 1"]}),
        keep("statement comma", "database/roles/app", {"creation_statements": "SELECT 2,SELECT 1"}),
        keep("was empty", "auth/token/roles/ci", {"token_num_uses": 2}),
        keep("emptied", "auth/token/roles/ci", {"token_num_uses": 0}),
        keep("old name", f"{ROLE}/plain", {"policies": "b,a", "token_ttl": None}),
        keep("old name changed", f"{ROLE}/plain", {"policies": "c"}),
        keep("case", "identity/entity/name/alice", {"metadata": {"team": "Web"}}),
        keep("issuer", "pki/issuer/default", {"issuer_name": "root"}),
        keep("by name", "pki/config/issuers", {"default": "root"}),
        keep("no patch", "pki/roles/any", {"ttl": "2h"}, token=without_patch["ansible_hashi_vault_token"]),
        keep("denied", f"{ROLE}/plain", state="absent", token=no_rights["ansible_hashi_vault_token"]),
    ]
    audit = vault.watch()
    run = module_ansible.tasks(tasks, "--diff", variables=vault.variables(), env=UNMASKED)
    requests = [entry["request"] for entry in audit.entries() if entry["request"]["operation"] != "help"]

    def sent(path):
        return [each.get("data", {}) for each in requests if each["path"] == path and each["operation"] != "read"]

    return SimpleNamespace(ok=run.ok, failed=run.failed, output=run.output, requests=requests, sent=sent)


@pytest.mark.parametrize("case", REFUSALS)
def test_a_mistake_is_refused_before_any_write(played, case):
    path, _, words = REFUSALS[case]
    assert words in played.failed(case)["msg"]
    assert len(played.sent(path.partition("?")[0])) == (path == "auth/kubernetes/config")


def test_an_action_is_not_even_read(played):
    assert not [request for request in played.requests if "/creds/" in request["path"]]


def test_check_mode_finds_a_misspelt_field(played):
    assert "Did you mean" in played.failed("planned typo")["msg"]


def test_check_mode_finds_a_mount_that_no_task_plans(played):
    assert "No earlier task of this run plans that mount" in played.failed("planned on no mount")["msg"]


def test_without_the_broker_check_mode_can_only_warn_of_a_missing_mount(ansible, vault):
    task = keep("planned", "auth/aprole/role/a", check_mode=True)
    result = ansible.tasks([task], variables=vault.variables(), env={"GATEHOUSE_BROKER": "false"}).ok("planned")
    assert result["changed"]
    assert "unless a task mounts it first" in result["warnings"][0]


def test_a_field_in_create_only_is_not_compared(played):
    assert not played.ok("created only")["changed"]


def test_a_path_that_cannot_be_removed_says_so(played):
    assert "cannot remove" in played.failed("irremovable")["msg"]


def test_a_path_with_an_empty_segment_is_not_removed(played):
    assert "empty segment" in played.failed("gap")["msg"]


def test_a_path_below_a_missing_mount_is_absent(played):
    assert not played.ok("unmounted")["changed"]


def test_a_denial_is_no_absence(played):
    assert played.failed("denied")["reason"] == "denied"


def test_check_mode_shows_no_text_of_a_path_that_it_knows_nothing_of(played):
    result = played.ok("planned")
    assert result["changed"]
    assert result["diff"]["after"] == {"phrase": "(new value)", "uses": 3}


def test_a_field_that_vault_ignores_is_an_error(played):
    assert "type reads 'aes256-gcm96'" in played.failed("ignored")["msg"]
    assert "default_extensions is not set" in played.failed("ignored map")["msg"]
    assert [played.failed(task)["changed"] for task in ("ignored", "ignored map")] == [False, True]


def test_a_field_that_cannot_be_checked_draws_a_warning(played):
    result = played.ok("unread")
    assert not result["changed"]
    assert "does not read back ttl" in result["warnings"][0]


@pytest.mark.parametrize("path", ODD)
def test_a_field_is_written_once_however_vault_reads_it_back(played, path):
    assert [played.ok(f"{path} {step}")["changed"] for step in ("set", "again", "checked")] == [True, False, False]
    assert len(played.sent(path)) == 1


def test_a_field_that_shows_only_by_its_effect_is_a_change_when_it_has_one(played):
    assert [played.ok(task)["changed"] for task in ("level", "level again", "only a clock")] == [True, False, False]


def test_a_password_is_sent_again_only_on_request(played, vault):
    def logs_in(user, password):
        return vault.request("POST", f"auth/userpass/login/{user}", {"password": password}).ok

    assert played.ok("stale password")["diff"]["after"] == {"token_ttl": 60}
    assert logs_in("kept", "rotated")
    assert played.ok("new password")["changed"]
    assert logs_in("reset", "new-password")


def test_a_generated_key_is_not_generated_again(played, vault):
    assert "Not sent, as Vault never reads it back: generate" in played.failed("regenerate")["msg"]
    assert vault.read("totp/keys/alice")["data"]["issuer"] == "a"


def test_a_path_that_always_exists_gets_its_secret_once(played):
    assert [body.get("bindpass") for body in played.sent("auth/ldap/config")] == ["first-bindpass"]


def test_a_value_that_vault_rewrites_is_no_change(played):
    assert [played.ok(task)["changed"] for task in ("ldap again", "ldap checked", "by name")] == [False] * 3


def test_a_change_of_case_that_vault_keeps_is_a_change(played):
    assert played.ok("case")["changed"]
    assert played.ok("case")["data"]["metadata"] == {"team": "Web"}


def test_a_secret_that_an_update_would_drop_goes_with_it(played, vault):
    assert played.ok("kubernetes")["changed"]
    current = vault.read("auth/kubernetes/config")["data"]
    assert current.items() >= {**KUBERNETES, "issuer": "b", "token_reviewer_jwt_set": True}.items()


def test_a_plugin_is_sent_only_those_of_its_fields_that_change(played):
    assert [played.ok(task)["changed"] for task in ("url", "url again", "plugin field")] == [True, False, True]
    _, update = played.sent("database/config/app")
    assert update["max_idle_connections"] == 2
    assert update.keys().isdisjoint({"password", "connection_url", "username"})


def test_statements_keep_their_order_and_their_commas(played):
    assert played.ok("statement order")["changed"]
    assert played.ok("statement comma")["diff"]["after"] == {"creation_statements": ["SELECT 2,SELECT 1"]}


def test_a_field_that_vault_shows_only_when_set_is_no_secret(played):
    assert played.ok("was empty")["data"]["token_num_uses"] == 2
    assert played.ok("emptied")["changed"]


def test_a_field_is_compared_under_its_old_name_too(played):
    assert not played.ok("old name")["changed"]
    current = played.ok("old name changed")["data"]
    assert (current["token_policies"], current["token_ttl"]) == (["c"], 60)


def test_a_token_that_may_not_patch_keeps_the_other_fields_too(played):
    current = played.ok("no patch")["data"]
    assert (current["ttl"], current["ou"], current["key_type"]) == (7200, ["kept"], "ec")


@pytest.mark.parametrize(
    "secret",
    ["unknown-secret", "new-password", "first-bindpass", "password-in-url", "plugin-password", "PRIVATE KEY", JWT],
)
def test_no_diff_shows_a_secret(played, secret):
    assert secret not in played.output


def test_a_diff_hides_a_password_within_a_connection_string_or_an_ldif(played):
    assert played.ok("string")["diff"]["after"]["connection_url"] == "(new value)"
    assert played.ok("ldif")["diff"]["after"]["creation_ldif"] == "(new value)"
    assert "spaced" not in played.output + json.dumps(played.ok("string")["data"])
    assert "in-the-ldif" not in played.output


def test_a_diff_hides_a_value_that_holds_a_password(played):
    assert played.ok("url planned")["diff"]["after"] == {"connection_url": "(new value)"}


def test_a_schema_is_fetched_once_for_each_kind_of_path(ansible, vault):
    paths = [path for n in range(10) for path in (f"{ROLE}/many{n}", f"secret/metadata/team/many{n}")]
    for path in paths:
        vault.write(path, max_versions=1)
    task = do("many", "vault_resource", {"path": "{{ item }}"}, loop=paths)
    with Proxy(vault.url) as proxy:
        run = ansible.tasks(
            [task], hosts=local_hosts(3), variables={**vault.variables(), "ansible_hashi_vault_url": proxy.url}
        )
    assert not any(run.ok("many", host)["changed"] for host in local_hosts(3))
    assert (proxy.count("?help=1"), len(proxy.requests)) == (2, 2 + 3 * len(paths))


def test_hosts_that_race_make_each_thing_once_and_lose_no_field(ansible, vault):
    flags = ["allow_host_certificates", "allow_bare_domains", "allow_subdomains", "allow_user_key_ids"]
    hosts = {flag: {"ansible_connection": "local"} for flag in flags}
    role = {"key_type": "ca", "allow_user_certificates": True}
    tasks = [
        do("mount", "vault_mount", {"path": "raced", "type": "ssh"}),
        keep("authority", "raced/config/ca", {"key_type": "ssh-ed25519", "generate_signing_key": True}),
        keep("role", "raced/roles/a", role),
        keep("flag", "raced/roles/a", "{{ {inventory_hostname: true} }}"),
    ]
    with Proxy(vault.url, delay=0.05) as proxy:
        run = ansible.tasks(tasks, hosts=hosts, variables={**vault.variables(), "ansible_hashi_vault_url": proxy.url})
    assert [sum(run.ok(task["name"], host)["changed"] for host in hosts) for task in tasks] == [1, 1, 1, 4]
    assert vault.read("raced/roles/a")["data"].items() >= {**role, **dict.fromkeys(flags, True)}.items()


def test_a_task_that_another_run_overtakes_does_not_fail(ansible, vault):
    def overtake(exchange):
        if exchange.command == "POST":
            vault.write(exchange.path.removeprefix("/v1/"), **json.loads(exchange.seen.body))
        exchange.reply(*exchange.ask(vault.url))

    tasks = [
        do("mount", "vault_mount", {"path": "overtaken", "type": "ssh"}),
        keep("authority", "overtaken/config/ca", {"key_type": "ssh-ed25519"}),
    ]
    with Proxy(vault.url, {"mounts/overtaken": [overtake] * 9, "config/ca": [overtake] * 9}) as proxy:
        run = ansible.tasks(tasks, variables={**vault.variables(), "ansible_hashi_vault_url": proxy.url})
    assert [run.ok(task["name"])["changed"] for task in tasks] == [False, False]
    assert run.ok("authority")["data"] == vault.read("overtaken/config/ca")["data"]
