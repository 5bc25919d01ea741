"""The mitogen_via chain, and its agreement with Mitogen's own account of it."""

import pytest

from tests.rig import mitogen
from tests.rig.connection import show, some, spec_task

HOSTS = {
    "edge": {"ansible_host": "127.0.0.2", "ansible_user": "jump", "ansible_port": 2201, "ansible_become": True}
    | {"ansible_ssh_private_key_file": "/keys/edge", "ansible_ssh_common_args": "-o 'SendEnv=A B'"},
    "inner": {"ansible_ssh_host": "127.0.0.3", "ansible_host": "loses", "ansible_user": "ops", "mitogen_via": "edge"}
    | {"ansible_password": "canary-hop", "ansible_become_flags": "-H -E", "mitogen_ssh_keepalive_count": 4},
    "su_host": {"ansible_become_method": "su", "mitogen_via": ""},
    "box": {"ansible_connection": "community.docker.docker", "ansible_user": "www", "mitogen_via": "root@inner"},
    "two_hops": {"ansible_host": "127.0.0.4", "mitogen_via": "inner"},
    "with_user": {"mitogen_via": "app@inner"},
    "with_method": {"mitogen_via": "su:app@inner"},
    "hops_method": {"mitogen_via": "app@su_host"},
    "login_user": {"mitogen_via": "ops@inner"},
    "no_user": {"mitogen_via": "su:@inner"},
    "at_in_user": {"mitogen_via": "sudo:me@corp@inner"},
    "controller": {"mitogen_via": "localhost"},
    "direct": {"mitogen_via": ""},
}
AGREEING = [name for name in HOSTS if name not in ("edge", "inner", "su_host", "box")]
BEYOND_MITOGEN = {
    "templated": {"mitogen_via": "{{ 'in' ~ 'ner' }}"},
    "behind_box": {"mitogen_via": "box"},
    "switched_off": {"mitogen_via": False},
    "lost": {"mitogen_via": "astray"},
    "astray": {"mitogen_via": "nowhere"},
    "ping": {"mitogen_via": "pong"},
    "pong": {"mitogen_via": "ping"},
    **{f"link{number}": {"mitogen_via": f"link{number - 1}" if number else ""} for number in range(12)},
}
# With an interpreter that is left to discovery, mitogen_get_stack would connect.
INVENTORY = {"all": {"hosts": HOSTS | BEYOND_MITOGEN, "vars": {"ansible_python_interpreter": "/usr/bin/python3"}}}


@pytest.fixture(scope="module")
def run(module_ansible):
    module_ansible.use_other_collections()
    names = ["two_hops", "templated", "behind_box", "lost", "ping", "link10", "link11", "switched_off"]
    tasks = [
        *(spec_task(name, host=name) for name in names),
        spec_task("task", {"vars": {"ansible_user": "task"}, "port": 9, "become": True}, host="two_hops"),
        spec_task("from the hop", {"delegate_to": "two_hops"}),
    ]
    arguments = ["-vvvvv", "--private-key=/keys/cli", "--timeout=33"]
    return module_ansible.tasks(tasks, *arguments, inventory=INVENTORY, play={"hosts": "edge"})


def names(result):
    return [hop["inventory_name"] for hop in result["hops"]]


def test_hops_run_from_the_controller_outward_without_the_host(run):
    assert names(run.ok("two_hops")) == names(run.ok("templated")) == ["edge", "inner"]


def test_false_means_a_direct_connection(run):
    assert run.ok("switched_off")["hops"] == []


def test_a_hop_takes_nothing_from_the_task(run):
    assert run.ok("task")["spec"]["remote_user"] == "task"
    assert run.ok("task")["hops"] == run.ok("two_hops")["hops"]


def test_a_hop_takes_the_command_line_where_it_has_no_variable(run):
    hops = run.ok("two_hops")["hops"]
    assert [(hop["private_key_file"], hop["timeout"]) for hop in hops] == [("/keys/edge", 33), ("/keys/cli", 33)]


def test_a_container_can_be_a_hop(run):
    steps = [(hop["transport"], hop["become_user"]) for hop in run.ok("behind_box")["hops"]]
    assert steps == [("ssh", None), ("ssh", "root"), ("community.docker.docker", None)]


def test_delegating_from_a_hop_to_a_host_behind_it_is_no_cycle(run):
    assert names(run.ok("from the hop")) == ["edge", "inner"]


def test_a_hops_password_is_masked(run):
    assert run.ok("two_hops")["hops"][1]["password"] == "********"
    assert "canary" not in run.output


def test_an_unknown_hop_is_an_error_that_shows_the_chain(run):
    message = run.failed("lost")["msg"]
    assert "lost -> astray -> nowhere leads to 'nowhere', which is not in the inventory" in message
    assert "inventory.yml:" in message


def test_a_cycle_is_an_error_that_shows_the_chain(run):
    assert "ping -> pong -> ping is a cycle" in run.failed("ping")["msg"]


def test_a_chain_may_have_ten_hops_and_no_more(run):
    assert len(run.ok("link10")["hops"]) == 10
    assert "has more than 10 hops" in run.failed("link11")["msg"]


@pytest.fixture(scope="module")
def under_mitogen(module_ansible):
    tasks = [
        {"name": "stack", "mitogen_get_stack": {}},
        spec_task("spec", effective=True),
        show("jump", "lookup('gatehouse.core.ssh_jump_args')"),
        show("lookup", "lookup('gatehouse.core.connection_spec')"),
    ]
    return module_ansible.tasks(
        tasks,
        inventory=INVENTORY,
        play={"hosts": AGREEING, "strategy": "mitogen_linear"},
        env=mitogen.ENVIRONMENT,
    )


def as_mitogen_steps(spec):
    common = {"python_path": spec["python_path"]}
    if spec["transport"] == "local":
        yield "local", common
    else:
        fields = {"hostname": "remote_addr", "username": "remote_user", "port": "port", "ssh_args": "ssh_args"}
        fields |= {"identity_file": "private_key_file", "ssh_path": "ssh_executable", "connect_timeout": "timeout"}
        keepalive = {"keepalive_count": spec["mitogen_ssh_keepalive_count"] or 10}
        yield spec["transport"], common | keepalive | {theirs: spec[ours] for theirs, ours in fields.items()}
    if spec["become"]:
        flags = {"sudo_args": spec["sudo_args"]} if spec["become_method"] == "sudo" else {}
        yield spec["become_method"], common | flags | {"username": spec["become_user"]}


@pytest.mark.parametrize("host", AGREEING)
def test_hops_agree_with_mitogens_stack(under_mitogen, host):
    result, stack = under_mitogen.ok("spec", host), under_mitogen.ok("stack", host)["result"]
    steps = [step for spec in [*result["hops"], result["spec"]] for step in as_mitogen_steps(spec)]
    assert [(step["method"], some(step["kwargs"], ours)) for step, (_, ours) in zip(stack, steps)] == steps
    assert len(stack) == len(steps)


def test_the_task_and_the_lookup_work_under_mitogens_strategy(under_mitogen):
    result = under_mitogen.ok("spec", "two_hops")
    assert (result["spec"]["transport"], result["effective"]["hostname"]) == ("ssh", "127.0.0.4")
    assert under_mitogen.ok("lookup", "two_hops")["msg"] == result["spec"]


def test_jump_args_leave_the_chain_to_mitogens_strategy(under_mitogen):
    assert under_mitogen.ok("jump", "two_hops")["msg"] == ""
