"""Every plugin succeeds and fails at -vvvvv, while a witness keeps each command line and each removed file."""

import json
import secrets

import pytest

from tests.rig.downloads import CHECKOUT
from tests.rig.postgres import postgres
from tests.rig.steps import call, do

# An audit hook misses nothing that Python does, however briefly it exists. The broker loads it too.
WITNESS = """
import os, sys

log = os.open(os.environ["WITNESS"], os.O_WRONLY | os.O_APPEND | os.O_CREAT)

def witness(event, arguments):
    if event == "subprocess.Popen":
        os.write(log, f"started {arguments[1]}\\n".encode())
    elif event == "os.remove":
        try:
            folder = None if arguments[1] in (None, -1) else arguments[1]
            with open(os.open(arguments[0], os.O_RDONLY | os.O_NONBLOCK, dir_fd=folder), "rb") as file:
                os.write(log, b"removed " + os.fsencode(arguments[0]) + b": " + file.read() + b"\\n")
        except OSError:
            pass

sys.addaudithook(witness)
"""
LOOKUPS = {
    "node_records": [],
    "vault_config": [],
    "vault_secret": ["secret/canary"],
    "vault_secret_tree": ["secret/canary-tree"],
    "vault_ssh_args": ["any"],
    "vault_kv1_get": ["canary"],
    "vault_kv2_get": ["canary"],
    "vault_read": ["kv/canary"],
    "vault_list": ["kv"],
    "vault_write": ["sys/tools/random"],
    "vault_login": [],
    "vault_token_create": [],
    "hashi_vault": ["kv/canary:password"],
}
KEYWORDS = {"node_records": {"registry": "secret/canary-nodes"}, "vault_ssh_args": {"mount": "canary-ssh"}}
WRITTEN = {"password": "{{ written }}"}
MAIN, ROLE, STATIC = {"connection_name": "main"}, {"role_name": "app"}, {"role_name": "static"}
OTHER = {"connection_name": "other"}
DATABASE = {
    "connection_configure": {
        **OTHER,
        "plugin_name": "postgresql-database-plugin",
        "allowed_roles": ["none"],
        "connection_url": "{{ lookup('file', 'connection_url') }}",
        "connection_username": "other",
        "connection_password": "{{ written }}",
    },
    **dict.fromkeys(("connection_read", "connection_reset", "rotate_root_credentials", "connection_delete"), OTHER),
    "role_create": {**MAIN, **ROLE, "creation_statements": ["SELECT 1"]},
    "role_read": ROLE,
    "static_role_create": {**MAIN, **STATIC, "db_username": "static", "rotation_statements": ["SELECT 1"]},
    **dict.fromkeys(("static_role_read", "static_role_rotate_credentials", "static_role_get_credentials"), STATIC),
    **{name: {} for name in ("connections_list", "roles_list", "static_roles_list")},
    "role_delete": ROLE,
}
CERTIFICATE = {"mount": "canary-pki", "role": "any", "common_name": "a.test", "key_type": "ec"}
TASKS = {
    **{f"vault_database_{name}": {**given, "engine_mount_point": "canary-db"} for name, given in DATABASE.items()},
    "vault_lease": {"path": "canary-db/creds/leased", "store": "secret/canary-lease"},
    "vault_mount": {"path": "canary-mount", "type": "transit"},
    "vault_auth": {"path": "canary-auth", "type": "userpass"},
    "vault_policy": {"name": "canary", "rules": {"kv/nothing": ["read"]}},
    "vault_resource": {"path": "auth/canary-auth/users/ops", "data": WRITTEN},
    "vault_config": {"resources": [{"path": "auth/canary-auth/users/declared", "data": WRITTEN}]},
    "node_withdraw": {"ids": ["canary"], "force": True, "registry": "secret/canary-nodes"},
    "vault_certificate": {**CERTIFICATE, "dest": "~/a.crt", "key_dest": "~/a.key"},
    "vault_secret": {"path": "secret/canary-written", "data": WRITTEN},
    "vault_kv1_get": {"path": "canary"},
    "vault_kv2_get": {"path": "canary"},
    "vault_kv2_write": {"path": "canary-written", "data": WRITTEN},
    "vault_kv2_delete": {"path": "canary-written"},
    "vault_read": {"path": "kv/canary"},
    "vault_list": {"path": "kv"},
    "vault_write": {"path": "kv/canary-written", "data": WRITTEN},
    "vault_delete": {"path": "kv/canary-written"},
    "vault_login": {},
    "vault_token_create": {},
    "vault_pki_generate_certificate": {"engine_mount_point": "canary-pki", "role_name": "any", "common_name": "a.test"},
}
RETURN_A_CREDENTIAL = (
    "vault_login",
    "vault_token_create",
    "vault_pki_generate_certificate",
    "vault_lease",
    "vault_database_static_role_get_credentials",
)


