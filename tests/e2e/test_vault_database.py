"""The `vault_database_*` tasks on a real PostgreSQL. test_vault_differential.py compares their results."""

import json

import pytest

from tests.rig import cores
from tests.rig.masking import UNMASKED
from tests.rig.postgres import postgres
from tests.rig.proxy import Proxy
from tests.rig.steps import do, evaluate, local_hosts, value

FIRST, OTHER, WRONG = "first-db-password", "other-db-password", "wrong-db-password"
CREATE = """CREATE ROLE "{{name}}" LOGIN PASSWORD '{{password}}'; GRANT pg_monitor, pg_checkpoint TO "{{name}}";"""
ROTATE = """ALTER ROLE "{{name}}" PASSWORD '{{password}}'"""
CONNECTION = {
    "connection_name": "main",
    "plugin_name": "postgresql-database-plugin",
    "allowed_roles": ["app", "static"],
    "connection_url": "{{ db.url }}",
    "connection_username": "vault",
    "connection_password": "{{ db.first }}",
}
ROLE = {"role_name": "app", "connection_name": "main", "creation_statements": "{{ db.create }}", "default_ttl": "1h30m"}
STATIC = {"role_name": "static", "connection_name": "main", "db_username": "static"}
STATIC |= {"rotation_statements": ["{{ db.rotate }}"], "rotation_period": "2d"}
MAIN, OF_STATIC = {"connection_name": "main"}, {"role_name": "static"}
NEW_USER = {**CONNECTION, "connection_username": "other", "connection_password": "{{ db.other }}"}
SPARE = {**NEW_USER, "connection_name": "spare"}
BLIND = {"token": "{{ blind }}"}

