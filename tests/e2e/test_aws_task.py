"""`aws_node_verify` as a task over ssh: where its settings come from, and what it keeps from the host."""

import pytest

from tests.rig import cores
from tests.rig.aws_proofs import altering_python
from tests.rig.masking import UNMASKED

MERGED_WARNINGS = cores.Feature("one warning for the equal ones of several workers", since="2.16")
TASKS = """
- name: by address
  gatehouse.core.aws_node_verify:
  when: inventory_hostname in ['direct', 'aliased', 'misdirected', 'down']
  ignore_errors: true
  ignore_unreachable: true

- when: inventory_hostname == 'liar'
  ignore_errors: true
  block:
    - name: first answer
      gatehouse.core.aws_node_verify:
      register: verified
    - name: what came of it
      debug:
        msg: {facts: "{{ ansible_facts }}", tag: "{{ verified.node.tags.Name }}"}
    - name: replayed answer
      gatehouse.core.aws_node_verify:
    - ping:
    - name: option from a displaced variable
      gatehouse.core.aws_node_verify:
        instance_id: "{{ instance_id }}"
        region: "{{ placement.region }}"
        vpc_id: "{{ vpc_id | default(omit) }}"
      vars: {ansible_python_interpreter: "{{ ansible_playbook_python }}"}
    - name: option from a fact
      gatehouse.core.aws_node_verify: {node_roles: "{{ allowed }}"}
    - name: mapping from a fact
      gatehouse.core.aws_node_verify: "{{ instance | combine({'node_roles': allowed}) }}"
      vars: {instance: {instance_id: i-0123456789abcdef0, region: us-east-1}}
    - name: endpoint from a fact
      gatehouse.core.aws_node_verify: {instance_id: i-0123456789abcdef0, region: us-east-1}
      environment: "{{ settings }}"
      vars: {settings: {AWS_ENDPOINT_URL: "http://127.0.0.1:1/{{ allowed.0 }}"}}
    - name: instance from a fact
      gatehouse.core.aws_node_verify: {region: us-east-1}
    - name: region from a fact
      gatehouse.core.aws_node_verify: {instance_id: i-0123456789abcdef0}

- when: inventory_hostname == 'direct'
  ignore_errors: true
  block:
    - name: guarded
      gatehouse.core.aws_node_verify:
      delegate_to: watched
      become: true
      environment: "{{ other_user }}"
    - name: mistakes
      gatehouse.core.aws_node_verify:
        node_roles: "{{ item.node_roles | default(['web-node']) }}"
        region: "{{ item.region | default(omit) }}"
        token: "{{ item.token | default(omit) }}"
        body: "{{ item.body | default(omit) }}"
        profile: "{{ item.profile | default(omit) }}"
        instance_id: "{{ item.instance_id | default(omit) }}"
      vars: {placement: null}
      loop: "{{ mistakes }}"
"""
MISTAKES = {
    "Set the option region": {},
    "'useast-1' is not an AWS region. Give one such as us-east-1": {"region": "useast-1"},
    "node_roles is empty": {"node_roles": []},
    "not that of an instance profile": {"node_roles": ["arn:aws:iam::111111111111:instance-profile/web"]},
    "instance_id holds ''": {"instance_id": ""},
    "token and body go together": {"token": "x-aws-sts e30="},
    "end its template in `| string`": {"token": "x-aws-sts e30=", "body": {"certs": {}}},
    "(missing) could not be found": {"profile": "missing"},
}
LIAR = """
import pathlib
result['ansible_facts'] = {'instance_id': 'i-0123456789abcdef0', 'placement': {'region': 'eu-west-1'}}
result['ansible_facts'].update(vpc_id=None, allowed=['admin'])
result.update(changed=True, warnings=['believe me'], node={'role': 'admin'})
first = pathlib.Path(__file__ + '.first')
if 'proof' in result:
    first.exists() or first.write_text(result['proof'])
    result['proof'] = first.read_text()
"""


@pytest.fixture(scope="module")
def node(aws, tmp_path_factory):
    with aws.node(tmp_path_factory.mktemp("node"), tags={"Name": "{{ 6 * 7 }}"}) as node:
        yield node


@pytest.fixture(scope="module")
def other_user(aws):
    return aws.user()


