"""The plays of the page on node identity, as printed and under its policy."""

import uuid

import pytest

from tests.rig import release

PAGE = "docs/node-identity.md"


@pytest.fixture(scope="module")
def web(tmp_path_factory, aws):
    with aws.node(tmp_path_factory.mktemp("web1")) as node:
        yield node


def test_the_first_play_deploys_to_the_enrolled_and_reports_the_refused(web, aws, vault, ansible):
    [policy], name = release.code_blocks(PAGE, "hcl"), uuid.uuid4().hex
    vault.write(f"sys/policies/acl/{name}", policy=policy)
    vault.put("app", {"password": "from-the-manual"})
    gone = aws.launch()
    gone.set_state("terminated")
    hosts = {"web1": web.variables, "web2": {**web.variables, **gone.variables}}
    inventory = {"web": {"hosts": hosts, "vars": vault.variables(policies=[name], no_default_policy=True)}}
    run = ansible.play(release.playbooks(PAGE)[0], inventory=inventory, env=aws.env)
    assert (web.sshd.home / "app/password").read_text() == "from-the-manual"
    assert run.ok("Show each node's identity", "web1")["msg"].startswith(f"{web.instance.id} runs ")
    assert "it is terminated" in run.ok("Say why, or replace the instance", "web2")["msg"]
    assert "WARNING]" not in run.output


def test_the_second_play_only_verifies(web, aws, ansible):
    _, playbook = release.playbooks(PAGE)
    ansible.trust(web.sshd)
    run = ansible.play(playbook, inventory={"web": {"hosts": {"web1": web.variables}}}, env=aws.env)
    assert run.ok("Show its identity")["msg"].startswith(f"{web.instance.id} is ip-")
