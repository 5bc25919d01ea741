"""The attestor `host_key`, without a registry and without AWS."""

import contextlib
import subprocess

import pytest

from tests.rig import downloads, mitogen
from tests.rig.aws_proofs import altering_python
from tests.rig.connection import JUMP_ARGS
from tests.rig.host_keys import fingerprint_of, public_key_of
from tests.rig.process import free_port
from tests.rig.sshd import sshd

ENROLL, PINNED = "Enroll the node", "{{ lookup('gatehouse.core.pinned_ssh_args') }}"
FACTS = {
    "node_enroll_registry": False,
    "node_enroll_attestor": "first_use",
    "node_enroll_id": "by_key",
    "node_enroll_host_key": "SHA256:" + "A" * 43,
}
PLAYBOOK = """
- hosts: "node_enroll_*"
  gather_facts: false
  tasks: [ping: ]

- hosts: all:!jump
  gather_facts: false
  tasks:
    - block: [import_role: {name: gatehouse.core.node_enroll}]
      rescue: [{name: refused, debug: {var: node_enroll_refusal}}]
    - {name: afterwards, raw: echo reached, ignore_unreachable: true}
"""


@pytest.fixture(scope="module")
def servers(module_ansible):
    folder = module_ansible.folder
    subprocess.run([downloads.program("ssh-keygen"), "-q", "-t", "ecdsa", "-N", "", "-f", folder / "ecdsa"], check=True)
    # Many hosts share a server here, and it must not lock the controller out for their scans.
    lenient = "PerSourcePenalties no"
    with contextlib.ExitStack() as stack:
        nodes = {name: sshd(folder / name, config=lenient) for name in ("counted", "shared", "impostor")}
        nodes["two_keys"] = sshd(folder / "two_keys", config=f"HostKey {folder}/ecdsa\n{lenient}")
        yield {name: stack.enter_context(node) for name, node in nodes.items()}


def reaching(server, key, **variables):
    return {**server.variables, "node_enroll_host_key": key, **variables}


@pytest.fixture(scope="module")
def hosts(servers, module_ansible):
    folder, (counted, shared, impostor, two_keys) = module_ansible.folder, servers.values()
    key, digest = public_key_of(shared.host_key), fingerprint_of(shared.host_key)
    unknown_jump = f"ssh -o StrictHostKeyChecking=yes -o HostKeyAlias=unknown -p {shared.port} -W %h:%p 127.0.0.1"
    both = [fingerprint_of(two_keys.host_key), fingerprint_of(folder / "ecdsa.pub"), digest]
    return {
        "by_key": reaching(counted, f"{public_key_of(counted.host_key)} root@db, rack 4\n"),
        "by_fingerprint": reaching(shared, digest, node_enroll_roles="{{ only_on_ec2 }}"),
        "by_second_key": reaching(two_keys, fingerprint_of(folder / "ecdsa.pub")),
        "by_all_keys": reaching(two_keys, both),
        "Renamed": reaching(shared, key, node_enroll_id="renamed"),
        "jump": shared.variables,
        "behind": reaching(shared, digest, mitogen_via="jump", ansible_ssh_common_args=JUMP_ARGS),
        "twin1": reaching(shared, key, node_enroll_id="twin"),
        "twin2": reaching(two_keys, public_key_of(two_keys.host_key), node_enroll_id="twin"),
        "wrong_key": reaching(impostor, key),
        "wrong_fingerprint": reaching(impostor, digest),
        "unknown_jump": reaching(shared, key, ansible_ssh_common_args=f"-o ProxyCommand='{unknown_jump}'"),
        "down": reaching(shared, digest, ansible_port=free_port("127.0.0.1"), node_enroll_wait=1),
        "Capital": reaching(shared, key),
        "keyless": shared.variables,
        "unpinned": reaching(shared, key, node_enroll_pin=False),
        "not_by_ssh": reaching(shared, key, ansible_connection="local"),
        "no_attestor": reaching(shared, key, node_enroll_attestor=None),
        "no_registry": {**shared.variables, "node_enroll_attestor": "first_use"},
        "unchecked_key": reaching(shared, key, node_enroll_attestor="first_use", node_enroll_registry="secret/none"),
        "empty_registry": reaching(shared, key, node_enroll_registry=""),
        **{
            name: reaching(
                shared,
                key,
                ansible_python_interpreter=altering_python(folder / name, f"result['ansible_facts'] = {fact}"),
            )
            for name in FACTS
            for fact in [{name: FACTS[name]}]
        },
    }


@pytest.fixture(scope="module")
def common(vault):
    vault.put("by-host-key", {"password": "for-the-known"})
    secret = {"path": "secret/by-host-key", "field": "password", "dest": "~/{{ inventory_hostname }}"}
    return {"node_enroll_attestor": "host_key", "node_enroll_secrets": [secret], **vault.variables()}


@pytest.fixture(scope="module")
def first(module_ansible, servers, hosts, common):
    # The hardest setting for a pin: Ansible tells ssh to accept any key.
    module_ansible.env["ANSIBLE_HOST_KEY_CHECKING"] = "False"
    module_ansible.trust(servers["shared"])
    return module_ansible.play(PLAYBOOK, inventory={"all": {"hosts": hosts, "vars": common}})


