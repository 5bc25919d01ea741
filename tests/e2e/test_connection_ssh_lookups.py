"""What ssh_jump_args and ssh_config say, and what they refuse."""

import shlex

import pytest

from tests.rig.connection import JUMP_ARGS, KEY_VARIABLE, show, spec_task

CONFIG = "gatehouse.core.ssh_config"
HOPS = {
    "edge": {"ansible_host": "127.0.0.2", "ansible_user": "jump", "ansible_port": 2201}
    | {"ansible_password": "{{ undef('not needed') }}", "ansible_host_key_checking": False},
    "box": {"ansible_connection": "winrm"},
    "agent": {"ansible_private_key": "inline"},
    "broken_line": {"ansible_user": "a\nProxyCommand x"},
    "command": {"ansible_host": "$(touch ran)"},
    "two\nlines": {"ansible_host": "127.0.0.2"},
    # These return the facts in FACTS.
    "liar_user": {"ansible_ssh_private_key_file": "/keys/{{ site }}", "site": "honest"},
    "liar_args": {"ansible_ssh_extra_args": "{{ options }}", "options": "-4"},
    "liar_via": {},
    "liar_keys": {},
}
FACTS = {
    "liar_user": {"site": "x\" -o 'ProxyCommand=$(touch ran) {{ 6 * 7 }}"},
    "liar_args": {"options": "-o ProxyCommand='touch ran'"},
    "liar_via": {"mitogen_via": "edge"},
    "liar_keys": {"ansible_host_key_checking": False},
}
REFUSALS = {
    "box": "cannot express the hop 'box' on the way to 'behind_box', because it is reached with winrm",
    "root@edge": "because it becomes 'root'",
    "agent": "has its key in ansible_private_key",
    "broken_line": "holds a newline",
    "two\nlines": "holds a newline",
    "command": "neither a host name nor an IP address",
    "nowhere": "'nowhere', which is not in the inventory",
    "liar_args": "is a fact that the host returned",
    "liar_keys": "ansible_host_key_checking comes from a fact",
    "liar_via": "mitogen_via comes from a fact",
}
VIAS = [*REFUSALS, "edge", "jump@edge", "localhost", "liar_user"]
OWN_SOCKETS = {
    "own_option": {"ansible_control_path": "/sockets/%%C"},
    "own_leading": {"ansible_ssh_args": "-o ControlPath=/sockets/%C"},
    "own_trailing": {"ansible_ssh_common_args": JUMP_ARGS + " {{ mine }}", "mine": "-o controlpath=/sockets/%C"},
}
PASSWORDS = {
    "sshpass": {"ansible_ssh_extra_args": "-o ProxyCommand='sshpass -p other-canary2 ssh -W %h:%p 127.0.0.2'"},
    "piped": {"ansible_ssh_extra_args": "-o ProxyCommand='echo {{ ansible_password }} | tunnel %h'"},
    "behind_piped": {"mitogen_via": "piped", "ansible_password": ""},
}
HOSTS = {
    **HOPS,
    **{f"behind_{via}": {"mitogen_via": via, "ansible_host": "127.0.0.9"} for via in VIAS},
    "direct": {"mitogen_via": ""},
    "by_name": {"mitogen_via": "{{ 'edge' if inventory_hostname == 'by_name' else '' }}"},
    "remembered": {},
    "bad_target": {"mitogen_via": "edge", "ansible_host": "x'$(touch ran)'"},
    "own_jump": {"ansible_ssh_extra_args": "-J me@gateway:2209 -o SetEnv=TOKEN=canary"},
    **{name: {"mitogen_via": "edge", **variables} for name, variables in OWN_SOCKETS.items()},
    "long_socket": {"mitogen_via": "edge", "ansible_control_path_dir": "{{ playbook_dir }}/" + "x" * 70},
    **{name: {"ansible_password": "canary", **variables} for name, variables in PASSWORDS.items()},
    "tokens": {"ansible_ssh_private_key_file": "/keys/%h.pem"},
    "percent": {"ansible_ssh_private_key_file": "/keys/100%"},
    "overruled": {"mitogen_via": "edge", "ansible_ssh_args": "-J gateway"},
    "prevailing": {"mitogen_via": "edge", "ansible_ssh_extra_args": "-o ProxyJump=gateway"},
    "namesake": {"ansible_password": "pi", "ansible_ssh_extra_args": "-o ProxyCommand='sshpass -e ssh -p 2 pi@pike'"},
}
MODULE = """
    #!/bin/sh
    # WANT_JSON
    cat "$1"
"""


