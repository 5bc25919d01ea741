"""The task and the lookup connection_spec: fields, sources, secrets, laziness and refusals."""

import sys

import pytest

from tests.rig.connection import KEY_VARIABLE, SPEC, show, some, spec_task

INVENTORY = """\
all:
  hosts:
    web:
      ansible_host: 127.0.0.2
      ansible_user: plain
      ansible_ssh_user: prefixed
      ansible_ssh_private_key_file: ~/.ssh/web
      ansible_ssh_common_args: -o 'SendEnv=A B'
      ansible_ssh_extra_args: "-4"
      ansible_python_interpreter: /usr/bin/env 'my python'
      ansible_password: "{{ 'canary' ~ '-login' }}"
      ansible_become: true
      ansible_become_password: canary-become
      mitogen_ssh_keepalive_count: "3"
      mitogen_ssh_compression: "no"
      mitogen_kind: lxc
    bare:
    alias: {ansible_host: nickname}
    leading: {ansible_user: inventory, ansible_port: 2201, ansible_ssh_args: -o User=argument -p 2202}
    trailing: {ansible_user: inventory, ansible_port: 2201, ansible_ssh_common_args: -o User=argument -p 2202}
    empty: {ansible_user: "", ansible_password: "", mitogen_via: "", ansible_python_interpreter: auto_silent}
    omitted: {ansible_ssh_user: "{{ omit }}", ansible_user: next, ansible_ssh_port: null, ansible_port: 2203}
    same: {ansible_user: root, ansible_become: true}
    agent: {ansible_private_key: canary-key, ansible_private_key_file: /unused}
    costly:
      unrelated: "{{ lookup('pipe', 'touch evaluated') }}"
      ansible_password: "{{ unrelated }}"
      ansible_become_password: "{{ unrelated }}"
      ansible_become_user: "{{ unrelated }}"
      ansible_user: "{{ unrelated }}"
      ansible_ssh_user: winner
      ansible_scp_extra_args: "{{ unrelated }}"
    undefined: {ansible_user: "{{ admin_name }}"}
    bad_port: {ansible_port: twenty-two}
    bad_quotes: {ansible_ssh_common_args: "-o 'A"}
    bad_plugin: {ansible_connection: shh}
    bad_option: {ansible_ssh_common_args: -o NoSuchOption=1}
    bad_program: {ansible_ssh_executable: /no/such/ssh}
    bad_password: {ansible_password: "canary{{ a canary_syntax }}"}
    bad_become: {ansible_become: maybe}
    recursive: {ansible_port: "{{ lookup('gatehouse.core.connection_spec').port }}"}
"""

ACTION = """
    from ansible.plugins.action import ActionBase
    from ansible_collections.gatehouse.core.plugins.plugin_utils._connection.own import own_connection

    class ActionModule(ActionBase):
        def run(self, tmp=None, task_vars=None):
            return own_connection(self, task_vars)._asdict()
"""

REFUSALS = {
    "undefined": ["ansible_user at", "inventory.yml:33", "'admin_name' is undefined"],
    "bad_port": ["ansible_port at", "not a valid int"],
    "bad_become": ["ansible_become at", "not a valid bool"],
    "bad_quotes": ["ansible_ssh_common_args at", "Check its quotes"],
    "bad_plugin": ["'shh', which is not installed", "ansible-doc -t connection -l"],
    "bad_option": ["-G` failed", "nosuchoption"],
    "bad_program": ["Cannot run '/no/such/ssh'", "ansible_ssh_executable"],
    "recursive": ["ansible_port of host 'recursive' is defined in terms of its own connection"],
    "stranger": ["no host 'stranger' in the inventory"],
}
DESCRIBED = ["bare", "alias", "leading", "trailing", "empty", "omitted", "same", "agent", "costly"]


