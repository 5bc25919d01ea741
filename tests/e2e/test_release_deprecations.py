"""One run of every plugin, role and playbook, which must cause no deprecation warning, of Ansible's or of Python's."""

import re

import pytest
import yaml

from tests.rig import downloads, release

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
    "connection_spec": "'web1'",
    "hashi_vault": "'secret/data/everything:word'",
    "pinned_ssh_args": "",
    "python_package": "'hvac'",
    "ssh_config": "'web1'",
    "ssh_jump_args": "",
    "vault_ansible_settings": "",
    "vault_kv1_get": "'everything'",
    "vault_kv2_get": "'everything'",
    "vault_list": "'secret/metadata'",
    "vault_login": "",
    "vault_read": "'kv/everything'",
    "vault_secret": "'secret/everything'",
    "vault_token_create": "",
    "vault_write": "'kv/everything', data={'word': 'a'}",
}
ACTIONS = {
    "aws_node_verify": {"node_roles": ["web-node"]},
    "connection_spec": {"effective": True},
    "_controller_deps_install": {"packages": ["hvac"]},
    "vault_kv1_get": {"path": "everything"},
    "vault_kv2_delete": {"path": "everything-else"},
    "vault_kv2_get": {"path": "everything"},
    "vault_kv2_write": {"path": "everything-else", "data": {"word": "b"}},
    "vault_list": {"path": "secret/metadata"},
    "vault_login": {},
    "vault_pki_generate_certificate": {"engine_mount_point": "everything", "role_name": "any", "common_name": "web1"},
    "vault_read": {"path": "kv/everything"},
    "vault_secret": {"path": "secret/everything-else", "data": {"word": "c"}},
    "vault_token_create": {},
    "vault_write": {"path": "kv/everything", "data": {"word": "a"}},
}
VARIABLES = {
    "node_enroll_roles": ["web-node"],
    "node_enroll_secrets": [{"path": "secret/everything", "dest": "~/secret"}],
    "node_enroll_certificate": {
        "mount": "everything",
        "role": "any",
        "key_type": "ec",
        "dest": "~/c",
        "key_dest": "~/k",
    },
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
]


@pytest.fixture(scope="module")
def run(module_ansible, aws, vault):
    ansible = module_ansible
    vault.put("everything", {"word": "a"})
    vault.write("kv/everything", word="a")
    vault.mount_pki("everything")
    env = {
        **aws.env,
        "ANSIBLE_CALLBACKS_ENABLED": "gatehouse.core.controller",
        "PYTHONPATH": ansible.write("site/sitecustomize.py", SITECUSTOMIZE).parent,
        "RIG_WARNINGS": ansible.write("warnings", ""),
    }
    with release.web_servers(ansible.folder, aws, "web1") as (_, inventory):
        inventory["web"]["vars"] = {**vault.approle(), **VARIABLES}
        return ansible.play(PLAYBOOK, inventory=inventory, env=env)


def test_the_run_uses_every_plugin_role_and_playbook():
    assert list(LOOKUPS) == release.plugins("lookup")
    shipped = [*downloads.CHECKOUT.glob("playbooks/*.yml"), *downloads.CHECKOUT.glob("roles/*/tasks/*.yml")]
    text = yaml.safe_dump(PLAYBOOK, width=1000) + "".join(path.read_text() for path in shipped)
    names = {*release.plugins("action"), *release.plugins("filter"), *release.roles()}
    names |= {path.stem for path in downloads.CHECKOUT.glob("playbooks/*.yml")}
    assert names - set(re.findall(r"gatehouse\.core\.(\w+)", text)) == set()


def test_ansible_reports_no_deprecation(run):
    assert "[DEPRECATION WARNING]" not in run.output


def test_python_reports_no_deprecation_in_our_code(run, module_ansible):
    lines = (module_ansible.folder / "warnings").read_text().splitlines()
    ours = (str(downloads.this_collection()), str(downloads.CHECKOUT / "plugins"))
    assert [line for line in lines if line.startswith(ours) and re.search("Deprecation|Future|Syntax", line)] == []