# A name, a task, its arguments, and whether it reports a change. A name that begins with "plan" runs in check mode.
STEPS = [
    ("plan on no mount", "connection_configure", {**CONNECTION, "engine_mount_point": "not-yet"}, True),
    ("plan connection", "connection_configure", CONNECTION, True),
    ("connect", "connection_configure", CONNECTION, True),
    ("connect again", "connection_configure", CONNECTION, False),
    ("plan the same", "connection_configure", CONNECTION, False),
    ("plan root rotation", "rotate_root_credentials", MAIN, True),
    ("send the password", "connection_configure", {**CONNECTION, "update_secrets": "always"}, True),
    ("rotate root", "rotate_root_credentials", MAIN, True),
    ("connect after rotation", "connection_configure", CONNECTION, False),
    ("edit after rotation", "connection_configure", {**CONNECTION, "allowed_roles": ["*"]}, True),
    ("reset", "connection_reset", MAIN, True),
    ("plan role", "role_create", ROLE, True),
    ("role", "role_create", {**ROLE, "renew_statements": ["SELECT 1, 2"]}, True),
    ("role again", "role_create", {**ROLE, "default_ttl": 5400}, False),
    ("edit role", "role_create", {**ROLE, "max_ttl": "7d"}, True),
    ("static", "static_role_create", STATIC, True),
    ("static again", "static_role_create", STATIC, False),
    ("before", "static_role_get_credentials", OF_STATIC, False),
    ("rotate", "static_role_rotate_credentials", OF_STATIC, True),
    ("after", "static_role_get_credentials", OF_STATIC, False),
    ("plan rotation", "static_role_rotate_credentials", OF_STATIC, True),
    ("delete static", "role_delete", OF_STATIC, False),
    ("spare", "connection_configure", {**SPARE, "connection_username": "third", "connection_password": "3"}, True),
    ("new user", "connection_configure", SPARE, True),
    ("plan deletion", "connection_delete", {"connection_name": "spare"}, True),
    ("delete", "connection_delete", {"connection_name": "spare"}, True),
    ("delete again", "connection_delete", {"connection_name": "spare"}, False),
    ("spare role", "role_create", {**ROLE, "role_name": "spare"}, True),
    ("delete role", "role_delete", {"role_name": "spare"}, True),
    ("delete role again", "role_delete", {"role_name": "spare"}, False),
    ("delete on no mount", "role_delete", {"role_name": "app", "engine_mount_point": "databse"}, False),
    ("blind connection", "connection_configure", {**SPARE, **BLIND, "update_secrets": "always"}, True),
    ("blind role", "role_create", {**ROLE, **BLIND, "role_name": "spare"}, True),
    ("plan blind deletion", "role_delete", {**BLIND, "role_name": "spare"}, True),
    ("role after blind", "role_create", {**ROLE, "role_name": "spare"}, False),
    ("connection after blind", "connection_configure", SPARE, False),
    ("blind role deletion", "role_delete", {**BLIND, "role_name": "spare"}, True),
    ("blind deletion", "connection_delete", {**BLIND, "connection_name": "spare"}, True),
]
NOBODY = {"role_name": "nobody"}
FAILURES = {
    "no role": ("role_read", NOBODY, "not_found", ["Invalid or missing path", "database/roles/nobody"]),
    "percent sign": ("role_read", {"role_name": "a%2Fb"}, "not_found", ["database/roles/a%2Fb"]),
    "no credentials": ("static_role_get_credentials", NOBODY, "not_found", ["database/static-creds/nobody"]),
    "no rotation": ("static_role_rotate_credentials", NOBODY, "not_found", ["database/rotate-role/nobody"]),
    "no reset": ("connection_reset", {"connection_name": "no"}, "not_found", ["no such connection"]),
    "no root": ("rotate_root_credentials", {"connection_name": "no"}, "not_found", ["no such connection"]),
    "no mount": ("roles_list", {"engine_mount_point": "not-yet"}, "not_found", ["Invalid or missing path", "not-yet"]),
    "denied": (
        "role_read",
        {**NOBODY, "token": "{{ weak }}"},
        "denied",
        ["Permission Denied", "database/roles/nobody"],
    ),
    "denied write": ("role_create", {**ROLE, "token": "{{ weak }}"}, "denied", ["Permission Denied"]),
    "blind password": ("connection_configure", {**CONNECTION, **BLIND}, "denied", ["update_secrets: always"]),
    "wrong password": (
        "connection_configure",
        {**SPARE, "connection_password": "{{ db.wrong }}"},
        "rejected",
        ["Error creating database connection", "password authentication failed"],
    ),
    "other static user": (
        "static_role_create",
        {**STATIC, "db_username": "other"},
        "rejected",
        ["Cannot update static role", "cannot update static account username"],
    ),
    "mapping": ("role_create", {**ROLE, "creation_statements": [{"a": "b"}]}, "rejected", ["creation_statements must"]),
    "empty name": ("role_delete", {"role_name": ""}, "rejected", ["is empty"]),
    "half a name": ("role_delete", {"role_name": "app/"}, "rejected", ["has an empty segment"]),
    "climbing name": ("role_delete", {"role_name": "../config/main"}, "rejected", ["'..'"]),
}


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    with postgres(tmp_path_factory.mktemp("postgres")) as server:
        for user, password in {"vault": FIRST, "other": OTHER, "third": "3", "static": "unknown"}.items():
            server.add_user(user, password, "SUPERUSER")
        yield server


@pytest.fixture(scope="module")
def run(module_ansible, vault, database):
    vault.write("sys/mounts/database", type="database")
    texts = {"url": database.connection_url, "create": CREATE, "rotate": ROTATE}
    texts |= {"first": FIRST, "other": OTHER, "wrong": WRONG}
    lines = "".join(f"  {name}: !unsafe {json.dumps(text)}\n" for name, text in texts.items())
    tasks = [do("plan mount", "vault_mount", {"path": "not-yet", "type": "database"}, check_mode=True)]
    for name, module, arguments, _ in STEPS:
        tasks.append(do(name, f"vault_database_{module}", arguments, check_mode=name.startswith("plan"), register="r"))
        tasks += [evaluate(f"{name} rotation", "r.data")] * module.endswith("get_credentials")
    tasks += [do(name, f"vault_database_{module}", arguments) for name, (module, arguments, *_) in FAILURES.items()]
    variables = {**vault.variables(), "ansible_hashi_vault_engine_mount_point": "secret"}
    variables["weak"] = vault.variables(policies=["default"])["ansible_hashi_vault_token"]
    writes_only = vault.policy({"database/*": ["create", "update", "delete"]})
    variables["blind"] = vault.variables(policies=[writes_only])["ansible_hashi_vault_token"]
    play = {"vars_files": [str(module_ansible.write("db.yml", f"db:\n{lines}"))]}
    return module_ansible.tasks(tasks, "--diff", "-vvv", variables=variables, play=play, env=UNMASKED)


