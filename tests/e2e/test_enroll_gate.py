"""Whatever the play around `node_enroll` does, a host is blocked until its proof, and a second try can open it."""

import json
import sys

import pytest

from tests.rig import steps
from tests.rig.aws_proofs import altering_python
from tests.rig.connection import JUMP_ARGS

ENROLL, BLOCKED = "Enroll the node", "node_enroll refused this host"
ROLE = {"import_role": {"name": "gatehouse.core.node_enroll"}}
# Each host's mistake, and what its refusal says.
MISTAKES = {
    "undefined": ({"node_enroll_roles": "{{ no_roles }}"}, "no_roles"),
    "invalid": ({"node_enroll_pin": "perhaps"}, "node_enroll_pin"),
    "impatient": ({"node_enroll_wait": -1}, "node_enroll_wait is negative"),
    "no_environment": ({"greeting": "{{ no_greeting }}"}, "greeting"),
    "no_password": ({"ansible_become": True, "ansible_become_password": "{{ no_such_password }}"}, "no_such_password"),
    "no_condition": ({"wanted": "{{ no_wish }}"}, "no_wish"),
    "local": ({"ansible_connection": "local"}, "reached by local"),
    "pretender": ({}, "node_enroll_roles comes from a fact"),
}
PRETENCE = {"node_enroll_roles": ["web-node"], "_node_enroll": {"node": {"instance_id": "i-0"}}, "node_enroll_node": 1}
SECOND_TRY = ["templated", "unset"]

PLAYBOOK = """
- hosts: pretender
  gather_facts: false
  tasks: [ping: ]

- hosts: mistaken:unwanted:undelivered
  gather_facts: false
  ignore_errors: true
  ignore_unreachable: true
  environment: {GREETING: "{{ greeting | mandatory }}"}
  tasks:
    - block:
        - import_role: {name: gatehouse.core.node_enroll}
          when: wanted
        - {name: went on, debug: }
      rescue:
        - {name: rescued, raw: echo reached}

- hosts: misspelt:localhost
  gather_facts: false
  roles:
    - {role: gatehouse.core.node_enroll, node_enroll_vpcid: vpc-1, when: inventory_hostname == 'misspelt'}

- hosts: templated:unset
  gather_facts: false
  serial: 1
  tasks:
    - block:
        - include_role: {name: gatehouse.core.node_enroll}
          vars: {node_enroll_roles: [db-node]}
      rescue:
        - {name: between, raw: echo reached, ignore_unreachable: true}
        - {name: groups between, debug: {var: group_names}}
        - import_role: {name: gatehouse.core.node_enroll}
          when: node_enroll_refusal.reason == 'role_not_allowed'
    - {name: again, raw: echo reached, vars: {wrapper: later}}
    - {name: by keyword, raw: 'echo ${SSH_CONNECTION-local}', connection: local}

- hosts: localhost
  gather_facts: false
  tasks:
    - meta: refresh_inventory
    - name: delegated
      raw: echo reached
      delegate_to: "{{ item }}"
      loop: "{{ groups.all }}"
      vars: {no_such_password: found}
      ignore_unreachable: true
    - name: groups
      debug: {msg: {enrolled: "{{ groups.node_enrolled }}", refused: "{{ groups.node_refused }}"}}
    - name: variables
      debug:
        msg:
          refusal: "{{ hostvars[item].node_enroll_refusal | default('unset') }}"
          node: "{{ hostvars[item].node_enroll_node | default('unset') }}"
          delivery: "{{ hostvars[item].node_enroll_delivery | default('unset') }}"
          connection: "{{ hostvars[item].ansible_connection | default('unset') }}"
          executable: "{{ hostvars[item].ansible_ssh_executable | default('unset') }}"
      loop: "{{ groups.all }}"

- hosts: node_refused:&invalid
  gather_facts: false
  tasks:
    - {name: report, debug: {var: node_enroll_refusal.reason}}
"""


@pytest.fixture(scope="module")
def node(aws, module_ansible):
    # So nothing but the role keeps a task from a host.
    module_ansible.env["ANSIBLE_HOST_KEY_CHECKING"] = "False"
    with aws.node(module_ansible.folder / "node") as node:
        yield node


@pytest.fixture(scope="module")
def common(node, vault):
    vault.put("gate", {"password": "for-the-verified"})
    secret = {"path": "secret/gate", "field": "password", "dest": "~/{{ inventory_hostname }}"}
    return {**node.variables, **vault.variables(), "node_enroll_roles": ["web-node"], "node_enroll_secrets": [secret]}


