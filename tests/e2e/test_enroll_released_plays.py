"""What a play that was written for version 0.2.0 relies on."""

import uuid

from tests.rig import pki
from tests.rig.aws_proofs import altering_python
from tests.rig.steps import do

ENROLL = "Enroll the node"


def test_a_proof_module_that_crashes_is_a_malformed_proof_in_the_nodes_own_words(ansible, aws):
    python = altering_python(ansible.folder / "crashing", "sys.exit('No space left on device')")
    role = {
        "block": [{"import_role": {"name": "gatehouse.core.node_enroll"}}],
        "rescue": [{"debug": {"msg": "refused"}}],
    }
    with aws.node(ansible.folder / "node") as node:
        ansible.trust(node.sshd)
        verify = {"node_roles": ["web-node"]}
        hosts = {"web": {**node.variables, "ansible_python_interpreter": python, "node_enroll_roles": ["web-node"]}}
        run = ansible.tasks([do("verify", "aws_node_verify", verify), role], hosts=hosts, env=aws.env)
    for task in ("verify", ENROLL):
        result = run.failed(task)
        assert (result.get("reason"), "No space left on device" in result["msg"]) == ("malformed_proof", True)


def test_a_login_that_may_only_sign_issues_and_keeps_a_certificate(ansible, vault):
    """It has no default policy, and its secret ID works once. So a denied read must not lead to a second login."""
    mount = uuid.uuid4().hex
    vault.mount_pki(mount)
    policy = vault.policy({f"{mount}/sign/any": ["update"]})
    role = vault.approle(token_policies=[policy], token_no_default_policy=True, secret_id_num_uses=1)
    options = {"mount": mount, "role": "any", "common_name": "web.example", "key_type": "ec"}
    options |= {"dest": str(ansible.folder / "crt"), "key_dest": str(ansible.folder / "key")}
    audit = vault.watch()
    run = ansible.tasks([do(name, "vault_certificate", options) for name in ("issue", "keep")], variables=role)
    assert [run.ok(name)["changed"] for name in ("issue", "keep")] == [True, False]
    assert run.ok("keep")["serial_number"] == pki.serial_number(pki.leaf(ansible.folder / "crt"))
    assert (len(audit.logins()), audit.paths().count(f"{mount}/sign/any")) == (1, 1)
