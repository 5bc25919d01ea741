"""The plays of the page on node identity, as printed and under its policy."""

import uuid

import pytest
import yaml

from tests.rig import cores, release
from tests.rig.host_keys import fingerprint_of
from tests.rig.sshd import sshd

PAGE = "docs/node-identity.md"


@pytest.fixture(scope="module")
def web(tmp_path_factory, aws):
    with aws.node(tmp_path_factory.mktemp("web1")) as node:
        yield node


def login(vault, policy):
    name = uuid.uuid4().hex
    vault.write(f"sys/policies/acl/{name}", policy=policy)
    return vault.variables(policies=[name], no_default_policy=True)


def test_the_first_play_enrolls_a_plain_host_that_another_controller_then_reaches(vault, ansible, module_ansible):
    enrolling, reading = release.code_blocks(PAGE, "hcl")
    inventory = yaml.safe_load(release.code_blocks(PAGE, "yaml")[0])["all"]["children"]
    vault.put("app", {"password": "from-the-manual"})
    with sshd(ansible.folder / "db1") as db1:
        inventory["db"]["hosts"]["db1"] = {**db1.variables, "node_enroll_host_key": fingerprint_of(db1.host_key)}
        first = ansible.play(
            release.playbooks(PAGE)[0], inventory={**inventory, "all": {"vars": login(vault, enrolling)}}
        )
        reach = [{"name": "reach", "raw": "grep -c from-the-manual ~/app/password"}]
        later = module_ansible.tasks(reach, inventory={**inventory, "all": {"vars": login(vault, reading)}})
    vault.request("DELETE", "secret/metadata/nodes/db1")
    assert later.ok("reach")["stdout"].strip() == "1"
    assert cores.warnings_in(first.output + later.output) == []


def test_the_second_play_deploys_to_the_enrolled_and_reports_the_refused(web, aws, vault, ansible):
    vault.put("app", {"password": "from-the-manual"})
    gone = aws.launch()
    gone.set_state("terminated")
    hosts = {"web1": web.variables, "web2": {**web.variables, **gone.variables}}
    inventory = {"web": {"hosts": hosts, "vars": login(vault, 'path "secret/data/app" { capabilities = ["read"] }')}}
    run = ansible.play(release.playbooks(PAGE)[1], inventory=inventory, env=aws.env)
    assert (web.sshd.home / "app/password").read_text() == "from-the-manual"
    assert run.ok("Show each node's identity", "web1")["msg"].startswith(f"{web.instance.id} runs ")
    assert "it is terminated" in run.ok("Say why, or replace the instance", "web2")["msg"]
    assert "WARNING]" not in run.output


def test_the_third_play_only_verifies(web, aws, ansible):
    *_, playbook = release.playbooks(PAGE)
    ansible.trust(web.sshd)
    run = ansible.play(playbook, inventory={"web": {"hosts": {"web1": web.variables}}}, env=aws.env)
    assert run.ok("Show its identity")["msg"].startswith(f"{web.instance.id} is ip-")
