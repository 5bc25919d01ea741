"""The options of node_withdraw and node_records, in one play on records that the test writes."""

import json
import uuid

import pytest

from tests.rig import aws_front as faults
from tests.rig.aws import ACCOUNT, REGION
from tests.rig.downloads import CHECKOUT
from tests.rig.steps import do, evaluate, look_up, value

STORED = json.loads((CHECKOUT / "tests/data/node-record-1.json").read_text())
NAME = uuid.uuid4().hex
FOLDER = f"secret/{NAME}"
NOTE = "{{ 6 * 7 }}"
# EC2 has forgotten the first, and the second is in another account.
FORGOTTEN, FOREIGN = "i-00000000000000001", "i-00000000000000002"
BAD_ARGUMENTS = {
    "needs the nodes' IDs": {},
    "either ids or terminated": {"ids": ["web3"], "terminated": True},
    "Give one of them": {"ids": ["web3"], "readmit": True, "force": True},
    "readmit applies to the nodes in ids": {"terminated": True, "readmit": True},
    "force applies to the nodes in ids": {"terminated": True, "force": True},
    "is not a node's ID": {"ids": ["../web3"], "force": True},
    "has an empty segment": {"ids": ["web3"], "registry": "secret//nodes", "force": True},
    "No registry is given": {"ids": ["web3"], "registry": False},
    "add force: true": {"ids": ["never"]},
}

# What a user writes after reading each of those errors. These tasks have a registry of their own.
AS_ADVISED = {
    "needs the nodes' IDs": {"ids": ["web3"]},
    "either ids or terminated": {"terminated": True},
    "Give one of them": {"ids": ["web3"], "force": True},
    "readmit applies to the nodes in ids": {"ids": ["web3"], "readmit": True},
    "force applies to the nodes in ids": {"ids": ["web4"], "force": True},
    "is not a node's ID": {"ids": ["web3"], "force": True},
    "has an empty segment": {"ids": ["web3"], "force": True},
    "No registry is given": {"ids": ["web3"]},
    "add force: true": {"ids": ["never"], "force": True},
}


def record(node_id, **fields):
    start = {name: STORED[name] for name in ("format", "version", "host_keys")}
    return {**start, "id": node_id, "state": "enrolled", "host": node_id, "attestor": "host_key", **fields}


@pytest.fixture(scope="module")
def instances(aws):
    made = {state: aws.launch() for state in ("running", "stopped", "terminated")}
    made["far"] = aws.launch(region="eu-west-1")
    for state in ("stopped", "terminated"):
        made[state].set_state(state)
    return made


@pytest.fixture(scope="module")
def run(module_ansible, vault, aws, instances):
    places = {each.id: (ACCOUNT, each.region) for each in instances.values()}
    places |= {FORGOTTEN: (ACCOUNT, REGION), FOREIGN: ("222222222222", REGION)}
    for node_id, (account, region) in places.items():
        attributes = {"account_id": account, "region": region}
        vault.put(
            f"{NAME}/{node_id}", record(node_id, attestor="aws", attributes=attributes, host=f"ec2-{node_id[-1]}")
        )
    for node_id in ("web1", "web2", "web3"):
        vault.put(f"{NAME}/{node_id}", record(node_id, host=f"{node_id}.inventory.example"))
    vault.put(f"{NAME}-advised/web3", record("web3"))
    denied = aws.user()
    aws.inject(faults.deny, "DescribeInstances", denied, times=1)
    states = "query('gatehouse.core.node_records') | items2dict('id', 'state')"

    def sweep(name, user=None, **keywords):
        return do(name, "node_withdraw", {"terminated": True}, vars={"node_enroll_aws": user}, **keywords)

    tasks = [
        evaluate("before", states),
        do("check", "node_withdraw", {"ids": ["web1", "new"], "force": True}, check_mode=True),
        *(do(said, "node_withdraw", arguments) for said, arguments in BAD_ARGUMENTS.items()),
        sweep("sweep in check mode", check_mode=True),
        sweep("sweep denied", denied.options),
        sweep("sweep allowed", denied.options, check_mode=True),
        sweep("sweep with a text", "production"),
        sweep("sweep as a stranger", aws.user("333333333333").options),
        *(
            do(f"advised: {said}", "node_withdraw", {**arguments, "registry": f"{FOLDER}-advised"})
            for said, arguments in AS_ADVISED.items()
        ),
        {"plant": {}},
        do("chosen by a fact", "node_withdraw", {"ids": ["{{ planted }}"]}),
        evaluate("untouched", states),
        do("typo", "node_withdraw", {"ids": ["web2.inventory.example", "web1"], "note": "{{ '{{ 6 * 7 }}' }}"}),
        do("typo corrected", "node_withdraw", {"ids": "web2, web1"}),
        do("again", "node_withdraw", {"ids": ["web2"]}),
        do("forced", "node_withdraw", {"ids": ["never"], "force": True}),
        do("readmit an enrolled node", "node_withdraw", {"ids": ["web3"], "readmit": True}),
        do("readmit a typo", "node_withdraw", {"ids": ["nobody"], "readmit": True}),
        sweep("sweep"),
        sweep("sweep again"),
        evaluate("after", states),
        sweep("sweep the other account", aws.user("222222222222").options),
        look_up("by ID", "node_records", "web3", "web1", function="query", registry=FOLDER),
        look_up("a list", "node_records", ["web3", "web1"], function="query"),
        evaluate("a list, unpacked", "query('gatehouse.core.node_records', *['web3', 'web1'])"),
        look_up("unknown ID", "node_records", "web9"),
        look_up("empty", "node_records", function="query", registry=f"{FOLDER}-none"),
    ]
    module_ansible.write("library/plant", """#!/bin/sh\n# WANT_JSON\necho '{"ansible_facts": {"planted": "web3"}}'\n""")
    return module_ansible.tasks(tasks, variables={**vault.variables(), "node_enroll_registry": FOLDER}, env=aws.env)


