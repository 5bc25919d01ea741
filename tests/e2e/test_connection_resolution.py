"""Whose variables a lookup is given, where a number was written, and how often a variable is evaluated."""

import pytest

from tests.rig.connection import show, spec_task

CALLER = """
    from ansible.plugins.lookup import LookupBase
    from ansible_collections.gatehouse.core.plugins.plugin_utils._connection import spec
    from ansible_collections.gatehouse.core.plugins.plugin_utils._connection.resolve.hosts import Hosts

    class LookupModule(LookupBase):
        def run(self, terms, variables):
            without_vars = {name: value for name, value in variables.items() if name != "vars"}
            host = Hosts(self._templar, without_vars).caller()
            return [f"{host.name}/{spec.login_user(host).value}/{'hop' if host.is_hop else 'target'}"]
"""
INVENTORY = """\
all:
  vars:
    ansible_ssh_extra_args: "{{ lookup('caller') }}"
    ansible_timeout: 30
  hosts:
    web.a: {mitogen_via: edge}
    web.b:
    edge: {ansible_user: jump}
    bare_edge:
    behind_bare: {mitogen_via: bare_edge}
    own_timeout: {ansible_timeout: 31}
    in_file:
    counted: {ansible_port: "{{ lookup('pipe', 'echo >> evaluations; echo 22') }}"}
"""
NUMBERS = """\
- hosts: web.a
  gather_facts: false
  port: 2201
  vars:
    mitogen_ssh_keepalive_count: 3
  tasks:
    - name: numbers
      gatehouse.core.connection_spec: {host: "{{ item }}"}
      loop: [in_file, own_timeout, web.b]
"""


@pytest.fixture(scope="module")
def run(module_ansible):
    module_ansible.write("lookup_plugins/caller.py", CALLER)
    module_ansible.write("host_vars/in_file.yml", "\nansible_timeout: 30\n")
    module_ansible.write("numbers.yml", NUMBERS)
    tasks = [
        spec_task("own"),
        spec_task("delegated", {"delegate_to": "{{ item }}", "loop": ["web.b", "edge", "outside.invalid"]}),
        spec_task("named", {"delegate_to": "web.b"}, host="behind_bare"),
        show("argument", "lookup('caller')", delegate_to="web.b"),
        show("hostvars", "hostvars.edge.ansible_ssh_extra_args", delegate_to="web.b"),
        spec_task("counted", {"vars": {"ansible_ssh_extra_args": ""}}, host="counted", explain=True, effective=True),
    ]
    play = {"hosts": "web.a", "gather_facts": False, "remote_user": "keyword", "tasks": tasks}
    inventory = module_ansible.write("hosts.yml", INVENTORY)
    return module_ansible.play(
        [play, {"import_playbook": "numbers.yml"}], "-e", "mitogen_kind=lxc", inventory=inventory
    )


def test_a_lookup_in_a_delegates_variable_serves_the_delegate_without_the_vars_mapping(run):
    assert run.ok("own")["spec"]["ssh_args"][-1] == "web.a/keyword/target"
    assert [item["spec"]["ssh_args"][-1] for item in run.ok("delegated")["results"]] == [
        "web.b/keyword/target",
        "edge/jump/target",
        "outside.invalid/keyword/target",
    ]


def test_a_lookup_elsewhere_in_a_delegated_task_does_not(run):
    assert run.ok("argument")["msg"] == "web.a/keyword/target"
    assert run.ok("hostvars")["msg"] == "edge/jump/target"
    assert run.ok("named")["spec"]["ssh_args"][-1] == "behind_bare/keyword/target"


def test_a_lookup_in_a_hops_variable_has_the_hops_own_user(run):
    assert run.ok("own")["hops"][0]["ssh_args"][-1] == "edge/jump/hop"
    assert run.ok("named")["hops"][0]["ssh_args"][-1] == "bare_edge/None/hop"


def test_a_port_is_evaluated_once_for_the_table_the_spec_and_ssh(run, module_ansible):
    assert run.ok("counted")["effective"]["port"] == 22
    assert (module_ansible.folder / "evaluations").read_text() == "\n"


def test_a_number_has_its_file_and_line(run, module_ansible):
    folder, found = module_ansible.folder, [item["sources"] for item in run.ok("numbers")["results"]]
    assert [sources["timeout"].removeprefix(f"variable ansible_timeout at {folder}/") for sources in found] == [
        "host_vars/in_file.yml:2",
        "hosts.yml:11",
        "hosts.yml:4",
    ]
    assert found[0]["port"] == f"keyword port at {folder}/numbers.yml:3"
    assert found[0]["mitogen_ssh_keepalive_count"].endswith(f" at {folder}/numbers.yml:5")
    assert found[0]["mitogen_kind"] == "variable mitogen_kind from --extra-vars"