def test_a_task_reports_a_change_only_for_a_change(run):
    assert {name: run.ok(name)["changed"] for name, *_ in STEPS} == {name: changed for name, *_, changed in STEPS}


def test_the_kv_mounts_variable_does_not_reach_the_tasks(run, vault):
    assert vault.request("LIST", "database/config").json()["data"]["keys"] == ["main"]
    assert vault.request("LIST", "database/roles").json()["data"]["keys"] == ["app"]


def test_a_statement_stays_whole_and_durations_have_units(run, vault):
    role = vault.read("database/roles/app")["data"]
    assert (role["creation_statements"], role["renew_statements"]) == ([CREATE], ["SELECT 1, 2"])
    assert (role["default_ttl"], role["max_ttl"]) == (5400, 7 * 86400)


def test_a_rotated_root_password_survives_later_changes(run, vault, database):
    assert not database.logs_in("vault", FIRST)
    assert vault.read("database/config/main")["data"]["allowed_roles"] == ["*"]
    user = vault.read("database/creds/app")["data"]
    assert database.logs_in(user["username"], user["password"])


def test_a_static_password_is_rotated_but_not_in_check_mode(run, database):
    assert not database.logs_in("static", value(run, "before rotation")["password"])
    assert database.logs_in("static", value(run, "after rotation")["password"])


def test_deleting_a_role_leaves_a_static_one_with_a_warning(run, vault):
    assert vault.read("database/static-roles/static")["data"]["rotation_period"] == 2 * 86400
    assert " ".join(run.output.split()).count("is a static role, which vault_database_role_delete leaves") >= 1


def test_a_removal_below_a_misspelt_mount_warns(run):
    assert "Nothing is mounted at the start of 'databse/roles/app'" in run.ok("delete on no mount")["warnings"][0]


def test_a_token_that_may_not_read_writes_with_a_warning(run):
    assert "may not read 'database/roles/spare'" in run.ok("blind role")["warnings"][0]


def test_the_diff_shows_the_change_and_no_password_is_ever_printed(run):
    assert "max_ttl" in json.dumps(run.ok("edit role")["diff"])
    assert "database/rotate-role/static: new password" in run.output
    assert [text for text in (FIRST, OTHER, WRONG) if text in run.output + json.dumps(run.events)] == []


@cores.MASKING.needed
def test_a_static_password_is_masked(run, ansible, vault):
    task = do("read", "vault_database_static_role_get_credentials", OF_STATIC)
    output = ansible.tasks([task], "-vvv", variables=vault.variables()).output
    assert '"username": "static"' in output
    assert value(run, "after rotation")["password"] not in output


@pytest.mark.parametrize("name", FAILURES)
def test_a_failure_names_its_cause(run, name):
    *_, reason, phrases = FAILURES[name]
    result = run.failed(name)
    assert result["reason"] == reason
    assert [phrase for phrase in phrases if phrase not in result["msg"]] == [], result["msg"]
    assert "may have been applied" not in result["msg"]


def test_hosts_take_turns_to_rotate_the_root_password(ansible, vault, database):
    database.add_user("shared", FIRST, "SUPERUSER")
    vault.write("sys/mounts/turns", type="database")
    connection = {"plugin_name": "postgresql-database-plugin", "connection_url": database.connection_url}
    vault.write("turns/config/main", **connection, username="shared", password=FIRST, allowed_roles="*")
    vault.write("turns/roles/app", db_name="main", creation_statements=[CREATE])
    arguments = {"engine_mount_point": "turns", "connection_name": "main"}
    hosts = local_hosts(5)
    with Proxy(vault.url, delay=0.2) as proxy:
        variables = {**vault.variables(), "ansible_hashi_vault_url": proxy.url}
        task = do("rotate", "vault_database_rotate_root_credentials", arguments)
        run = ansible.tasks([task], hosts=hosts, variables=variables)
    assert all(run.ok("rotate", host)["changed"] for host in hosts)
    assert not database.logs_in("shared", FIRST)
    assert vault.request("GET", "turns/creds/app").ok
