"""`node_enroll` takes a host from an unknown key to a pinned one, or blocks it; `pinned_ssh_args` keeps it so."""

import contextlib
import os
import shlex

import pytest

from tests.rig import downloads, mitogen
from tests.rig.aws import Ec2Node
from tests.rig.aws_proofs import altering_python
from tests.rig.connection import JUMP_ARGS
from tests.rig.process import listening_on_socket, serve, wait_until
from tests.rig.sshd import sshd

ENROLL = "Enroll the node"
PINNED = "{{ lookup('gatehouse.core.pinned_ssh_args') }}"
OTHERS = "# Kept by hand\r\ni-0aaaaaaaaaaaaaaaa ssh-ed25519 AAAA elsewhere\n"
REFUSED = ["wrong_role", "relay", "keyless", "unpinnable", "gathered", "poisoned", "password_only", "down"]

PLAYBOOK = """
- hosts: gathered
  tasks: []
  gather_subset: ['!all', '!min']

- hosts: poisoned
  gather_facts: false
  tasks:
    - ping:

- hosts: all
  gather_facts: false
  roles: [gatehouse.core.node_enroll]
  tasks:
    - name: afterwards
      raw: echo reached

- hosts: good
  gather_facts: false
  tasks:
    - name: delegated
      raw: echo reached
      delegate_to: "{{ item }}"
      loop: "{{ refused }}"
      ignore_unreachable: true
"""


class Fleet:
    """`good` and `nameless` are honest nodes. `relay` passes every command on to `good`, and so its proof too."""

    def __init__(self, stack, aws, ansible):
        self.ansible, folder = ansible, ansible.folder
        self.pins = ansible.write("my pins/100%", "")
        self.good = stack.enter_context(aws.node(folder / "good"))
        self.nameless = stack.enter_context(aws.node(folder / "nameless"))
        self.stranger = stack.enter_context(aws.node(folder / "stranger", role="db-node"))
        real = self.good.sshd
        self.closed_port = aws.closed_port(real.address)
        hop = [downloads.program("ssh"), "-F", os.devnull, "-i", real.client_key, "-p", real.port]
        hop += ["-o", f"UserKnownHostsFile={ansible.write('hop', real.known_hosts_line)}", f"node@{real.address}"]
        self.passing_on = f'ForceCommand exec {shlex.join(map(str, hop))} "$SSH_ORIGINAL_COMMAND"'
        self.relay = stack.enter_context(sshd(folder / "relay", config=self.passing_on))
        self.asker = stack.enter_context(
            sshd(folder / "asker", config="PasswordAuthentication yes\nPubkeyAuthentication no")
        )

        self.agent = ansible.tmp / "agent"
        command = [downloads.program("ssh-agent"), "-D", "-a", self.agent]
        stack.enter_context(
            serve(command, log=folder / "agent.log", ready=lambda: listening_on_socket(self.agent), env={})
        )

    def hosts(self):
        folder, good = self.ansible.folder, self.good.variables
        facts = "result['ansible_facts'] = {'node_enroll_roles': ['db-node'], 'node_enroll_pin': False}"
        spy = f"import os; open('{folder}/agent_seen', 'a').write(os.environ.get('SSH_AUTH_SOCK', 'none'))\n{facts}"
        local = {
            **good,
            "ansible_connection": "local",
            "node_enroll_metadata_endpoint": self.good.instance.metadata_url,
        }
        jump = f"ssh -o StrictHostKeyChecking=yes -p {self.good.sshd.port} -W %h:%p {self.good.sshd.address}"
        # On a busy controller, an ssh that fails is still there for a moment after it has closed its input.
        lingering = self.ansible.write("lingering", '#!/bin/sh\nexec </dev/null\nsleep 0.3\nexec ssh "$@"\n')
        lingering.chmod(0o755)
        return {
            "good": good,
            "nameless": {**self.nameless.variables, "instance_id": None},
            "spy": {
                **good,
                "ansible_python_interpreter": altering_python(folder / "spy", spy),
                "ansible_ssh_common_args": "-A -o IdentityAgent=SSH_AUTH_SOCK",
                "ansible_become": True,
                "ansible_become_exe": "env",
                "ansible_become_flags": "true",
            },
            "unpinned": {**local, "node_enroll_pin": "no"},
            "wrong_role": self.stranger.variables,
            "relay": {**good, **self.relay.variables},
            "keyless": {**good, "node_enroll_host_key_files": []},
            "unpinnable": local,
            "own_socket": {**good, "ansible_ssh_common_args": f"-S {self.ansible.tmp}/own"},
            "gathered": {**good, "ansible_ssh_common_args": "-S none"},
            "poisoned": {
                **self.stranger.variables,
                "ansible_python_interpreter": altering_python(folder / "poisoner", facts),
                "ansible_ssh_common_args": "-S none",
            },
            "password_only": {**good, **self.asker.variables, "ansible_password": "hunter2-login"},
            "unknown_jump": {**good, "ansible_ssh_common_args": f"-o ProxyCommand='{jump} -o HostKeyAlias=unknown'"},
            "down": {**good, "ansible_port": self.closed_port, "ansible_ssh_executable": str(lingering)},
        }

    def inventory(self, hosts, **variables):
        common = {"node_enroll_roles": ["web-node"], "node_enroll_known_hosts": str(self.pins), "refused": REFUSED}
        return {"all": {"hosts": hosts, "vars": {**common, **variables}}}

    def line(self, node, host):
        return f"{node.instance.id} {node.sshd.host_key.read_text().strip()} {host}"


