"""A node's life from ad-hoc commands and the ready-made playbooks, with every setting in `-e`, and no broker."""

import uuid

import pytest

from tests.rig import pki
from tests.rig.host_keys import fingerprint_of
from tests.rig.sshd import sshd

PINNED = "{{ lookup('gatehouse.core.pinned_ssh_args') }}"


@pytest.fixture
def server(ansible):
    with sshd(ansible.folder / "node") as node:
        yield node


def test_a_node_is_enrolled_rotated_withdrawn_and_audited(ansible, server, vault):
    name = uuid.uuid4().hex
    vault.put(f"{name}/app", {"password": "leaked"})
    vault.mount_pki(name)
    db_1 = {
        **server.variables,
        "ansible_ssh_args": PINNED,
        "node_enroll_secrets": [{"path": f"secret/{name}/app", "field": "password", "dest": "~/password"}],
        "node_enroll_certificate": {"mount": name, "role": "any", "key_type": "ec", "dest": "~/c", "key_dest": "~/k"},
    }
    vault.write(f"{name}/roles/any", allow_any_name=True, enforce_hostnames=False, key_type="ec", ttl="1h")
    inventory = ansible.write("inventory.yml", {"all": {"hosts": {"db_1": db_1}}})
    policy = {
        f"secret/data/{name}/nodes/*": ["create", "read", "update"],
        f"secret/metadata/{name}/nodes/": ["list"],
        f"secret/data/{name}/app": ["read"],
        f"{name}/sign/any": ["update"],
        f"{name}/revoke": ["update"],
    }
    settings = {
        **vault.variables(policies=[vault.policy(policy)]),
        "node_enroll_registry": f"secret/{name}/nodes",
        "node_enroll_attestor": "host_key",
        "node_enroll_host_key": fingerprint_of(server.host_key),
    }
    extra_vars = " ".join(f"{variable}={value}" for variable, value in settings.items())

    def run(tool, *arguments, **options):
        arguments = ("-i", inventory, "-e", extra_vars, *arguments)
        return ansible.run(tool, *arguments, env={"GATEHOUSE_BROKER": "false"}, **options)

    run("adhoc", "db_1", "-m", "import_role", "-a", "name=gatehouse.core.node_enroll", record=False)
    assert (server.home / "password").read_text() == "leaked"
    first = pki.leaf(server.home / "c")
    run("playbook", "gatehouse.core.enroll", "-e", "node_enroll_rotate=true")
    second = pki.leaf(server.home / "c")
    assert [pki.is_revoked(vault, name, each) for each in (first, second)] == [True, False]

    withdraw = ("adhoc", "localhost", "-m", "gatehouse.core.node_withdraw", "-a", "ids=db_1")
    assert f"secret/{name}/app" in run(*withdraw, record=False).output
    assert pki.is_revoked(vault, name, second)
    assert "a-node-that-was-withdrawn" in run("adhoc", "db_1", "-m", "raw", "-a", "true", check=False).output
    audit = run("playbook", "gatehouse.core.audit", check=False)
    assert (audit.returncode, f"secret/{name}/app, known to db_1" in audit.output) == (2, True)