def use(name, expression, **keywords):
    return {
        "name": name,
        "ansible.builtin.assert": {"that": f"({expression}) is defined"},
        "ignore_errors": True,
        **keywords,
    }


def role(name, role_name, **variables):
    include = {"name": role_name, "apply": {"vars": variables}}
    return {
        "block": [{"ansible.builtin.include_role": include}],
        "rescue": [{"name": name, "ansible.builtin.fail": {}, "ignore_errors": True}],
    }


def steps():
    wrong = {"vars": {"ansible_hashi_vault_secret_id": "{{ wrong }}"}}
    denied = {"vars": {"ansible_hashi_vault_auth_method": "token", "ansible_hashi_vault_token": "{{ powerless }}"}}
    for name, terms in LOOKUPS.items():
        lookup = call(name, *terms, **KEYWORDS.get(name, {}))
        yield use(f"ok {name} lookup", lookup)
        yield use(f"failed {name} lookup", lookup, **wrong)
    for name, arguments in TASKS.items():
        yield do(f"ok {name}", name, arguments, no_log=name in RETURN_A_CREDENTIAL, diff=True)
        # A certificate that is in place is kept without a question to Vault.
        other = {"common_name": "b.test"} if name == "vault_certificate" else {}
        yield do(f"failed {name}", name, arguments | other, **denied)

    yield use("ok filter", call("vault_login") + " | gatehouse.core.vault_login_token")
    yield use("failed filter", call("vault_secret", "secret/canary") + " | gatehouse.core.vault_login_token")
    yield use("failed field", call("vault_secret", "secret/canary", field="missing"))
    yield use("ok settings", call("vault_ansible_settings"))
    yield use("failed settings", call("vault_ansible_settings", plugin="missing"))
    for name, good, bad in [
        ("python_package", ["hvac"], ["not a name!"]),
        ("connection_spec", [], ["missing"]),
        ("ssh_config", ["web"], ["missing"]),
        ("ssh_jump_args", [], ["stray"]),
        ("pinned_ssh_args", [], ["stray"]),
    ]:
        yield use(f"ok {name} lookup", call(name, *good))
        yield use(f"failed {name} lookup", call(name, *bad))
    yield do("ok connection_spec", "connection_spec", {"effective": True, "explain": True}, become=True)
    yield do("failed connection_spec", "connection_spec", {"host": "missing"})

    keys = {"access_key": "{{ keys.access_key }}", "secret_key": "{{ keys.secret_key }}"}
    yield do("ok aws_node_verify", "aws_node_verify", {"node_roles": ["web-node"], **keys})
    yield do("failed aws_node_verify", "aws_node_verify", {"node_roles": ["other"], **keys})
    yield do(
        "failed aws credentials", "aws_node_verify", {"node_roles": ["web-node"], **keys, "secret_key": "{{ wrong }}"}
    )
    yield role("unexpected", "gatehouse.core.controller_deps")
    yield role("failed controller_deps", "gatehouse.core.controller_deps", controller_deps_packages=["not a name!"])
    enroll = {"node_enroll_roles": ["web-node"], "node_enroll_aws": keys}
    secret = {"path": "secret/canary", "field": "password"}
    yield role(
        "unexpected", "gatehouse.core.node_enroll", **enroll, node_enroll_secrets=[{**secret, "dest": "~/delivered"}]
    )
    yield role(
        "failed node_enroll",
        "gatehouse.core.node_enroll",
        **enroll,
        node_enroll_secrets=[{**secret, "dest": "~/delivered/below"}],
    )


