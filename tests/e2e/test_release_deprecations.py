"""One run of every plugin, role and playbook, which must cause no deprecation warning, of Ansible's or of Python's."""

import re

import pytest
import yaml

from tests.rig import cores, downloads, release
from tests.rig.postgres import CREATE_USER, postgres

# Ansible's workers and the broker have no stderr, and Python hides these warnings outside `__main__`.
SITECUSTOMIZE = """
    import os, warnings

    def record(message, category, filename, lineno, file=None, line=None):
        with open(os.environ["RIG_WARNINGS"], "a") as log:
            print(f"{filename}:{lineno}: {category.__name__}: {message}", file=log)

    warnings.showwarning = record
    warnings.simplefilter("default")
"""
LOOKUPS = {
    "_ssh_command": "'web1'",
    "connection_spec": "'web1'",
    "hashi_vault": "'secret/data/everything:word'",
    "node_records": "",
    "pinned_ssh_args": "",
    "python_package": "'hvac'",
    "ssh_config": "'web1'",
    "ssh_jump_args": "",
    "vault_ansible_settings": "",
    "vault_config": "",
    "vault_kv1_get": "'everything'",
    "vault_kv2_get": "'everything'",
    "vault_list": "'secret/metadata'",
    "vault_login": "",
    "vault_read": "'kv/everything'",
    "vault_secret": "'secret/everything'",
    "vault_secret_tree": "'secret/everything-below'",
    "vault_ssh_args": "'any', mount='everything-ssh'",
    "vault_token_create": "",
    "vault_write": "'kv/everything', data={'word': 'a'}",
}
CERTIFICATE = {"mount": "everything", "role": "any", "key_type": "ec"}
CONNECTION, ROLE, STATIC = {"connection_name": "spare"}, {"role_name": "any"}, {"role_name": "static"}
# In an order in which each finds what it needs.
DATABASE = {
    "connection_configure": {
        **CONNECTION,
        "plugin_name": "postgresql-database-plugin",
        "allowed_roles": ["*"],
        "connection_url": "{{ database_url }}",
        "connection_username": "spare",
        "connection_password": "spare-password",
    },
    "connection_read": CONNECTION,
    "connection_reset": CONNECTION,
    "connections_list": {},
    "rotate_root_credentials": CONNECTION,
    "connection_delete": CONNECTION,
    "role_create": {**ROLE, "connection_name": "main", "creation_statements": ["SELECT 1"]},
    "role_read": ROLE,
    "roles_list": {},
    "role_delete": ROLE,
    "static_role_create": {**STATIC, "connection_name": "main", "db_username": "static", "rotation_statements": []},
    "static_role_get_credentials": STATIC,
    "static_role_read": STATIC,
    "static_role_rotate_credentials": STATIC,
    "static_roles_list": {},
}
ACTIONS = {
    "aws_node_verify": {"node_roles": ["web-node"]},
    "connection_spec": {"effective": True},
    "_controller_deps_install": {"packages": ["hvac"]},
    "node_withdraw": {"ids": ["never-enrolled"], "force": True},
    "vault_auth": {"path": "everything", "type": "approle"},
    "vault_certificate": {**CERTIFICATE, "common_name": "web1", "dest": "~/c2", "key_dest": "~/k2"},
    "vault_config": {"policies": [{"name": "everything-declared", "rules": {"kv/everything": ["read"]}}]},
    "vault_delete": {"path": "kv/everything-gone"},
    "vault_kv1_get": {"path": "everything"},
    "vault_kv2_delete": {"path": "everything-else"},
    "vault_kv2_get": {"path": "everything"},
    "vault_kv2_write": {"path": "everything-else", "data": {"word": "b"}},
    "vault_lease": {"path": "everything-db/creds/leased", "store": "secret/everything-lease"},
    "vault_list": {"path": "secret/metadata"},
    "vault_login": {},
    "vault_mount": {"path": "everything-kv", "type": "kv"},
    "vault_pki_generate_certificate": {"engine_mount_point": "everything", "role_name": "any", "common_name": "web1"},
    "vault_policy": {"name": "everything-else", "rules": {"kv/everything": ["read"]}},
    "vault_read": {"path": "kv/everything"},
    "vault_resource": {"path": "auth/everything/role/any", "data": {"token_ttl": "1h"}},
    "vault_secret": {"path": "secret/everything-else", "data": {"word": "c"}},
    "vault_token_create": {},
    "vault_write": {"path": "kv/everything", "data": {"word": "a"}},
    **{f"vault_database_{name}": {**args, "engine_mount_point": "everything-db"} for name, args in DATABASE.items()},
}
VARIABLES = {
    "node_enroll_registry": "secret/everything-nodes",
    "node_enroll_roles": ["web-node"],
    "node_enroll_secrets": [{"path": "secret/everything", "dest": "~/secret"}],
    "node_enroll_certificate": {**CERTIFICATE, "dest": "~/c", "key_dest": "~/k"},
}