@pytest.fixture(scope="module")
def run(aws, module_ansible, common):
    folder = module_ansible.folder
    for name in ("first", "later"):
        module_ansible.write(name, f'#!/bin/sh\necho {name} >>{folder}/wrappers\nexec ssh "$@"\n').chmod(0o755)
    mistaken = {host: dict(variables) for host, (variables, _cause) in MISTAKES.items()}
    pretending = altering_python(folder / "pretender", f"result['ansible_facts'] = {PRETENCE!r}")
    mistaken["pretender"] |= {"ansible_python_interpreter": pretending, "node_enroll_roles": ["db-node"]}
    others = {
        "misspelt": {},
        "unwanted": {"wanted": False},
        "undelivered": {"node_enroll_secrets": [{"path": "secret/no-such-app", "dest": "~/undelivered"}]},
        "templated": {"ansible_connection": "{{ 'ssh' }}", "ansible_ssh_executable": f"{folder}/{{{{ wrapper }}}}"},
        "unset": {},
    }
    variables = {**common, "greeting": "hello", "wanted": True, "wrapper": "first"}
    inventory = {"nodes": {"hosts": others, "children": {"mistaken": {"hosts": mistaken}}, "vars": variables}}
    return module_ansible.play(PLAYBOOK, inventory=inventory, env=aws.env, check=False)


def of(run, task, host):
    (result,) = [each for each in run.event(task)["result"]["results"] if each["item"] == host]
    return result


@pytest.mark.parametrize(
    ("host", "cause"),
    [*((host, cause) for host, (_, cause) in MISTAKES.items()), ("misspelt", "Did you mean 'node_enroll_vpc_id'?")],
)
def test_a_mistake_in_the_play_blocks_a_host_and_its_refusal_says_which(run, node, host, cause):
    assert BLOCKED in of(run, "delegated", host).get("msg", "")
    variables = of(run, "variables", host)["msg"]
    assert (variables["refusal"]["reason"], bool(variables["node"])) == ("error", False)
    assert cause in variables["refusal"]["msg"]
    assert not (node.sshd.home / host).exists()


def test_neither_rescue_nor_ignore_errors_leads_to_a_refused_host(run):
    assert [event["host"] for event in run.events if event["task"] == "went on"] == ["unwanted"]
    assert BLOCKED in run.failed("rescued", "undefined")["msg"]


def test_a_host_for_which_the_role_is_skipped_stays_as_it_was(run):
    assert of(run, "delegated", "unwanted")["stdout"].strip() == "reached"
    variables = of(run, "variables", "unwanted")["msg"]
    assert variables.pop("delivery")["skipped"]
    assert set(variables.values()) == {"unset"}


def test_a_verified_host_whose_delivery_fails_is_not_enrolled_but_stays_reachable(run):
    assert run.ok("rescued", "undelivered")["stdout"].strip() == "reached"
    variables = of(run, "variables", "undelivered")["msg"]
    assert (variables["refusal"]["reason"], variables["delivery"]["failed"]) == ("delivery_failed", True)


@pytest.mark.parametrize("host", SECOND_TRY)
def test_a_second_try_opens_a_host_that_was_blocked_until_then(run, node, host):
    assert BLOCKED in run.failed("between", host)["msg"]
    assert "node_refused" in run.ok("groups between", host)["group_names"]
    assert run.ok("again", host)["stdout"].strip() == "reached"
    assert (node.sshd.home / host).read_text() == "for-the-verified"
    variables = of(run, "variables", host)["msg"]
    assert (variables["refusal"], variables["node"]["instance_id"]) == ("unset", node.instance.id)
    assert variables["delivery"]["files"] == [f"~/{host}"]


def test_after_a_second_try_templates_are_still_templates_and_what_was_unset_is_unset(run, module_ansible):
    assert "later" in (module_ansible.folder / "wrappers").read_text()
    variables = of(run, "variables", "unset")["msg"]
    assert (variables["connection"], variables["executable"]) == ("unset", "unset")
    assert run.ok("by keyword", "unset")["stdout"].strip() == "local"


