"""A future ansible-core goes round one of the gate's four wrappers. A refused host must still run nothing."""

import pytest

# The strategy imports the role's action, which installs the wrappers, and then plays the new core.
STRATEGY = """
    from ansible.inventory.manager import InventoryManager
    from ansible.plugins.loader import action_loader
    from ansible.plugins.strategy import StrategyBase, linear
    from ansible.vars.manager import VariableManager

    class StrategyModule(linear.StrategyModule):
        def run(self, iterator, play_context):
            action_loader.get("gatehouse.core._node_enroll", class_only=True)
            {change}
            return super().run(iterator, play_context)
"""
PLAYBOOK = """
- hosts: all
  strategy: future
  gather_facts: false
  tasks:
    - {name: before, raw: echo before >> ~/reached}
    - block:
        - import_role: {name: gatehouse.core.node_enroll}
      rescue:
        - meta: refresh_inventory
        - {name: rescued, raw: echo after >> ~/reached, ignore_unreachable: true}
        - {name: groups, debug: {var: group_names}}
"""
OWNERS = {
    "_queue_task": "StrategyBase",
    "get_vars": "VariableManager",
    "set_nonpersistent_facts": "VariableManager",
    "refresh_inventory": "InventoryManager",
}


@pytest.fixture(scope="module")
def node(aws, tmp_path_factory):
    with aws.node(tmp_path_factory.mktemp("node")) as node:
        yield node


@pytest.fixture
def play(aws, ansible, node):
    """Return a function that runs the playbook on a changed core, and checks that the refused node was not reached."""

    def run_with(change):
        reached = node.sshd.home / "reached"
        reached.unlink(missing_ok=True)
        ansible.trust(node.sshd)
        ansible.write("strategy_plugins/future.py", STRATEGY.format(change=change))
        host = {**node.variables, "node_enroll_roles": ["another-role"]}
        run = ansible.play(PLAYBOOK, hosts={"web": host}, env=aws.env, check=False)
        assert reached.read_text() == "before\n", run.output
        return run

    return run_with


@pytest.mark.parametrize("method", OWNERS)
def test_the_role_refuses_to_run_without_a_wrapper(play, method):
    attribute = f"{OWNERS[method]}.{method}"
    run = play(f"{attribute} = {attribute}.__wrapped__")
    expected = "queues tasks in a way of its own" if method == "_queue_task" else f"wrapper of {method}"
    assert expected in run.failed("Enroll the node")["msg"]


def bypassing(instance, method):
    """Return the change that leaves a wrapper in its place, but has Ansible call the original method."""
    return f"it = self.{instance}; it.{method} = type(it).{method}.__wrapped__.__get__(it)"


@pytest.mark.parametrize(
    ("instance", "method"), [("_variable_manager", "get_vars"), ("_inventory", "refresh_inventory")]
)
def test_the_run_stops_if_a_wrapper_is_in_place_but_has_no_effect(play, instance, method):
    run = play(bypassing(instance, method))
    assert run.returncode != 0
    assert f"wrapper of {method}" in " ".join(run.output.split())
    assert "groups" not in [event["task"] for event in run.events]


def test_a_host_stays_blocked_if_its_result_is_registered_unseen(play):
    run = play(bypassing("_variable_manager", "set_nonpersistent_facts"))
    assert run.event("rescued")["status"] == "unreachable"


def test_another_plugin_may_wrap_our_wrapper(play):
    wrap = "functools.wraps(ours)(lambda *args, **kwargs: ours(*args, **kwargs))"
    run = play(f"import functools; ours = VariableManager.get_vars; VariableManager.get_vars = {wrap}")
    assert run.failed("Enroll the node")["reason"] == "role_not_allowed"
    assert "node_refused" in run.ok("groups")["group_names"]