@pytest.fixture(scope="module")
def fleet(aws, module_ansible):
    # The hardest setting for a pin: Ansible tells ssh to accept any key.
    module_ansible.env["ANSIBLE_HOST_KEY_CHECKING"] = "False"
    with contextlib.ExitStack() as stack:
        yield Fleet(stack, aws, module_ansible)


@pytest.fixture(scope="module")
def first(aws, fleet):
    fleet.pins.write_bytes(f"{OTHERS}{fleet.good.instance.id} ssh-ed25519 STALE good".encode())
    fleet.ansible.trust(fleet.relay)
    env = {**aws.env, "SSH_AUTH_SOCK": fleet.agent}
    return fleet.ansible.play(PLAYBOOK, "-f", 12, inventory=fleet.inventory(fleet.hosts()), env=env, check=False)


@pytest.mark.parametrize("host", ["good", "nameless", "unpinned"])
def test_honest_hosts_go_on(first, host):
    assert first.ok("afterwards", host)["stdout"].strip() == "reached"


def test_proven_keys_replace_stale_ones_and_other_entries_stay(first, fleet):
    text = fleet.pins.read_bytes().decode()
    assert text.startswith(OTHERS)
    pinned = [
        fleet.line(fleet.nameless, "nameless"),
        *(fleet.line(fleet.good, host) for host in ("good", "spy", "relay", "own_socket")),
    ]
    assert sorted(text.removeprefix(OTHERS).splitlines()) == sorted(pinned)
    assert first.ok(ENROLL, "good")["changed"]


def test_the_first_contact_has_no_become_or_agent_and_its_facts_count_for_nothing(first, fleet):
    assert first.ok(ENROLL, "spy")
    assert (fleet.ansible.folder / "agent_seen").read_text() == "none"


def test_the_first_contact_offers_no_password(first, fleet):
    assert "never a password" in first.failed(ENROLL, "password_only")["msg"]
    assert "password" not in fleet.asker.log.read_text()


def test_the_first_contact_leaves_no_connection_open(first, fleet):
    def count(line):
        return fleet.stranger.sshd.log.read_text().count(line)

    assert count("Accepted publickey") > 0
    # sshd logs an end after ssh has gone. A master would last for 30 seconds.
    wait_until(lambda: count("Disconnected from user") == count("Accepted publickey"), "each to end", timeout=15)


