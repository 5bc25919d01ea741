"""`node_enroll` among role dependencies, tags, `any_errors_fatal` and local tasks."""

import pytest
import yaml

from tests.rig import release
from tests.rig.host_keys import public_key_of
from tests.rig.sshd import sshd

ENROLL = "Enroll the node"
DEPENDENTS = """
- hosts: listed
  gather_facts: false
  roles: [{role: first, tags: first}, {role: second, tags: second}, {role: third, tags: second}]

- hosts: imported
  gather_facts: false
  strategy: free
  tasks:
    - {import_role: {name: first}, tags: first}
    - {import_role: {name: second}, tags: second}

- hosts: included
  gather_facts: false
  tasks:
    - {include_role: {name: first, apply: {tags: first}}, tags: always}
    - {include_role: {name: second, apply: {tags: second}}, tags: always}
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with sshd(tmp_path_factory.mktemp("node")) as node:
        yield node


@pytest.fixture(scope="module")
def good(server, vault):
    vault.put("ordinary", {"password": "for-the-role"})
    secret = {"path": "secret/ordinary", "field": "password", "dest": "~/{{ inventory_hostname }}"}
    attestor = {"node_enroll_attestor": "host_key", "node_enroll_host_key": public_key_of(server.host_key)}
    return {**server.variables, **vault.variables(), **attestor, "node_enroll_secrets": [secret]}


def write_dependents(ansible):
    for role in ("first", "second", "third"):
        ansible.write(f"roles/{role}/meta/main.yml", {"dependencies": ["gatehouse.core.node_enroll"]})
        ansible.write(
            f"roles/{role}/tasks/main.yml", [{"name": role, "raw": "grep -c for-the-role ~/{{ inventory_hostname }}"}]
        )


def enrolments(run, host):
    return [event["result"] for event in run.events if (event["task"], event["host"]) == (ENROLL, host)]


def test_the_tag_of_the_second_role_that_depends_on_it_delivers_once(ansible, good):
    write_dependents(ansible)
    hosts = dict.fromkeys(["listed", "imported", "included"], good)
    run = ansible.play(DEPENDENTS, "--tags", "second", hosts=hosts)
    for host in hosts:
        assert run.ok("second", host)["stdout"].strip() == "1"
        assert [result["delivery"]["files"] for result in enrolments(run, host)] == [[], [f"~/{host}"]]


def test_without_tags_it_runs_once_for_all_the_roles_that_depend_on_it(ansible, good):
    write_dependents(ansible)
    assert len(enrolments(ansible.play(DEPENDENTS, hosts={"listed": good}), "listed")) == 1


@pytest.fixture
def one_refused(good, server):
    wrong = {**good, "node_enroll_host_key": public_key_of(server.client_key.with_suffix(".pub"))}
    return {"web": {"hosts": {"good": good, "wrong": wrong}, "vars": {"instance_id": "none"}}}


def test_under_any_errors_fatal_the_playbook_fails_only_the_refused_and_shows_its_table(ansible, one_refused):
    arguments = ("-i", ansible.write("inventory.yml", one_refused), "gatehouse.core.enroll")
    run = ansible.run("playbook", *arguments, env={"ANSIBLE_ANY_ERRORS_FATAL": "true"}, check=False)
    table = ["HOST   OUTCOME   INSTANCE OR REASON", "good   enrolled  good", "wrong  refused   host_mismatch"]
    assert (run.returncode, run.events[-1]["result"]["msg"]) == (2, table)
    assert {event["host"] for event in run.events if event["status"] == "failed"} == {"wrong"}


def test_under_any_errors_fatal_the_manuals_rescue_takes_only_the_refused(ansible, one_refused, vault):
    vault.put("app", {"password": "from-the-manual"})
    [playbook] = [text for text in release.playbooks("docs/node-identity.md") if "rescue:" in text]
    enrolling, _deploying, reporting = yaml.safe_load(playbook)
    local = {"name": "local", "command": "true", "connection": "local", "ignore_unreachable": True}
    reporting["tasks"] += [local, {**local, "name": "as advised", "delegate_to": "localhost"}]
    run = ansible.play([{**enrolling, "any_errors_fatal": True}, reporting], inventory=one_refused)
    assert [event["host"] for event in run.events if event["task"].startswith("Keep a refused")] == ["wrong"]
    assert "use delegate_to: localhost" in run.event("local", "wrong")["result"]["msg"]
    assert run.ok("as advised", "wrong")["rc"] == 0