@pytest.fixture(scope="module")
def run(module_ansible):
    module_ansible.write("action_plugins/borrower.py", ACTION)
    with module_ansible.ssh_config.open("a") as config:
        config.write(
            "Host nickname\n HostName 127.0.0.7\n Port 2207\n User me\n IdentityFile /k\n ProxyJump j1,u@j2:2\n"
        )
    tasks = [
        spec_task("own", effective=True),
        spec_task("checked", {"check_mode": True}),
        spec_task("loop", {"delegate_to": "{{ item }}", "loop": ["bare", "localhost"]}),
        spec_task("loop variable", {"vars": {"ansible_port": "{{ item }}"}, "loop": [1, 2]}, host="bare"),
        spec_task("local", {"delegate_to": "localhost"}, effective=True),
        spec_task("prompted", host="bare"),
        spec_task("fickle", {"vars": {"ansible_ssh_timeout": "{{ 999999999 | random(1) }}"}}),
        spec_task("own omitted", {"delegate_to": "omitted"}),
        spec_task("own empty", {"delegate_to": "empty"}),
        *(spec_task(host, host=host, effective=True) for host in [*DESCRIBED, *REFUSALS]),
        spec_task("bad_password", host="bad_password", reveal_secrets=True),
        show("current", f"lookup('{SPEC}')"),
        show("several", f"query('{SPEC}', 'costly', ['bare', 'web'])"),
        show("none", f"query('{SPEC}', [])"),
        show("lookup undefined", f"lookup('{SPEC}', 'undefined')"),
        show("lookup omitted", f"lookup('{SPEC}', 'omitted')"),
        {"name": "borrower", "borrower": {}, "delegate_to": "alias"},
        {"name": f"named for {{{{ lookup('{SPEC}', 'alias').remote_addr }}}}", "debug": {}},
    ]
    return module_ansible.tasks(
        tasks,
        "-vvvvv",
        "--user=cli",
        "--connection-password-file",
        module_ansible.write("password", "canary-prompted"),
        play={"hosts": "web"},
        inventory=module_ansible.write("inventory.yml", INVENTORY),
        cfg="[defaults]\ntimeout = 21\n",
        env={"ANSIBLE_REMOTE_PORT": "2205"},
    )


def test_the_spec_is_one_flat_dict_with_null_for_what_is_unset(run, module_ansible):
    tools = ["docker", "kubectl", "lxc", "lxc_attach", "lxc_info", "machinectl", "buildah", "incus", "podman"]
    assert run.ok("own")["spec"] == {
        "transport": "ssh",
        "inventory_name": "web",
        "remote_addr": "127.0.0.2",
        "remote_user": "prefixed",
        "password": "********",
        "port": 2205,
        "private_key_file": f"{module_ansible.home}/.ssh/web",
        "timeout": 21,
        "ansible_ssh_timeout": 21,
        "ssh_executable": "ssh",
        "ssh_args": ["-C", "-o", "ControlMaster=auto", "-o", "ControlPersist=60s", "-o", "SendEnv=A B", "-4"],
        "python_path": ["/usr/bin/env", "my python"],
        "become": True,
        "become_method": "sudo",
        "become_user": "root",
        "become_pass": "********",
        "become_exe": "sudo",
        "sudo_args": ["-H", "-S", "-n"],
        "extra_args": [],
        "mitogen_via": None,
        "mitogen_kind": "lxc",
        "mitogen_mask_remote_name": None,
        **{f"mitogen_{tool}_path": None for tool in tools},
        "mitogen_ssh_debug_level": None,
        "mitogen_ssh_compression": False,
        "mitogen_ssh_keepalive_count": 3,
        "mitogen_ssh_keepalive_interval": None,
    }


def test_sources_name_the_place_and_the_alias_that_lost(run, module_ansible):
    inventory = module_ansible.folder / "inventory.yml"
    expected = {
        "transport": "default",
        "remote_user": f"variable ansible_ssh_user at {inventory}:6; beats ansible_user at {inventory}:5",
        "port": "environment ANSIBLE_REMOTE_PORT",
        "timeout": f"[defaults] timeout in {module_ansible.folder}/ansible.cfg",
        "become": "variable ansible_become (file unknown)",
    }
    assert some(run.ok("own")["sources"], expected) == expected
    assert run.ok("bare")["sources"]["remote_user"] == "command line --user"


def test_a_source_that_cannot_be_confirmed_is_unknown(run):
    assert run.ok("fickle")["sources"]["timeout"] == "unknown"


def test_exactly_the_fields_that_are_set_have_a_source(run):
    result = run.ok("own")
    assert result["sources"].keys() == {field for field, value in result["spec"].items() if value not in (None, [])}


def test_it_changes_nothing_and_runs_in_check_mode(run):
    assert some(run.ok("checked"), ["changed", "spec"]) == {"changed": False, "spec": run.ok("own")["spec"]}


def test_each_item_of_a_loop_has_its_own_delegate_and_variables(run):
    specs = [some(item["spec"], ["inventory_name", "transport"]) for item in run.ok("loop")["results"]]
    assert specs == [
        {"inventory_name": "bare", "transport": "ssh"},
        {"inventory_name": "localhost", "transport": "local"},
    ]
    assert [item["spec"]["port"] for item in run.ok("loop variable")["results"]] == [1, 2]


def test_a_local_connection_has_no_ssh_settings(run):
    result = run.ok("local")
    expected = {"port": None, "ssh_executable": None, "ssh_args": [], "python_path": [sys.executable]}
    assert some(result["spec"], expected) == expected
    assert result["effective"] is None


def test_empty_values_are_unset_and_an_empty_user_masks_the_command_line(run):
    fields = ["remote_user", "password", "mitogen_via", "python_path"]
    assert some(run.ok("empty")["spec"], fields) == dict.fromkeys(fields)


