"""The same expressions and tasks, through community.hashi_vault and through this collection, on one real Vault."""

import json

import pytest
from cryptography import x509

from tests.rig.playbook import Run
from tests.rig.postgres import CREATE_USER, postgres
from tests.rig.steps import evaluate, value

THEIRS, OURS = "community.hashi_vault", "gatehouse.core"

# @ stands for the collection, and SIDE for a name of each collection's own.
EXPRESSIONS = [
    "lookup('@.vault_kv1_get', 'same')",
    "lookup('@.vault_kv1_get', 'data/same', engine_mount_point='secret')",
    "lookup('@.vault_kv2_get', 'same')",
    "lookup('@.vault_kv2_get', 'same', version=1)",
    "lookup('@.vault_kv2_get', 'same', 'with space', 'with:colon')",
    "query('@.vault_kv2_get', 'same')",
    "lookup('@.vault_kv2_get', 'missing', errors='ignore')",
    "lookup('@.vault_read', 'secret/data/same', 'kv/same', 'secret/metadata/same')",
    "lookup('@.vault_read', 'secret/data/same?version=1')",
    "lookup('@.vault_read', '/secret//data/with%20space')",
    "lookup('@.vault_list', 'secret/metadata/tree', 'secret/metadata/tree/')",
    "lookup('@.vault_write', 'sys/tools/hash', data={'input': 'aGk='})",
    "lookup('@.vault_write', 'kv/written-SIDE', data={'a': 1})",
    "lookup('@.vault_write', 'sys/wrapping/wrap', data={'a': 1}, wrap_ttl='5m')",
    "lookup('@.hashi_vault', 'secret/data/same')",
    "lookup('@.hashi_vault', 'secret/data/same:user')",
    "lookup('@.hashi_vault', 'secret=secret/data/same?version=1:user validate_certs=false timeout=5')",
    "lookup('@.hashi_vault', 'secret/data/with:colon:')",
    "lookup('@.hashi_vault', 'kv/same return_format=values')",
    "lookup('@.hashi_vault', 'kv/same:user as=raw')",
    "lookup('@.hashi_vault', 'kv/same return_format=dict', return_format='raw')",
    "query('@.hashi_vault', 'kv/same', 'secret/data/same', return_format='values')",
    "lookup('@.vault_login')",
    "lookup('@.vault_login', token_validate=false)",
    "lookup('@.vault_login', token=token_with_meta)",
    "lookup('@.vault_login', auth_method='approle')",
    "lookup('@.vault_login') | @.vault_login_token",
    "{'inner': lookup('@.vault_login')} | @.vault_login_token(optional_field='inner')",
    "lookup('@.vault_token_create', policies=['everything'], ttl='1h', meta={'a': 'b'}, num_uses=3)",
    "lookup('@.vault_token_create', orphan=true, renewable=false, no_default_policy=true, ttl='1h')",
    "lookup('@.vault_token_create', type='batch', ttl='1h')",
    "lookup('@.vault_token_create', wrap_ttl='1m')",
    "lookup('@.vault_ansible_settings', 'url', 'role_id', 'timeout', 'retr*', 'namespace')",
    "lookup('@.vault_ansible_settings', 'token*', '!token', '!*path', include_default=true)",
    "lookup('@.vault_ansible_settings', 'a*', '!*_*', 'aws_profile', include_default=true, include_none=true)",
    "lookup('@.vault_ansible_settings', 'engine*', plugin='vault_kv1_get', include_default=true)",
]
MAIN, ROLE, STATIC = {"connection_name": "main"}, {"role_name": "app"}, {"role_name": "static"}
CONNECTION = {**MAIN, "plugin_name": "postgresql-database-plugin", "allowed_roles": ["app", "static"]}
CONNECTION |= {"connection_url": "{{ db.url }}", "connection_username": "root", "connection_password": "first-one"}
NEW_ROLE = {**MAIN, **ROLE, "creation_statements": ["{{ db.create }}"], "revocation_statements": ["SELECT 1"]}
NEW_STATIC = {**MAIN, **STATIC, "db_username": "static", "rotation_statements": ["{{ db.rotate }}"]}
DATABASE_TASKS = [
    ("connection_configure", CONNECTION, True),
    ("connection_configure", CONNECTION, False),
    ("connection_read", MAIN, True),
    ("connections_list", {}, False),
    ("connection_reset", MAIN, False),
    ("role_create", NEW_ROLE, False),
    ("role_read", ROLE, False),
    ("roles_list", {}, False),
    ("static_role_create", NEW_STATIC, False),
    ("static_role_read", STATIC, False),
    ("static_roles_list", {}, False),
    ("static_role_rotate_credentials", STATIC, False),
    ("static_role_get_credentials", STATIC, False),
    ("rotate_root_credentials", MAIN, False),
    ("role_delete", ROLE, False),
    ("connection_delete", MAIN, False),
]
TASKS = [
    *(
        (f"vault_database_{module}", {**given, "engine_mount_point": "db-SIDE"}, check_mode)
        for module, given, check_mode in DATABASE_TASKS
    ),
    ("vault_kv1_get", {"path": "same"}, False),
    ("vault_kv2_get", {"path": "same", "version": 1}, False),
    ("vault_kv2_get", {"path": "same"}, True),
    ("vault_read", {"path": "secret/data/same"}, False),
    ("vault_list", {"path": "secret/metadata/tree"}, False),
    ("vault_write", {"path": "kv/task-SIDE", "data": {"a": [1]}}, False),
    ("vault_write", {"path": "kv/task-SIDE", "data": {"a": [2]}}, True),
    ("vault_kv2_write", {"path": "SIDE", "data": {"a": "first value"}, "cas": 0}, False),
    ("vault_kv2_write", {"path": "SIDE", "data": {"a": "first value"}, "read_before_write": True}, False),
    ("vault_kv2_write", {"path": "SIDE", "data": {"b": "second value"}, "read_before_write": True}, True),
    ("vault_kv2_write", {"path": "SIDE", "data": {"b": "second value"}}, False),
    ("vault_kv2_delete", {"path": "SIDE"}, True),
    ("vault_kv2_delete", {"path": "SIDE", "versions": [1]}, False),
    ("vault_kv2_get", {"path": "SIDE"}, False),
    ("vault_kv2_delete", {"path": "SIDE"}, False),
    ("vault_login", {"auth_method": "approle"}, False),
    ("vault_login", {"auth_method": "approle"}, True),
    ("vault_login", {"token_validate": False}, False),
    ("vault_token_create", {"ttl": "1h", "policies": ["everything"]}, False),
    ("vault_token_create", {"ttl": "1h"}, True),
    ("vault_pki_generate_certificate", {"role_name": "any", "common_name": "a.test"}, True),
    (
        "vault_pki_generate_certificate",
        {"role_name": "any", "common_name": "a.test", "alt_names": ["b.test", "c.test"], "ip_sans": ["127.0.0.9"]},
        False,
    ),
]
# These differ between any two requests.
FRESH = {"request_id", "client_token", "accessor", "wrapped_accessor", "token", "creation_time", "created_time", "ttl"}
FRESH |= {"certificate", "private_key", "serial_number", "expiration", "not_before", "password", "last_vault_rotation"}