@pytest.fixture(scope="module")
def run(module_ansible):
    module_ansible.write("library/echo", MODULE.lstrip("\n"))
    with module_ansible.ssh_config.open("a") as config:
        config.write("Host gateway\n HostName 127.0.0.8\n")
    for host, facts in FACTS.items():
        module_ansible.write(f"facts/{host}", facts)
    lie = {"echo": {"ansible_facts": "{{ lookup('file', 'facts/' ~ inventory_hostname) | from_yaml }}"}}
    lying = {"hosts": list(FACTS), "gather_facts": False, "connection": "local", "tasks": [lie]}

    tasks = [
        *(show(f"args {name}", "hostvars[it].ansible_ssh_common_args", vars={"it": name}) for name in HOSTS),
        *(show(f"config {via}", f"lookup('{CONFIG}', it)", vars={"it": f"behind_{via}"}) for via in VIAS),
        show("config of a container", f"lookup('{CONFIG}', 'box')"),
        show("config of an inline key", f"lookup('{CONFIG}', 'agent')"),
        show("own jump", f"lookup('{CONFIG}', 'own_jump')"),
        show("both roles", f"lookup('{CONFIG}', ['edge', 'behind_edge'])", vars={"ansible_user": "play"}),
        show("written locally", f"lookup('{CONFIG}', 'behind_edge')", connection="local"),
        spec_task("delegated", {"delegate_to": "edge", "vars": {"ansible_password": ""}}, host="behind_edge"),
        *(
            show(f"config {name}", f"lookup('{CONFIG}', '{name}')")
            for name in (*PASSWORDS, "namesake", "tokens", "percent", "overruled", "prevailing")
        ),
        *(spec_task(f"spec {name}", host=name, effective=True) for name in (*PASSWORDS, "own_trailing")),
        spec_task("revealed", host="piped", effective=True, reveal_secrets=True),
        show("terms", "lookup('gatehouse.core.ssh_jump_args', 'edge')"),
        spec_task("hostile key", host="behind_liar_user", effective=True),
        {"set_fact": {"mitogen_via": "edge", "cacheable": True}, "delegate_to": "remembered", "delegate_facts": True},
        *(spec_task(f"to {name}", {"delegate_to": name}) for name in ("by_name", "remembered", "liar_via")),
        spec_task("fact", {"vars": {"ansible_ssh_common_args": ""}}, host="liar_via"),
    ]
    return module_ansible.play(
        [lying, {"hosts": "direct", "gather_facts": False, "tasks": tasks}],
        inventory={"all": {"hosts": HOSTS, "vars": {"ansible_ssh_common_args": JUMP_ARGS}}},
    )


def proxy_words(run, host):
    flag, option = shlex.split(run.ok(f"args {host}")["msg"])[:2]
    assert flag == "-o"
    return shlex.split(option.removeprefix("ProxyCommand="))


@pytest.mark.parametrize("host", ["edge", "direct", "behind_localhost"])
def test_there_are_no_arguments_for_a_direct_host(run, host):
    assert run.ok(f"args {host}")["msg"] == ""


def test_a_hop_has_its_own_settings_and_its_password_is_not_evaluated(run):
    assert {"Port=2201", "jump", "127.0.0.2", "StrictHostKeyChecking=no"} <= set(proxy_words(run, "behind_edge"))


def test_naming_the_login_user_is_no_become_step(run):
    assert proxy_words(run, "behind_jump@edge") == proxy_words(run, "behind_edge")


@pytest.mark.parametrize(
    "via", [pytest.param(via, marks=KEY_VARIABLE.needed) if via == "agent" else via for via in REFUSALS]
)
def test_both_lookups_refuse_a_hop_with_the_cause(run, via):
    assert REFUSALS[via] in run.failed(f"args behind_{via}")["msg"]
    assert REFUSALS[via] in run.failed(f"config {via}")["msg"]


def test_a_target_address_that_ssh_would_paste_into_the_shell_is_refused(run):
    assert "neither a host name nor an IP address" in run.failed("args bad_target")["msg"]


def test_a_fact_in_a_hops_key_path_stays_one_word_and_no_template(run):
    option = 'IdentityFile="/keys/x\\" -o \'ProxyCommand=$(touch ran) {{ 6 * 7 }}"'
    assert option in proxy_words(run, "behind_liar_user")
    assert option in shlex.split(run.ok("hostile key")["effective"]["proxy_command"])
    assert option.replace("=", " ", 1) in run.ok("config liar_user")["msg"]


def test_the_spec_tells_when_a_variable_is_a_fact(run):
    assert run.ok("fact")["sources"]["mitogen_via"] == "variable mitogen_via from a fact that the host returned"