def test_a_delegates_empty_user_does_not_mask_the_command_line(run):
    result = run.ok("own empty")
    assert (result["spec"]["remote_user"], result["sources"]["remote_user"]) == ("cli", "command line --user")


def test_an_omitted_or_null_alias_gives_way_to_the_next(run):
    assert some(run.ok("omitted")["spec"], ["remote_user", "port"]) == {"remote_user": "next", "port": 2203}
    assert run.ok("lookup omitted")["msg"] == run.ok("own omitted")["spec"] == run.ok("omitted")["spec"]


def test_become_is_skipped_for_the_login_user(run):
    assert run.ok("same")["spec"]["become"] is False
    assert "root is already the login user" in run.ok("same")["sources"]["become"]


@KEY_VARIABLE.needed
def test_a_key_in_a_variable_displaces_the_key_file(run):
    assert run.ok("agent")["spec"]["private_key_file"] is None


def test_another_host_has_the_prompted_password_and_not_this_hosts(run):
    assert "--connection-password-file" in run.ok("prompted")["sources"]["password"]


def test_effective_applies_the_users_ssh_configuration(run):
    assert run.ok("alias")["effective"] == {
        "hostname": "127.0.0.7",
        "user": "cli",
        "port": 2205,
        "identity_files": ["/k"],
        "jump_hosts": ["j1", "u@j2:2"],
        "proxy_command": None,
    }


def test_effective_shows_that_ssh_args_beat_the_inventory_and_common_args_lose(run):
    assert some(run.ok("leading")["effective"], ["user", "port"]) == {"user": "argument", "port": 2202}
    assert some(run.ok("trailing")["effective"], ["user", "port"]) == {"user": "inventory", "port": 2201}


def test_another_action_can_ask_about_its_own_connection(run):
    result = run.ok("borrower")
    assert result["spec"] == run.ok("alias")["spec"]
    assert some(result["ssh"], ["hostname", "connecttimeout"]) == {"hostname": ["127.0.0.7"], "connecttimeout": ["21"]}


def test_the_lookup_gives_the_tasks_spec_for_each_name(run):
    assert run.ok("current")["msg"] == run.ok("own")["spec"]
    assert run.ok("several")["msg"] == [run.ok(name)["spec"] for name in ("costly", "bare", "own")]
    assert run.ok("none")["msg"] == []


def test_the_lookup_works_in_the_main_process(run):
    assert "TASK [named for nickname]" in run.output


def test_a_variable_that_the_spec_does_not_need_is_never_evaluated(run, module_ansible):
    assert some(run.ok("costly")["spec"], ["remote_user", "password"]) == {
        "remote_user": "winner",
        "password": "********",
    }
    assert not (module_ansible.folder / "evaluated").exists()


@pytest.mark.parametrize("host", REFUSALS)
def test_a_bad_setting_is_refused_with_its_cause(run, host):
    message = run.failed(host)["msg"]
    assert [phrase for phrase in REFUSALS[host] if phrase not in message] == [], message


def test_the_lookup_names_an_undefined_variable(run):
    assert "'admin_name' is undefined" in run.failed("lookup undefined")["msg"]


def test_no_password_reaches_the_most_verbose_output(run):
    assert "ansible_password at" in run.failed("bad_password")["msg"]
    assert "canary" not in run.output


def test_passwords_are_revealed_on_request(ansible):
    lookup = f"lookup('{SPEC}', 'bare', reveal_secrets=true)"
    revealed = "[own.spec.password, own.spec.become_pass, named.spec.password, " + lookup + ".password]"
    tasks = [
        spec_task("own", {"register": "own"}, reveal_secrets=True),
        spec_task("named", {"register": "named"}, host="web", reveal_secrets=True),
        # Reversed, because newer cores mask these values in every result.
        show("revealed", f"{revealed} | map('reverse')"),
    ]
    arguments = ["--connection-password-file", ansible.write("password", "canary-prompted")]
    run = ansible.tasks(tasks, *arguments, play={"hosts": "web"}, inventory=ansible.write("hosts.yml", INVENTORY))
    passwords = [text[::-1] for text in run.ok("revealed")["msg"]]
    assert passwords == ["canary-login", "canary-become", "canary-login", "canary-prompted"]


def test_a_roles_keywords_and_the_plays_files_apply_to_another_host(ansible):
    ansible.write("roles/probe/tasks/main.yml", [spec_task("other", host="b")])
    ansible.write("ports.yml", {"ansible_port": "{{ 2200 + ansible_play_hosts.index(inventory_hostname) }}"})
    role = {"role": "probe", "remote_user": "{{ inventory_hostname }}-admin"}
    play = {"hosts": "all", "gather_facts": False, "vars_files": ["ports.yml"], "roles": [role]}
    result = ansible.play([play], hosts={"a": {}, "b": {}}).ok("other", "a")
    assert some(result["spec"], ["remote_user", "port"]) == {"remote_user": "b-admin", "port": 2201}
