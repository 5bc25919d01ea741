"""The jobs of two pages of the manual, as printed and under the policies that they give."""

import copy
import json
import os

import pytest
import yaml
from cryptography import x509

from tests.rig import downloads, release
from tests.rig.downloads import CHECKOUT
from tests.rig.playbook import Ansible
from tests.rig.vault import Vault

CERTIFICATES, AWX = "docs/certificates.md", "docs/awx.md"


class Scene:
    def __init__(self, folder, aws, vault, node):
        self.folder, self.aws, self.vault, self.node = folder, aws, vault, node
        vault.mount_pki("pki")
        path = f"{downloads.program('vault').parent}{os.pathsep}{os.defpath}"
        for block in release.code_blocks(CERTIFICATES, "sh"):
            env = {"PATH": path, "VAULT_ADDR": vault.url, "VAULT_TOKEN": vault.token}
            release.call("sh", "-ec", block, cwd=folder, env=env)

    def job(self, name, playbook, policy=None, group_vars="", known=False):
        """Run a playbook on a new controller. Without a policy, it has neither Vault nor AWS."""
        env = {}
        if policy:
            self.vault.write(f"sys/policies/acl/{name}", policy=policy)
            token = self.vault.variables(policies=[name])["ansible_hashi_vault_token"]
            env = {**self.aws.env, "VAULT_ADDR": self.vault.url, "VAULT_TOKEN": token}
        with Ansible(self.folder / name) as ansible:
            ansible.write("host_ca.pub", (self.folder / "host_ca.pub").read_text())
            ansible.write("group_vars/web.yml", group_vars)
            ansible.trust(*[self.node.sshd] * known)
            # The login user owns this sshd, and has no sudo.
            inventory = {"web": {"hosts": {"web1": {**self.node.variables, "ansible_become": False}}}}
            run = ansible.play(playbook, inventory=inventory, env={**env, "ANSIBLE_SHOW_CUSTOM_STATS": "true"})
        assert "WARNING]" not in run.output
        return run


@pytest.fixture(scope="module")
def scene(tmp_path_factory, aws):
    folder = tmp_path_factory.mktemp("manual")
    with Vault(folder / "vault") as vault, aws.node(folder / "node") as node:
        yield Scene(folder, aws, vault, node)


def test_a_node_that_one_controller_has_enrolled_is_trusted_by_another(scene):
    enroll, work, _ = release.playbooks(CERTIFICATES)
    scene.job("enroll", enroll, release.code_blocks(CERTIFICATES, "hcl")[0])
    assert scene.job("work", work).ok("Reach the node")["ping"] == "pong"


def test_a_tls_certificate_is_issued_once_under_the_pages_policy(scene):
    twice = release.playbooks(CERTIFICATES)[2] * 2
    run = scene.job("tls", twice, release.code_blocks(CERTIFICATES, "hcl")[1], known=True)
    assert [event["result"]["changed"] for event in run.events] == [True, True, False]
    certificate = x509.load_pem_x509_certificate((scene.node.sshd.home / "app/tls.crt").read_bytes())
    assert certificate.subject.rfc4514_string() == "CN=web1.example.com"


def test_a_job_enrolls_a_node_and_a_later_job_gathers_its_facts_through_the_ca(scene, aws):
    [group_vars] = [block for block in release.code_blocks(AWX, "yaml") if "pinned_ssh_args" in block]
    [enroll], [policy] = release.playbooks(AWX), release.code_blocks(AWX, "hcl")
    with aws.node(scene.folder / "new") as node:
        scene = copy.copy(scene)
        scene.node = node
        assert '"enrolled":["web1"]' in "".join(scene.job("awx", enroll, policy, group_vars).output.split())
        later = [{"hosts": "web", "gather_subset": ["!all", "!min", "user"]}]
        assert scene.job("later", later, group_vars=group_vars).ok("Gathering Facts")


def test_the_awx_recipe_drops_terminated_instances_and_asks_only_its_regions(ansible, aws):
    """AWX keeps a host that its source no longer lists, unless Overwrite is on. That part is only the page's word."""
    assert "**Overwrite**" in (CHECKOUT / AWX).read_text()
    [source] = [block for block in release.code_blocks(AWX, "yaml") if "aws_ec2" in block]
    assert yaml.safe_load(source)["regions"] == ["us-east-1"]
    tags = {"aws:autoscaling:groupName": "web"}
    running, terminated = aws.launch(tags=tags), aws.launch(tags=tags)
    terminated.set_state("terminated")
    aws.launch(tags=tags, region="eu-west-1")

    ansible.use_other_collections()
    arguments = ("-i", ansible.write("web.aws_ec2.yml", source), "--list", "--output", "hosts.json")
    ansible.run("inventory", *arguments, env={**aws.env, "AWS_URL": aws.url})
    listed = (ansible.folder / "hosts.json").read_text()
    assert len(json.loads(listed)["web"]["hosts"]) == 1
    assert running.id in listed