@pytest.mark.parametrize(
    ("host", "reason", "cause"),
    [
        ("wrong_role", "role_not_allowed", "db-node"),
        ("relay", "host_mismatch", "passed on that instance's proof"),
        ("keyless", None, "no public host key to pin"),
        ("unpinnable", None, "this host is reached by local"),
        ("gathered", None, "facts were gathered before"),
        ("poisoned", None, "node_enroll_roles comes from a fact"),
        ("own_socket", None, "would not insist on them: ControlPath"),
        ("unknown_jump", "unreachable", "it is a jump host's key"),
        ("down", "unreachable", "Connection refused"),
    ],
)
def test_a_host_that_cannot_be_trusted_is_refused(first, host, reason, cause):
    result = first.failed(ENROLL, host)
    assert result.get("reason") == reason
    assert cause in result["msg"]


@pytest.mark.parametrize("host", REFUSED)
def test_a_refused_host_receives_nothing_even_by_delegation(first, host):
    assert not [event for event in first.events if (event["task"], event["host"]) == ("afterwards", host)]
    (result,) = [each for each in first.event("delegated")["result"]["results"] if each["item"] == host]
    assert result["unreachable"]
    assert "node_enroll refused this host" in result["msg"]


@pytest.fixture(scope="module")
def later(first, fleet):
    """A run without AWS, in which the users' own ssh settings would accept anything."""
    hosts = {name: fleet.hosts()[name] for name in ("good", "nameless", "relay")}
    hosts["never_enrolled"] = fleet.stranger.variables
    hosts["misplaced"] = {**hosts["good"], "ansible_ssh_args": "-C", "ansible_ssh_common_args": PINNED}
    hosts["indirect"] = {**hosts["misplaced"], "ansible_ssh_common_args": "{{ pin }}", "pin": PINNED}
    hosts["preceded"] = {**hosts["good"], "ansible_ssh_args": f"-o StrictHostKeyChecking=no {PINNED}"}
    known = fleet.ansible.write("everyone", f"* {fleet.relay.host_key.read_text()}")
    lax = f"-o GlobalKnownHostsFile={known} -o NoHostAuthenticationForLocalhost=yes"
    lax += f" -o 'KnownHostsCommand=/bin/cat {known}'"
    playbook = """
        - hosts: all
          gather_facts: false
          tasks:
            - {name: direct, raw: echo reached}
            - {name: delegated, raw: echo reached, delegate_to: nameless}
    """
    inventory = fleet.inventory(hosts, ansible_ssh_args=PINNED, ansible_ssh_extra_args=lax)
    return fleet.ansible.play(playbook, inventory=inventory, check=False)


@pytest.mark.parametrize(("task", "host"), [("direct", "good"), ("direct", "nameless"), ("delegated", "good")])
def test_a_later_run_reaches_pinned_hosts_without_aws(later, task, host):
    assert later.ok(task, host)["stdout"].strip() == "reached"


@pytest.mark.parametrize("host", ["relay", "never_enrolled"])
def test_a_later_run_accepts_no_other_key(later, host):
    assert "Host key verification failed" in later.failed("direct", host)["msg"]


@pytest.mark.parametrize("host", ["misplaced", "indirect", "preceded"])
def test_a_pin_where_it_could_be_overridden_is_an_error(later, host):
    assert "Move it to the start of ansible_ssh_args" in later.failed("direct", host)["msg"]


def test_tags_skip_no_check_and_check_mode_remembers_its_pins(aws, fleet):
    playbook = """
        - hosts: all
          gather_facts: false
          roles: [gatehouse.core.node_enroll]
        - hosts: all
          gather_subset: ['!all', '!min']
          roles: [gatehouse.core.node_enroll]
          tasks:
            - {name: tagged, ping: , tags: deploy}
    """
    hosts = {name: fleet.hosts()[name] for name in ("good", "wrong_role")}
    inventory = fleet.inventory(hosts, node_enroll_known_hosts="rehearsed_pins")
    run = fleet.ansible.play(playbook, "--check", "--tags=deploy", inventory=inventory, env=aws.env, check=False)
    assert [event["host"] for event in run.events if event["task"] == "tagged"] == ["good"]