def debug(expression):
    return {"ansible.builtin.debug": {"msg": f"{{{{ {expression} }}}}"}}


TASKS = [
    {"ansible.builtin.import_role": {"name": "gatehouse.core.controller_deps"}},
    *(debug(f"lookup('gatehouse.core.{name}', {terms})") for name, terms in LOOKUPS.items()),
    debug("lookup('gatehouse.core.vault_login') | gatehouse.core.vault_login_token"),
    *(
        {f"gatehouse.core.{name}": args, "check_mode": check}
        for name, args in ACTIONS.items()
        for check in (False, True)
    ),
    {"gatehouse.core.vault_read": {"path": "kv/absent"}, "ignore_errors": True},
    {"gatehouse.core.aws_node_verify": {"node_roles": ["another"]}, "ignore_errors": True},
]
PLAYBOOK = [
    {"ansible.builtin.import_playbook": "gatehouse.core.explain"},
    {"ansible.builtin.import_playbook": "gatehouse.core.enroll"},
    # Most tests skip the facts to save time, and most users do not.
    {"hosts": "web", "gather_facts": True, "tasks": TASKS},
    {"ansible.builtin.import_playbook": "gatehouse.core.audit"},
    {"ansible.builtin.import_playbook": "gatehouse.core.withdraw", "vars": {"nodes": "never-enrolled"}},
]


@pytest.fixture(scope="module")
def database(tmp_path_factory, vault):
    with postgres(tmp_path_factory.mktemp("postgres")) as server:
        server.mount(vault, "everything-db")
        for user in ("spare", "static"):
            server.add_user(user, f"{user}-password")
        vault.write("everything-db/roles/leased", db_name="main", creation_statements=CREATE_USER)
        yield server


@pytest.fixture(scope="module")
def run(module_ansible, aws, vault, database):
    ansible = module_ansible
    vault.put("everything", {"word": "a"})
    vault.write("kv/everything", word="a")
    vault.put("everything-below/leaf", {"word": "a"})
    vault.mount_pki("everything")
    vault.write("sys/mounts/everything-ssh", type="ssh")
    vault.write("everything-ssh/config/ca", generate_signing_key=True, key_type="ed25519")
    for_users = {"allow_user_certificates": True, "allowed_users": "*", "default_extensions": {"permit-pty": ""}}
    vault.write("everything-ssh/roles/any", key_type="ca", ttl="1h", **for_users)
    ansible.write("group_vars/all.yml", f"database_url: !unsafe '{database.connection_url}'")
    env = {
        **aws.env,
        "ANSIBLE_CALLBACKS_ENABLED": "gatehouse.core.controller",
        "PYTHONPATH": ansible.write("site/sitecustomize.py", SITECUSTOMIZE).parent,
        "RIG_WARNINGS": ansible.write("warnings", ""),
    }
    with release.web_servers(ansible.folder, aws, "web1") as (_, inventory):
        inventory["all"] = {"vars": {**vault.approle(), **VARIABLES}}
        return ansible.play(PLAYBOOK, inventory=inventory, env=env)


def test_the_run_uses_every_plugin_role_and_playbook():
    assert list(LOOKUPS) == release.plugins("lookup")
    shipped = [*downloads.CHECKOUT.glob("playbooks/*.yml"), *downloads.CHECKOUT.glob("roles/*/tasks/*.yml")]
    text = yaml.safe_dump(PLAYBOOK, width=1000) + "".join(path.read_text() for path in shipped)
    names = {*release.plugins("action"), *release.plugins("filter"), *release.roles()}
    names |= {path.stem for path in downloads.CHECKOUT.glob("playbooks/*.yml")}
    assert names - set(re.findall(r"gatehouse\.core\.(\w+)", text)) == set()


def test_ansible_reports_no_deprecation(run):
    assert [line for line in cores.warnings_in(run.output) if "[DEPRECATION WARNING]" in line] == []


def test_python_reports_no_deprecation_in_our_code(run, module_ansible):
    lines = (module_ansible.folder / "warnings").read_text().splitlines()
    ours = (str(downloads.this_collection()), str(downloads.CHECKOUT / "plugins"))
    assert [line for line in lines if line.startswith(ours) and re.search("Deprecation|Future|Syntax", line)] == []