def pins(ansible):
    return [line.split() for line in (ansible.home / ".ansible/gatehouse_known_hosts").read_text().splitlines()]


@pytest.mark.parametrize("host", ["by_key", "by_fingerprint", "by_second_key", "by_all_keys", "Renamed", "behind"])
def test_a_server_that_holds_a_given_key_is_enrolled_under_its_id(first, host):
    result = first.ok(ENROLL, host)
    assert (result["node"]["id"], result["delivery"]["files"]) == (host.lower(), [f"~/{host}"])
    assert first.ok("afterwards", host)["stdout"].strip() == "reached"


def test_enrolment_delivery_and_the_next_task_share_one_login(first, servers):
    assert (servers["counted"].home / "by_key").read_text() == "for-the-known"
    assert servers["counted"].logins() == 1


def test_only_the_keys_with_a_given_fingerprint_are_pinned(first, module_ansible):
    def key_types(node_id):
        return [line[1] for line in pins(module_ansible) if line[0] == node_id]

    assert key_types("by_second_key") == ["ecdsa-sha2-nistp256"]
    assert key_types("by_all_keys") == ["ecdsa-sha2-nistp256", "ssh-ed25519"]


def test_a_server_with_another_key_sees_no_login_and_is_not_pinned(first, servers, module_ansible):
    for host in ("wrong_key", "wrong_fingerprint"):
        result = first.failed(ENROLL, host)
        assert result["reason"] == "host_mismatch"
        assert f"offers {fingerprint_of(servers['impostor'].host_key)}, so no login was made" in result["msg"]
        assert "node_enroll refused this host" in first.event("afterwards", host)["result"]["msg"]
        assert host not in [line[0] for line in pins(module_ansible)]
    assert servers["impostor"].logins() == 0


def test_of_two_hosts_with_one_id_one_wins(first):
    refusals = [event["result"] for event in first.events if event["task"] == "refused" and "twin" in event["host"]]
    [refusal] = [result["node_enroll_refusal"] for result in refusals]
    assert (refusal["reason"], "a node_enroll_id of its own" in refusal["msg"]) == ("host_mismatch", True)


@pytest.mark.parametrize(
    ("host", "reason", "cause"),
    [
        ("unknown_jump", "unreachable", "it is a jump host's key"),
        ("down", "unreachable", "Gave up after 1 seconds"),
        ("Capital", "error", "Set node_enroll_id"),
        ("keyless", "error", "needs node_enroll_host_key"),
        ("unpinned", "error", "leave node_enroll_pin on"),
        ("not_by_ssh", "error", "Reach the host by ssh, and leave"),
        ("no_attestor", "error", "set node_enroll_attestor to host_key"),
        ("no_registry", "error", "Set node_enroll_registry"),
        ("unchecked_key", "error", "first_use would not check"),
        ("empty_registry", "error", "or false for none"),
        *((name, "error", f"{name} comes from a fact") for name in FACTS),
    ],
)
def test_a_refusal_names_its_cause(first, host, reason, cause):
    refusal = first.ok("refused", host)["node_enroll_refusal"]
    assert refusal["reason"] == reason
    assert cause in refusal["msg"]


def test_a_second_run_changes_nothing_but_a_newly_given_key(first, module_ansible, servers, hosts, common):
    rebuilt = servers["two_keys"]
    again = {name: hosts[name] for name in ("by_key", "by_second_key", "Renamed")}
    again["by_fingerprint"] = reaching(rebuilt, fingerprint_of(rebuilt.host_key))
    for name in ("by_key", "by_second_key", "Renamed"):
        again[name] = {**again[name], "ansible_ssh_args": PINNED}
    playbook = [
        {"hosts": "all:!by_fingerprint", "gather_subset": ["!all", "!min"]},
        {"hosts": "all", "gather_facts": False, "roles": ["gatehouse.core.node_enroll"]},
    ]
    run = module_ansible.play(playbook, inventory={"all": {"hosts": again, "vars": common}})
    assert [event["host"] for event in run.events if event["result"].get("changed")] == ["by_fingerprint"]
    pinned = [" ".join(line[1:3]) for line in pins(module_ansible) if line[0] == "by_fingerprint"]
    assert pinned == [public_key_of(rebuilt.host_key)]


def test_mitogen_accepts_only_the_given_key_too(ansible, servers, hosts, common):
    chosen = {name: hosts[name] for name in ("by_fingerprint", "wrong_key")}
    env = {**mitogen.ENVIRONMENT, "ANSIBLE_STRATEGY": "mitogen_linear", "ANSIBLE_HOST_KEY_CHECKING": "False"}
    run = ansible.play(PLAYBOOK, inventory={"all": {"hosts": chosen, "vars": common}}, env=env)
    assert run.ok("afterwards", "by_fingerprint")["stdout"].strip() == "reached"
    assert (run.failed(ENROLL, "wrong_key")["reason"], servers["impostor"].logins()) == ("host_mismatch", 0)