def test_check_mode_and_every_failure_leave_the_records_alone(run):
    assert set(value(run, "before").values()) == {"enrolled"}
    assert value(run, "untouched") == value(run, "before")
    assert (run.ok("check")["changed"], run.ok("check")["withdrawn"]) == (True, ["web1", "new"])


@pytest.mark.parametrize("said", BAD_ARGUMENTS)
def test_bad_arguments_are_explained_and_the_advice_works(run, said):
    assert said in run.failed(said)["msg"]
    assert run.ok(f"advised: {said}")


def test_a_fact_cannot_choose_who_is_withdrawn(run):
    assert "planted" in run.failed("chosen by a fact")["msg"]


def test_an_unknown_id_fails_with_the_one_that_was_meant_and_the_others_are_withdrawn(run):
    result = run.failed("typo")
    assert "Did you mean 'web2'?" in result["msg"]
    assert (result["reason"], result["changed"], result["withdrawn"]) == ("not_found", True, ["web1"])
    assert run.ok("typo corrected")["withdrawn"] == ["web2", "web1"]
    assert not run.ok("again")["changed"]
    assert "no record of 'nobody'" in run.failed("readmit a typo")["msg"]
    assert not run.ok("readmit an enrolled node")["changed"]


def test_only_instances_that_are_gone_from_the_controllers_account_are_withdrawn(run, instances):
    gone = sorted([FORGOTTEN, instances["terminated"].id])
    assert run.ok("sweep in check mode")["withdrawn"] == run.ok("sweep")["withdrawn"] == gone
    assert not run.ok("sweep again")["changed"]
    withdrawn = {node_id for node_id, state in value(run, "after").items() if state == "withdrawn"}
    assert withdrawn == {*gone, "web1", "web2", "never"}
    assert "cannot tell about 1 of the 6 enrolled instances" in " ".join(run.output.split())


def test_a_sweep_that_cannot_see_the_instances_fails_and_says_what_it_needs(run):
    assert "Allow ec2:DescribeInstances" in run.failed("sweep denied")["msg"]
    assert "must be a mapping" in run.failed("sweep with a text")["msg"]
    assert run.ok("sweep allowed")["withdrawn"] == run.ok("sweep")["withdrawn"]
    assert "credentials are for account 333333333333" in run.failed("sweep as a stranger")["msg"]
    assert run.ok("sweep the other account")["withdrawn"] == [FOREIGN]


def test_the_lookup_returns_records_by_id_and_a_note_stays_text(run):
    web3, web1 = value(run, "by ID")
    assert (web3["id"], web3["state"], web3["host_keys"]) == ("web3", "enrolled", STORED["host_keys"])
    assert (web1["state"], web1["withdrawal"]["note"]) == ("withdrawn", NOTE)
    assert "no record of 'web9'" in run.failed("unknown ID")["msg"]
    assert value(run, "empty") == []


def test_the_lookup_refuses_a_list_as_a_term_and_takes_it_unpacked(run):
    assert "write *ids" in run.failed("a list")["msg"]
    assert value(run, "a list, unpacked") == value(run, "by ID")


@pytest.mark.any_core
def test_the_audit_fails_for_a_deleted_record_and_an_overdue_certificate(ansible, vault):
    name = uuid.uuid4().hex
    overdue = {"kind": "tls", "mount": "pki", "serial_number": "01", "not_before": 0, "expiration": 60}
    vault.put(f"{name}/web1", record("web1", certificates=[overdue]))
    vault.put(f"{name}/web2", record("web2"))
    vault.request("DELETE", f"secret/data/{name}/web2")
    variables = json.dumps({**vault.variables(), "node_enroll_registry": f"secret/{name}"})
    run = ansible.run("playbook", "gatehouse.core.audit", "-e", variables, check=False)
    expired, deleted = run.failed("Fail if something must be rotated or renewed")["msg"].splitlines()
    assert expired.startswith("web1: its tls certificate expired")
    assert "web2' is deleted" in deleted


def test_the_audit_of_a_misspelt_registry_warns_that_it_has_no_records(ansible, vault):
    name = uuid.uuid4().hex
    vault.put(f"{name}/nodes/web1", record("web1"))

    def audit(folder):
        variables = json.dumps({**vault.variables(), "node_enroll_registry": f"secret/{name}/{folder}"})
        return ansible.run("playbook", "gatehouse.core.audit", "-e", variables).output

    assert "has no records. Check node_enroll_registry." in " ".join(audit("ndoes").split())
    spelt = audit("nodes")
    assert "web1" in spelt
    assert "Check node_enroll_registry" not in " ".join(spelt.split())