def test_each_host_ends_in_one_group_which_outlasts_a_refreshed_inventory(run):
    groups = {name: sorted(hosts) for name, hosts in run.ok("groups")["msg"].items()}
    assert groups == {"enrolled": SECOND_TRY, "refused": sorted([*MISTAKES, "misspelt", "undelivered"])}
    assert run.ok("report", "invalid")["node_enroll_refusal.reason"] == "error"


def test_skipping_the_tag_always_skips_no_check(ansible):
    tasks = [{"block": [ROLE], "rescue": [{"name": "rescued", "raw": "echo reached"}]}]
    run = ansible.tasks(tasks, "--skip-tags", "always", hosts=steps.local_hosts(1), check=False)
    assert BLOCKED in run.failed("rescued")["msg"]


def test_a_play_on_the_refused_gives_them_a_second_try_and_goes_on_with_them(aws, ansible, common):
    playbook = """
        - hosts: all
          gather_facts: false
          tasks:
            - block: [import_role: {name: gatehouse.core.node_enroll}]
              vars: {node_enroll_roles: [db-node]}
              rescue: [debug: ]
        - hosts: node_refused
          gather_facts: false
          tasks:
            - {import_role: {name: gatehouse.core.node_enroll}, notify: restart}
          handlers:
            - {name: restart, raw: "echo {{ node_enroll_delivery.changed }} {{ groups.node_enrolled | join }}"}
    """
    run = ansible.play(playbook, hosts={"retried": common}, env=aws.env)
    assert run.ok("restart")["stdout"].split() == ["True", "retried"]


def test_extra_vars_cannot_reopen_a_host_by_another_transport(ansible):
    tasks = [{"block": [ROLE], "rescue": [{"name": "rescued", "raw": "echo reached"}]}]
    run = ansible.tasks(tasks, "-e", "ansible_connection=local", hosts={"web": {}}, check=False)
    assert BLOCKED in run.failed("rescued")["msg"]


def test_a_strategy_that_queues_tasks_unseen_cannot_run_the_role(aws, ansible, common):
    strategy = """
        from ansible.plugins.strategy import linear
        class StrategyModule(linear.StrategyModule):
            _queue_task = linear.StrategyModule._queue_task
    """
    ansible.write("strategy_plugins/unseen.py", strategy)
    withdraw = steps.do("withdraw", "node_withdraw", {"ids": ["unseen"], "registry": "secret/unseen", "force": True})
    hosts = {"unseen": common}
    run = ansible.tasks([withdraw, ROLE], play={"strategy": "unseen"}, hosts=hosts, env=aws.env, check=False)
    assert "is withdrawn, but this controller may still reach it" in run.failed("withdraw")["msg"]
    assert "queues tasks in a way of its own" in run.failed(ENROLL)["msg"]


def test_a_jump_host_is_enrolled_beside_the_nodes_behind_it(aws, ansible, node, common):
    ansible.trust(node.sshd)
    hosts = {"jump": common, "behind": {**common, "mitogen_via": "jump", "ansible_ssh_common_args": JUMP_ARGS}}
    run = ansible.tasks([ROLE, steps.evaluate("enrolled", "groups.node_enrolled")], hosts=hosts, env=aws.env)
    assert sorted(steps.value(run, "enrolled", "behind")) == ["behind", "jump"]


def test_a_node_is_enrolled_in_one_task_and_two_logins_that_keep_its_own_identity_options(aws, ansible, common):
    with aws.node(ansible.folder / "counted") as node:
        host = {**common, **node.variables, "ansible_ssh_extra_args": f"-o IdentityFile={node.sshd.client_key}"}
        del host["ansible_ssh_private_key_file"]
        host |= {"ansible_python_interpreter": "auto_silent", "ansible_interpreter_python_fallback": [sys.executable]}
        run = ansible.tasks([ROLE, {"name": "afterwards", "raw": "true"}], hosts={"counted": host}, env=aws.env)
    assert [event["task"] for event in run.events] == [ENROLL, "afterwards"]
    assert (node.sshd.home / "counted").read_text() == "for-the-verified"
    assert node.sshd.logins() == 2


def test_the_roles_variables_are_documented_although_ansible_does_not_validate_them(ansible):
    text = ansible.run("doc", "-t", "role", "--json", "gatehouse.core.node_enroll", record=False).output
    documented = json.loads(text[text.index("{\n") :])["gatehouse.core.node_enroll"]["entry_points"]
    assert {"node_enroll_roles", "node_enroll_wait"} <= documented["main"]["options"].keys()
