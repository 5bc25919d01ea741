"""docs/registry.md from top to bottom, as printed and under the printed policies."""

import re
import shlex

import pytest

from tests.rig import cores, release
from tests.rig.sshd import sshd
from tests.rig.vault import Vault

PAGE = "docs/registry.md"


def plain(node):
    """Return the inventory variables of a host that its given key vouches for."""
    key = {"node_enroll_host_key": node.host_key.read_text(), "node_enroll_host_key_files": [str(node.host_key)]}
    return {**node.variables, "node_enroll_attestor": "host_key", **key}


@pytest.mark.any_core
def test_a_node_is_enrolled_withdrawn_audited_and_readmitted(ansible, aws, tmp_path):
    enroll, holders, terminated, readmit = release.playbooks(PAGE)
    audit, withdraw, rotated = (shlex.split(command)[1:] for command in release.code_blocks(PAGE, "sh"))
    enrolling, reading, comparing, withdrawing = release.code_blocks(PAGE, "hcl")
    ansible.write("group_vars/all.yml", release.code_blocks(PAGE, "yaml")[0])

    with Vault(tmp_path / "vault") as vault, aws.node(tmp_path / "web1") as web1, sshd(tmp_path / "web2") as web2:
        vault.mount_pki("pki")
        vault.write("pki/roles/node", allow_any_name=True, ttl="1h")
        vault.put("app", {"password": "before"})
        hosts = {"web1": web1.variables, "web2": plain(web2)}
        inventory = {"web": {"hosts": hosts, "vars": {"node_enroll_roles": ["web-node"]}}}

        def under(*policies):
            vault.write("sys/policies/acl/printed", policy="".join(policies))
            token = vault.variables(policies=["printed"], no_default_policy=True)["ansible_hashi_vault_token"]
            return {**aws.env, "VAULT_ADDR": vault.url, "VAULT_TOKEN": token}

        def play(text, policy, **options):
            return ansible.play(text, inventory=inventory, env=under(policy), **options)

        def command(words, *policies, **options):
            return ansible.run("playbook", "-i", "inventory.yml", *words, env=under(*policies), **options)

        def is_revoked(node_id):
            [certificate] = vault.get(f"nodes/{node_id}")["certificates"]
            return vault.read(f"pki/cert/{certificate['serial_number']}")["data"]["revocation_time"] > 0

        play(enroll, enrolling)
        # An older play gave web2 a secret from KV version 1, which cannot be compared.
        record = vault.get("nodes/web2")
        legacy = {"path": "kv/legacy", "field": None, "version": None}
        vault.put("nodes/web2", {**record, "secrets": [*record["secrets"], legacy]})

        run = command(withdraw, withdrawing)
        assert list(run.ok("Show the secrets to rotate")["msg"]["exposed"]) == ["kv/legacy", "secret/app"]
        assert (is_revoked("web2"), is_revoked(web1.instance.id)) == (True, False)
        pins = (ansible.home / ".ansible/gatehouse_known_hosts").read_text()
        assert [line.split()[0] for line in pins.splitlines()] == [web1.instance.id]
        assert cores.warnings_in(run.output) == []

        run = command(audit, reading, comparing, check=False)
        assert run.returncode == 2
        assert "secret/app, known to web2" in run.failed("Fail if something must be rotated or renewed")["msg"]
        shown = "\n".join(run.ok("Show the nodes, and what withdrawn nodes still know")["msg"])
        assert re.search(rf"^{web1.instance.id} +web1 +aws +enrolled +20\d\d-.*Z$", shown, re.MULTILINE)
        assert set(release.code_blocks(PAGE, "text")[0].splitlines()) - set(shown.splitlines()) == {
            "i-0a1b2c3d4e5f67890  web1  aws       enrolled   2027-01-28T09:30:00Z"
        }
        assert "What other tasks gave to a node is not shown" in shown

        vault.put("app", {"password": "after"})
        assert command(rotated, withdrawing).ok("Withdraw the nodes")["exposed"] == []
        run = play(enroll, enrolling, check=False)
        assert run.failed("Enroll the node", "web2")["reason"] == "withdrawn"
        assert [(node.home / "app/password").read_text() for node in (web1.sshd, web2)] == ["after", "before"]
        assert cores.warnings_in(command(audit, reading, comparing).output) == []
        assert "web2 is withdrawn" in play(holders, reading).output

        web1.instance.set_state("terminated")
        run = play(terminated + readmit, withdrawing)
        assert run.ok("Ask EC2 about every enrolled instance")["exposed"] == ["secret/app"]
        assert is_revoked(web1.instance.id)
        assert "Only the attestor host_key can tell" in " ".join(run.output.split())
        assert f"secret/app, known to {web1.instance.id}" in command(audit, reading, comparing).output

        del hosts["web1"]
        assert play(enroll, enrolling, check=False).failed("Enroll the node")["reason"] == "withdrawn"
        with sshd(tmp_path / "rebuilt") as rebuilt:
            hosts["web2"] = plain(rebuilt)
            play(enroll, enrolling)
        assert (rebuilt.home / "app/password").read_text() == "after"