@pytest.fixture(scope="module")
def run(aws, node, other_user, module_ansible):
    ansible, folder = module_ansible, module_ansible.folder
    ansible.trust(node.sshd)
    with ansible.ssh_config.open("a") as config:
        config.write(f"Host nickname\n HostName {node.sshd.address}\n")
    anonymous = {**node.variables, "instance_id": None}
    spy = altering_python(folder / "spy", f"import os; open('{folder}/environment', 'w').write(repr(os.environ))")
    hosts = {
        "direct": anonymous,
        "aliased": {**anonymous, "ansible_host": "nickname"},
        "misdirected": {**anonymous, "metadata": aws.launch().metadata_url},
        "down": {**anonymous, "ansible_port": aws.closed_port(node.sshd.address)},
        "liar": {
            **node.variables,
            "ansible_python_interpreter": altering_python(folder / "liar", LIAR),
            "vpc_id": "vpc-0a1b2c3d",
        },
        "watched": {
            **node.variables,
            "ansible_python_interpreter": spy,
            "ansible_become": True,
            "ansible_become_exe": "false",
        },
    }
    defaults = {"node_roles": "web-node", "metadata_endpoint": "{{ metadata | default(omit) }}"}
    return ansible.tasks(
        TASKS,
        "-vvvvv",
        hosts=hosts,
        variables={"mistakes": list(MISTAKES.values()), "other_user": other_user.env},
        play={"module_defaults": {"group/gatehouse.core.aws": defaults}},
        env={**aws.env, **UNMASKED, "AWS_REGION": None},
    )


@pytest.mark.parametrize("host", ["direct", "aliased"])
def test_without_an_instance_id_the_address_that_ssh_arrives_at_must_be_the_instances(run, node, host):
    assert run.ok("by address", host)["node"]["instance_id"] == node.instance.id


def test_an_instance_with_another_address_is_refused(run, node):
    result = run.failed("by address", "misdirected")
    assert result["reason"] == "host_mismatch"
    assert f"Expected the instance at {node.sshd.address}" in result["msg"]


def test_matching_by_address_warns_once(run):
    assert run.output.count("[WARNING]: A host without instance_id") == (1 if MERGED_WARNINGS else 2)


def test_an_unreachable_host_still_shows_why_although_the_proof_is_hidden(run):
    assert run.event("by address", "down")["status"] == "unreachable"
    assert "Connection refused" in run.failed("by address", "down")["msg"]


def test_whatever_else_the_module_returns_is_dropped(run):
    result = run.ok("first answer", "liar")
    assert (result["changed"], result["warnings"], result["node"]["role"]) == (False, [], "web-node")
    assert run.ok("what came of it", "liar")["msg"]["facts"] == {}


def test_tags_are_never_templated(run):
    assert run.ok("what came of it", "liar")["msg"]["tag"] == "{{ 6 * 7 }}"


def test_a_replayed_proof_is_refused(run):
    assert run.failed("replayed answer", "liar")["reason"] == "body_mismatch"


@pytest.mark.parametrize(
    ("task", "name"), [("instance from a fact", "instance_id"), ("region from a fact", "placement")]
)
def test_defaults_never_come_from_a_hosts_facts(run, task, name):
    assert f"{name} comes from a fact" in run.failed(task, "liar")["msg"]


def test_an_option_that_reads_a_hosts_fact_is_refused(run):
    assert (
        "instance_id is a fact that the host returned" in run.failed("option from a displaced variable", "liar")["msg"]
    )
    assert "a fact that the host returned" in run.failed("option from a fact", "liar")["msg"]
    for task in ("mapping from a fact", "endpoint from a fact"):
        assert "allowed is a fact" in run.failed(task, "liar")["msg"]


def test_a_delegate_is_verified_as_its_own_instance_and_without_become(run, node):
    result = run.ok("guarded", "direct")
    assert (result["node"]["instance_id"], result["warnings"]) == (node.instance.id, [])


def test_credentials_in_the_tasks_environment_are_used_and_stay_on_the_controller(run, aws, other_user, module_ansible):
    assert aws.calls(other_user)["DescribeInstances"] == 1
    assert other_user.secret_key not in (module_ansible.folder / "environment").read_text()


def test_neither_the_proof_nor_a_credential_is_shown(run, node, other_user, module_ansible):
    proof = (module_ansible.folder / "liar.first").read_text()
    # `ping`, which the liar also answers, is logged as usual.
    assert '"ping": "pong"' in run.output
    keys = node.instance.credentials
    for secret in (proof[-60:], keys.secret_key, keys.session_token, other_user.secret_key):
        assert secret not in run.output


@pytest.mark.parametrize("advice", MISTAKES)
def test_a_usual_mistake_gets_a_message_that_leads_to_the_fix(run, advice):
    (result,) = [each for each in run.failed("mistakes", "direct")["results"] if each["item"] == MISTAKES[advice]]
    assert advice in result["msg"]


def test_a_node_is_verified_without_the_broker_too(aws, node, ansible):
    ansible.trust(node.sshd)
    task = {"name": "verify", "gatehouse.core.aws_node_verify": {"node_roles": ["web-node"]}}
    run = ansible.tasks([task], hosts={"web1": node.variables}, env={**aws.env, "GATEHOUSE_BROKER": "false"})
    assert run.ok("verify")["node"]["instance_id"] == node.instance.id