def steady(result):
    if isinstance(result, dict):
        return {key: type(item) if key in FRESH else steady(item) for key, item in result.items()}
    return [steady(item) for item in result] if isinstance(result, list) else result


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    with postgres(tmp_path_factory.mktemp("postgres")) as server:
        server.add_user("static", "unknown")
        server.add_user("root", "unknown", "SUPERUSER")
        yield server


@pytest.fixture(scope="module")
def run(module_ansible, vault, database):
    vault.put("same", {"user": "old"})
    for path in ("same", "with space", "with:colon", "tree/a", "tree/b/c"):
        vault.put(path, {"user": "app", "nested": {"n": [1, None, True]}})
    vault.write("kv/same", user="app", port="5432")
    vault.mount_pki("pki")
    variables = {**vault.approle(), **vault.variables(), "ansible_hashi_vault_auth_method": "token"}
    variables["token_with_meta"] = vault.variables(meta={"team": "a"})["ansible_hashi_vault_token"]
    arguments = {name: variables[f"ansible_hashi_vault_{name}"] for name in ("url", "token", "role_id", "secret_id")}

    rotate = """ALTER ROLE "{{name}}" PASSWORD '{{password}}'"""
    texts = {"url": database.connection_url, "create": CREATE_USER, "rotate": rotate}
    lines = "".join(f"  {name}: !unsafe {json.dumps(text)}\n" for name, text in texts.items())
    files = [str(module_ansible.write("db.yml", f"db:\n{lines}"))]
    module_ansible.use_other_collections()
    cfg = "[hashi_vault_collection]\ntimeout = 7\nretries = 1\nrole_id = loses\n"
    env = {"ANSIBLE_HASHI_VAULT_TIMEOUT": "9", "ANSIBLE_PIPELINING": "1", "VAULT_ADDR": "http://127.0.0.1:1"}

    events = []
    for collection in (THEIRS, OURS):
        vault.write(f"sys/mounts/db-{collection}", type="database")
        database.sql("ALTER ROLE root PASSWORD 'first-one'")
        tasks = [
            evaluate(f"{collection} {expression}", expression.replace("@", collection).replace("SIDE", collection))
            for expression in EXPRESSIONS
        ]
        for number, (module, given, check_mode) in enumerate(TASKS):
            given = json.loads(json.dumps(given).replace("SIDE", collection))
            tasks.append({f"{collection}.{module}": given, "check_mode": check_mode, "register": "result"})
            tasks.append(evaluate(f"{collection} {number}", "result"))
        # Their action group lacks this one module.
        defaults = {f"group/{collection}.vault": arguments, f"{THEIRS}.vault_database_role_read": arguments}
        play = {"module_defaults": defaults, "vars_files": files}
        events += module_ansible.tasks(tasks, variables=variables, play=play, cfg=cfg, env=env).events
    return Run(0, "", events)


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_an_expression_gives_the_same_value(run, expression):
    assert steady(value(run, f"{OURS} {expression}")) == steady(value(run, f"{THEIRS} {expression}"))