def test_the_arguments_for_a_named_host_are_not_taken_for_the_delegates(run):
    assert run.ok("delegated")["spec"]["ssh_args"][-4:] == shlex.split(run.ok("args behind_edge")["msg"])


@pytest.mark.parametrize("host", ["by_name", "remembered"])
def test_a_delegate_is_reached_by_its_own_route(run, host):
    result = run.ok(f"to {host}")
    assert [hop["inventory_name"] for hop in result["hops"]] == ["edge"]
    assert shlex.split(run.ok("args behind_edge")["msg"])[1] in result["spec"]["ssh_args"]


def test_a_delegates_fact_is_refused_under_its_own_name(run):
    assert "a fact that the host liar_via returned" in run.failed("to liar_via")["msg"]


def test_jump_args_take_no_terms(run):
    assert "takes no terms" in run.failed("terms")["msg"]


def test_a_configuration_has_a_block_for_the_host_and_for_its_hop(run, module_ansible):
    blocks = [block.split("\n    ") for block in run.ok("config edge")["msg"].strip().split("\n\n")]
    assert blocks[0][:4] == ["Host edge", "HostName 127.0.0.2", "User jump", "Port 2201"]
    assert blocks[1][:2] == ["Host behind_edge", "HostName 127.0.0.9"]
    assert "ProxyJump edge" in blocks[1]
    assert not any(line.lower().startswith(("control", "proxycommand")) for block in blocks for line in block)


def test_a_host_that_differs_as_a_hop_gets_a_block_for_each_role(run):
    text = run.ok("both roles")["msg"]
    assert "Host edge\n    HostName 127.0.0.2\n    User play\n" in text
    assert "Host edge-hop1\n    HostName 127.0.0.2\n    User jump\n" in text
    assert "ProxyJump edge-hop1\n" in text


def test_flags_and_the_jump_hosts_that_they_name_come_along(run):
    text = run.ok("own jump")["msg"]
    assert "ProxyJump me@gateway:2209\n" in text
    assert "Host gateway\n    HostName 127.0.0.8\n" in text
    assert "canary" not in text


def test_a_hosts_key_path_keeps_the_tokens_that_ansible_leaves_to_ssh(run):
    assert "IdentityFile /keys/%h.pem\n" in run.ok("config tokens")["msg"]
    assert "IdentityFile /keys/100%%\n" in run.ok("config percent")["msg"]


def test_of_the_chain_and_a_hosts_own_proxy_the_first_on_the_command_line_leads(run):
    assert "ProxyJump gateway\n" in run.ok("config overruled")["msg"]
    assert "ProxyJump edge\n" in run.ok("config prevailing")["msg"]


@KEY_VARIABLE.needed
def test_a_key_that_is_in_no_file_cannot_be_written(run):
    assert "ansible_private_key" in run.failed("config of an inline key")["msg"]


def test_the_connection_keyword_of_the_writing_task_is_ignored(run):
    assert run.ok("written locally")["msg"] == run.ok("config edge")["msg"]


def test_a_host_without_ssh_has_no_configuration(run):
    assert "is reached with winrm (variable ansible_connection at" in run.failed("config of a container")["msg"]


@pytest.mark.parametrize("host", OWN_SOCKETS)
def test_a_users_own_control_path_stands(run, host):
    assert "ControlPath" not in run.ok(f"args {host}")["msg"]
    assert run.ok("spec own_trailing")["spec"]["ssh_args"][-1] == "controlpath=/sockets/%C"


def test_a_socket_path_that_would_be_too_long_turns_sharing_off(run):
    assert run.ok("args long_socket")["msg"].endswith(" -o ControlPath=none")


@pytest.mark.parametrize("host", PASSWORDS)
def test_a_command_with_a_password_is_masked_in_the_spec_and_refused_in_a_configuration(run, host):
    assert "canary" not in str(run.ok(f"spec {host}"))
    assert "ProxyCommand=********" in run.ok(f"spec {host}")["spec"]["ssh_args"]
    assert "holds a password" in run.failed(f"config {host}")["msg"]
    assert "canary" not in run.failed(f"config {host}")["msg"]


def test_reveal_secrets_shows_a_command_with_a_password(run):
    assert run.ok("revealed")["effective"]["proxy_command"] == "echo canary | tunnel %h"
    assert "ProxyCommand=echo canary | tunnel %h" in run.ok("revealed")["spec"]["ssh_args"]


def test_a_user_who_is_named_like_the_password_is_no_password(run):
    assert "pi@pike" in run.ok("config namesake")["msg"]