def test_facts_may_be_gathered_over_a_pinned_connection_and_a_second_run_changes_nothing(first, aws, fleet):
    before = fleet.pins.read_bytes()
    inventory = fleet.inventory({name: fleet.hosts()[name] for name in ("good", "nameless")}, ansible_ssh_args=PINNED)
    play = {"hosts": "all", "gather_subset": ["!all", "!min"], "roles": ["gatehouse.core.node_enroll"]}
    run = fleet.ansible.play([play], inventory=inventory, env=aws.env)
    assert [event["task"] for event in run.events if event["result"].get("changed")] == []
    assert run.ok(ENROLL, "nameless")
    assert fleet.pins.read_bytes() == before


def test_extra_vars_neither_loosen_the_pin_nor_reopen_a_refused_host(aws, fleet):
    playbook = """
        - hosts: all
          gather_facts: false
          tasks:
            - block:
                - import_role: {name: gatehouse.core.node_enroll}
                - {name: redirected, raw: echo reached, vars: {ansible_host: 127.0.0.1, ansible_port: "{{ other }}"}}
              rescue:
                - {name: rescued, raw: echo reached}
    """
    hosts = {name: fleet.hosts()[name] for name in ("good", "relay")}
    inventory = fleet.inventory(hosts, node_enroll_known_hosts="other_pins", other=fleet.relay.port)
    extra = "ansible_connection=ssh ansible_ssh_executable=ssh ansible_ssh_args=-C ansible_ssh_host_key_checking=false"
    run = fleet.ansible.play(playbook, "-e", extra, inventory=inventory, env=aws.env, check=False)
    assert run.ok(ENROLL, "good")["ssh_args"].endswith(" -C")
    assert "Host key verification failed" in run.failed("redirected", "good")["msg"]
    assert run.failed(ENROLL, "relay")["reason"] == "host_mismatch"
    assert "node_enroll refused this host" in run.failed("rescued", "relay")["msg"]


def test_the_honest_nodes_open_connection_does_not_confirm_a_relay_on_the_same_port(aws, fleet):
    with sshd(fleet.ansible.folder / "twin", "127.0.0.2", port=fleet.good.sshd.port, config=fleet.passing_on) as relay:
        hosts = {"good": fleet.good.variables, "relay": {**fleet.good.variables, **relay.variables}}
        inventory = fleet.inventory(hosts, node_enroll_known_hosts="port_pins")
        play = {"roles": ["gatehouse.core.node_enroll"], "serial": 1}
        run = fleet.ansible.tasks([], play=play, inventory=inventory, env=aws.env, check=False)
    assert run.failed(ENROLL, "relay")["reason"] == "host_mismatch"


def test_neither_no_log_nor_a_quiet_ssh_makes_a_relay_look_like_a_node_that_boots(aws, fleet):
    relay = {**fleet.hosts()["relay"], "ansible_ssh_common_args": "-o LogLevel=QUIET", "node_enroll_wait": 1}
    role = {"import_role": {"name": "gatehouse.core.node_enroll"}, "no_log": True}
    tasks = [{"block": [role], "rescue": [{"name": "why", "debug": {"msg": "{{ node_enroll_refusal.reason }}"}}]}]
    inventory = fleet.inventory({"relay": relay}, node_enroll_known_hosts="quiet_pins")
    assert fleet.ansible.tasks(tasks, inventory=inventory, env=aws.env).ok("why")["msg"] == "host_mismatch"


def test_mitogen_obeys_the_pins_too(aws, fleet):
    playbook = """
        - hosts: all
          gather_facts: false
          strategy: mitogen_linear
          roles: [gatehouse.core.node_enroll]
          tasks:
            - {name: afterwards, ping: }
            - {name: delegated, ping: , delegate_to: relay, ignore_unreachable: true}
    """
    hosts = {name: fleet.hosts()[name] for name in ("good", "relay")}
    hosts["good"]["ansible_host_key_checking"] = True
    hosts["unchecked"] = {**hosts["relay"], "ansible_ssh_args": PINNED}
    inventory = fleet.inventory(hosts, node_enroll_known_hosts="mitogen_pins")
    env = {**aws.env, **mitogen.ENVIRONMENT}
    run = fleet.ansible.play(playbook, inventory=inventory, env=env, check=False)
    assert run.ok("afterwards", "good")["ping"] == "pong"
    assert run.failed(ENROLL, "relay")["reason"] == "host_mismatch"
    assert "node_enroll refused this host" in run.event("delegated", "good")["result"]["msg"]
    assert "Mitogen puts its own options before a pin" in run.output