@pytest.mark.parametrize("number", range(len(TASKS)), ids=[module for module, _, _ in TASKS])
def test_a_task_gives_the_same_result(run, number):
    theirs = value(run, f"{THEIRS} {number}")
    theirs.pop("ansible_parsed", None)  # Core adds it to what a module returns.
    assert steady(value(run, f"{OURS} {number}")) == steady(theirs)


def test_the_tasks_leave_the_same_behind(run, vault):
    def history(side):
        versions = vault.read(f"secret/metadata/{side}")["data"]["versions"]
        return {number: bool(version["deletion_time"]) for number, version in versions.items()}

    def certificate(side):
        issued = x509.load_pem_x509_certificate(
            value(run, f"{side} {len(TASKS) - 1}")["data"]["data"]["certificate"].encode()
        )
        return issued.subject, set(issued.extensions.get_extension_for_class(x509.SubjectAlternativeName).value)

    def listed(side, path):
        return vault.request("LIST", f"db-{side}/{path}").json().get("data")

    for path, left in {"config": None, "roles": None, "static-roles": {"keys": ["static"]}}.items():
        assert listed(OURS, path) == listed(THEIRS, path) == left
    assert history(OURS) == history(THEIRS) == {"1": True, "2": True}
    assert vault.read(f"kv/task-{OURS}")["data"] == vault.read(f"kv/task-{THEIRS}")["data"] == {"a": [1]}
    assert certificate(OURS) == certificate(THEIRS)