@pytest.fixture(scope="module")
def world(module_ansible, vault, aws):
    ansible = module_ansible
    stored, written, wrong, become, header = (f"canary-{secrets.token_hex(8)}" for _ in range(5))
    vault.put("canary", {"password": stored})
    vault.write("kv/canary", password=stored)
    vault.put("canary-tree/leaf", {"password": stored})
    vault.mount_pki("canary-pki")
    vault.write("sys/mounts/canary-ssh", type="ssh")
    vault.write("canary-ssh/config/ca", key_type="ed25519")
    extensions = {"allowed_extensions": "*", "default_extensions": {"permit-pty": ""}}
    vault.write("canary-ssh/roles/any", key_type="ca", allow_user_certificates=True, allowed_users="*", **extensions)
    login, user = vault.approle(), aws.user()
    powerless = vault.variables(policies=["none"], no_default_policy=True)["ansible_hashi_vault_token"]
    variables = {**login, "written": written, "wrong": wrong, "powerless": powerless, "keys": user.options}
    variables |= {"ansible_become_password": become, "ansible_hashi_vault_headers": {"X-Gate": header}}
    witness, log = ansible.folder / "witness.log", ansible.folder / "ansible.log"
    env = {
        "AWS_ENDPOINT_URL": aws.url,
        "ANSIBLE_CALLBACKS_ENABLED": "gatehouse.core.controller",
        "ANSIBLE_LOG_PATH": log,
        "PYTHONPATH": ansible.write("site/sitecustomize.py", WITNESS).parent,
        "WITNESS": witness,
    }
    audit = vault.watch()
    with aws.node(ansible.folder / "node") as node, postgres(ansible.folder / "postgres") as database:
        database.mount(vault, "canary-db")
        database.add_user("other", written, "CREATEROLE")
        database.add_user("static", "unused")
        vault.write("canary-db/roles/leased", db_name="main", creation_statements=['CREATE ROLE "{{name}}"'])
        ansible.write("connection_url", database.connection_url)
        ansible.trust(node.sshd)
        run = ansible.tasks(list(steps()), "-vvvvv", hosts={"web": node.variables | variables}, env=env)

    delivered = node.sshd.home / "delivered"
    assert delivered.read_text() == stored
    files = [
        path
        for top in (ansible.tmp, ansible.home, node.sshd.home)
        for path in top.rglob("*")
        if path.is_file() and path != delivered
    ]
    places = {
        "output": run.output + log.read_text(),
        "errors": json.dumps([event for event in run.events if event["status"] == "failed"]),
        "arguments and files": "".join(path.read_text(errors="replace") for path in (witness, *files)),
    }
    instance = node.instance.credentials
    credentials = [login["ansible_hashi_vault_secret_id"], wrong, powerless, become, header, user.secret_key]
    credentials += [instance.secret_key, instance.session_token, *audit.tokens()]
    return run, places, credentials, [stored, written]


def test_the_play_runs_every_plugin_and_each_step_ends_as_its_name_says(world):
    outcomes = {event["task"]: event["status"] for event in world[0].events}
    named = {name: status for name, status in outcomes.items() if name.startswith(("ok ", "failed ", "unexpected"))}
    assert named == {name: name.split()[0] for name in named}
    for kind, suffix in (("lookup", " lookup"), ("action", "")):
        plugins = {path.stem for path in (CHECKOUT / "plugins" / kind).glob("[a-z]*.py")}
        # This one runs under another name above.
        for plugin in plugins - {"vault_ansible_settings"}:
            assert {f"ok {plugin}{suffix}", f"failed {plugin}{suffix}"} <= named.keys()
    assert {"failed controller_deps", "failed node_enroll"} <= named.keys()


def test_the_witness_sees_programs_and_removed_files(world):
    assert "program.py" in world[1]["arguments and files"]
    assert "removed ansible_collections.gatehouse.core" in world[1]["arguments and files"]


@pytest.mark.parametrize("place", ["output", "errors", "arguments and files"])
def test_no_credential_is_anywhere(world, place):
    _, places, credentials, _ = world
    assert [credential for credential in credentials if credential in places[place]] == []


@pytest.mark.parametrize("place", ["errors", "arguments and files"])
def test_no_secret_value_is_in_an_error_a_file_or_a_programs_arguments(world, place):
    _, places, _, values = world
    assert [value for value in values if value in places[place]] == []