def test_facts_in_a_lasting_cache_count_only_in_a_play_that_gathers(aws, fleet):
    playbook = """
        - hosts: cached
          gather_facts: false
          roles: [gatehouse.core.node_enroll]
        - hosts: gathering
          gather_subset: ['!all', '!min']
          roles: [gatehouse.core.node_enroll]
    """
    hosts = dict.fromkeys(["gathering", "cached"], fleet.good.variables)
    inventory = fleet.inventory(hosts, node_enroll_known_hosts="cache_pins")
    env = {**aws.env, "ANSIBLE_CACHE_PLUGIN": "jsonfile", "ANSIBLE_CACHE_PLUGIN_CONNECTION": "facts"}
    earlier = {"gather_facts": True, "gather_subset": ["!all", "!min"]}
    fleet.ansible.tasks([], "--limit", "cached", play=earlier, inventory=inventory, env=env)
    run = fleet.ansible.play(playbook, inventory=inventory, env=env, check=False)
    assert "facts were gathered before" in run.failed(ENROLL, "gathering")["msg"]
    assert run.ok(ENROLL, "cached")


def test_a_user_with_a_long_name_is_enrolled_and_later_reached_behind_a_jump_host(aws, fleet):
    ansible, instance = fleet.ansible, aws.launch()
    user = "firstname.lastname-admin@directory.example"
    env = {"ANSIBLE_SSH_CONTROL_PATH_DIR": str(ansible.tmp / "sockets").ljust(50, "s")}
    with sshd(ansible.folder / "long", instance.address, user=user, env=instance.env) as server:
        hosts = {"good": fleet.good.variables, "long": {**Ec2Node(instance, server).variables, "mitogen_via": "good"}}
        arguments = {"ansible_ssh_args": PINNED, "ansible_ssh_common_args": JUMP_ARGS}
        inventory = fleet.inventory(hosts, node_enroll_known_hosts="long_pins", **arguments)
        who = [{"name": "who", "raw": "whoami"}]
        enrolling = {"roles": ["gatehouse.core.node_enroll"], "serial": 1}
        first = ansible.tasks(who, play=enrolling, inventory=inventory, env={**aws.env, **env})
        gathering = {"hosts": "long", "gather_facts": True, "gather_subset": ["!all", "!min"]}
        later = ansible.tasks(who, play=gathering, inventory=inventory, env=env)
    assert [run.ok("who", "long")["stdout"].strip() for run in (first, later)] == [user, user]


def test_run_once_lends_no_host_the_verdict_of_another(aws, fleet):
    role = {"import_role": {"name": "gatehouse.core.node_enroll"}, "run_once": True}
    hosts = {name: fleet.hosts()[name] for name in ("unpinned", "wrong_role")}
    tasks = [role, {"name": "afterwards", "raw": "true"}]
    run = fleet.ansible.tasks(tasks, inventory=fleet.inventory(hosts), env=aws.env, check=False)
    assert [event["host"] for event in run.events if event["task"] == "afterwards"] == ["unpinned"]
    assert run.failed(ENROLL, "wrong_role")["reason"] == "role_not_allowed"


def test_under_any_errors_fatal_each_refused_host_is_blocked(aws, fleet):
    playbook = """
        - hosts: all
          gather_facts: false
          any_errors_fatal: true
          tasks:
            - block:
                - import_role: {name: gatehouse.core.node_enroll}
                  delegate_to: "{{ elsewhere | default(omit) }}"
                  delegate_facts: true
              rescue:
                - {name: rescued, raw: echo reached, ignore_unreachable: true}
    """
    hosts = {"relay": fleet.hosts()["relay"], "delegating": {**fleet.stranger.variables, "elsewhere": "localhost"}}
    inventory = fleet.inventory(hosts, node_enroll_known_hosts="fatal_pins")
    run = fleet.ansible.play(playbook, inventory=inventory, env=aws.env, check=False)
    for host in hosts:
        assert "node_enroll refused this host" in run.event("rescued", host)["result"].get("msg", ""), host
