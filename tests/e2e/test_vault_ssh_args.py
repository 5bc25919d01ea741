"""Logins with certificates from Vault, to real sshd servers that have no authorized key."""

import contextlib
import json
import re
import shlex

import pytest
import yaml

from tests.rig import release
from tests.rig.aws import Ec2Node
from tests.rig.playbook import LOCALHOST
from tests.rig.process import free_port, wait_until
from tests.rig.sshd import generate_key, sshd
from tests.rig.steps import call, do, evaluate, value

MOUNT = "ssh-client-signer"
BOTH = {"permit-pty": "", "permit-port-forwarding": ""}
# Makes `cryptography` refuse as it does under OpenSSL's FIPS mode.
WITHOUT_ED25519 = """
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ed25519

def refuse():
    raise UnsupportedAlgorithm("FIPS")

ed25519.Ed25519PrivateKey.generate = refuse
"""
ROLES = {
    "ops": {"default_extensions": BOTH},
    "brief": {"default_extensions": BOTH, "ttl": "4s"},
    "bare": {},
    "no-ed25519": {"default_extensions": BOTH, "allowed_user_key_lengths": {"ec": 256, "rsa": 4096}},
    "on-request": {"allowed_extensions": "permit-pty"},
}
AS_UNDER_FIPS = "PubkeyAcceptedAlgorithms -*ed25519*\n"
UNSHARED = {"ansible_ssh_args": "-o ControlPath=none"}


def signed(role="ops", **options):
    return "{{ " + call("vault_ssh_args", role, mount=MOUNT, **options) + " }}"


def signatures(audit):
    asked = [entry for entry in audit.entries() if "/sign/" in entry["request"]["path"] and not entry.get("error")]
    made = [entry["request"] for entry in asked if "signed_key" in entry["response"].get("data", {})]
    return sorted((request["path"].rpartition("/")[2], request["data"]["valid_principals"]) for request in made)


@pytest.fixture(scope="module")
def authority(vault):
    vault.write(f"sys/mounts/{MOUNT}", type="ssh")
    key = vault.write(f"{MOUNT}/config/ca", generate_signing_key=True, key_type="ed25519")["data"]["public_key"]
    for name, role in ROLES.items():
        common = {"key_type": "ca", "allow_user_certificates": True, "allowed_users": "node,gate", "ttl": "1h"}
        vault.write(f"{MOUNT}/roles/{name}", **{**common, **role})
    (vault.folder / "user_ca.pub").write_text(key)
    return f"TrustedUserCAKeys {vault.folder}/user_ca.pub\nAuthorizedKeysFile none\n"


@pytest.fixture(scope="module")
def nodes(tmp_path_factory, authority):
    folder = tmp_path_factory.mktemp("nodes")
    with contextlib.ExitStack() as stack:
        gate = stack.enter_context(sshd(folder / "gate", user="gate", config=authority))
        yield gate, stack.enter_context(sshd(folder / "web", "127.0.0.2", config=authority))


@pytest.fixture(scope="module")
def fips(tmp_path_factory, authority):
    with sshd(tmp_path_factory.mktemp("fips"), config=f"{authority}{AS_UNDER_FIPS}MaxAuthTries 2") as node:
        yield node


def keyless(node, **variables):
    return {name: item for name, item in {**node.variables, **variables}.items() if "private_key" not in name}


def test_the_manuals_play_crosses_a_bastion_with_one_signature_for_each_user(ansible, vault, nodes):
    gate, web = nodes
    ansible.trust(*nodes)
    variables, play = release.code_blocks("docs/bastions.md", "yaml")[1:3]
    inventory = yaml.safe_load(variables)
    inventory["all"]["hosts"] = {"bastion": keyless(gate)}
    inventory["web"]["hosts"] = {"web1": keyless(web), "web2": keyless(web)}
    vault.write("sys/policies/acl/sign", policy=release.code_blocks("docs/bastions.md", "hcl")[0])
    token = vault.variables(policies=["sign"], no_default_policy=True)["ansible_hashi_vault_token"]
    env = {"VAULT_ADDR": vault.url, "VAULT_TOKEN": token, "ANSIBLE_SSH_ARGS": "-o IdentitiesOnly=yes"}
    audit = vault.watch()
    run = ansible.play(play, inventory=inventory, env=env)

    assert (web.home / "motd").read_text() == "Managed by Ansible"
    assert "WARNING]" not in run.output
    assert signatures(audit) == [("ops", "gate"), ("ops", "node")]
    wait_until(
        lambda: not [it for it in ansible.processes() if "ssh-agent" in str(it.info["cmdline"])], "the agent's end"
    )
    wait_until(lambda: not list(ansible.tmp.glob("gatehouse-*")), "the agent's folder to go")

    explained = ansible.run("playbook", "-i", "inventory.yml", "gatehouse.core.explain", "-l", "web1", env=env)
    assert re.findall(r"principals +(\w+)\n +valid +from \S+ to \d{4}-", explained.output) == ["node", "gate"]


@pytest.fixture(scope="module")
def world(module_ansible, vault, nodes, fips):
    ansible, (gate, web) = module_ansible, nodes
    ansible.trust(*nodes, fips)
    vault.put("signed", {"found": True})
    generate_key(own := ansible.home / "own")
    ansible.ssh_config.write_text(f"{ansible.ssh_config.read_text()}User node\n")
    jump = "{{ lookup('gatehouse.core.ssh_jump_args') }}"
    forwarding = {"ansible_ssh_args": "-o ControlPath=none -o ForwardAgent=yes -A -v"}
    cases = {
        "extra": {"ansible_ssh_extra_args": signed()},
        "common": {"ansible_ssh_common_args": signed()},
        "user from ssh": {"ansible_ssh_common_args": signed(), "ansible_user": None},
        "own key": {"ansible_ssh_common_args": signed(public_key=f"{own}.pub")},
        "on request": {"ansible_ssh_common_args": signed("on-request")},
        "behind a hop": {"ansible_ssh_common_args": f"{jump} {signed()}", "mitogen_via": "gate"},
        "overridden forwarding": {"ansible_ssh_extra_args": signed(), **forwarding},
        "forwarding": {"ansible_ssh_common_args": signed(), **forwarding},
        "another agent": {"ansible_ssh_common_args": f"-o IdentityAgent=/nowhere {signed()}"},
        "forbidden": {"ansible_ssh_common_args": signed(), "ansible_user": "root"},
        "no terminal": {"ansible_ssh_common_args": signed("bare")},
        "no forwarding": {"ansible_ssh_common_args": f"{jump} {signed()}", "mitogen_via": "bare-gate"},
        "private key": {"ansible_ssh_common_args": signed(public_key=str(own))},
        "no role": {"ansible_ssh_common_args": signed("nothing")},
        "type that the role refuses": {"ansible_ssh_common_args": signed("no-ed25519")},
        "type that sshd refuses": {"ansible_ssh_common_args": signed(), **keyless(fips)},
        "unknown type": {"ansible_ssh_common_args": signed(key_type="dsa")},
        "ecdsa": {"ansible_ssh_common_args": signed("no-ed25519", key_type="ecdsa"), **keyless(fips)},
        "rsa": {"ansible_ssh_common_args": signed("no-ed25519", key_type="rsa"), **keyless(fips)},
    }
    hosts = {name: keyless(web, **{**UNSHARED, **variables}) for name, variables in cases.items()}
    del hosts["user from ssh"]["ansible_user"]
    others = {
        "gate": keyless(gate, ansible_ssh_common_args=signed()),
        "bare-gate": keyless(gate, ansible_ssh_common_args=signed("bare")),
        "piped": keyless(web, ansible_ssh_common_args=signed("bare"), ansible_pipelining=True, **UNSHARED),
        "localhost": {**LOCALHOST["localhost"], "ansible_ssh_common_args": signed("nothing")},
    }
    keys = f"lookup('pipe', 'grep -rl \"OPENSSH PRIVATE\" {ansible.tmp} {ansible.home}/.ansible || true')"
    plays = [
        ("cases", [{"name": "log in", "raw": "echo reached", "check_mode": False}]),
        ("piped", [{"name": "piped", "ping": {}}]),
        (
            "localhost",
            [do("via", "vault_kv2_get", {"path": "signed", "via": "gate"}), evaluate("keys on disk", keys)],
        ),
    ]
    common = {"gather_facts": False, "ignore_errors": True, "ignore_unreachable": True, "vars": vault.variables()}
    audit = vault.watch()
    run = ansible.play(
        [{"hosts": pattern, **common, "tasks": tasks} for pattern, tasks in plays],
        "--check",
        inventory={"cases": {"hosts": hosts}, "all": {"hosts": others}},
    )
    return run, signatures(audit)


@pytest.mark.parametrize(
    "host", ["extra", "common", "user from ssh", "own key", "on request", "behind a hop", "overridden forwarding"]
)
def test_a_host_is_reached_in_check_mode(world, host):
    assert world[0].ok("log in", host)["stdout"].strip() == "reached"


@pytest.mark.parametrize("key_type", ["ecdsa", "rsa"])
def test_key_type_reaches_a_host_where_both_the_role_and_sshd_refuse_ed25519(world, fips, key_type):
    assert world[0].ok("log in", key_type)["stdout"].strip() == "reached"
    assert re.search(rf"Accepted publickey .* {key_type.upper()}-CERT", fips.log.read_text())


def test_ssh_does_not_offer_the_runs_agent_although_its_arguments_ask_for_that(world):
    said = world[0].ok("log in", "overridden forwarding")["stderr"]
    assert "Sending command" in said
    assert "agent forwarding" not in said


@pytest.mark.parametrize(
    ("host", "cause"),
    [
        ("forwarding", "would lend that host the run's key"),
        ("another agent", "comes before that of vault_ssh_args"),
        ("forbidden", "does not allow the user root"),
        ("no terminal", "does not give the extension permit-pty"),
        ("no forwarding", "does not give the extension permit-port-forwarding"),
        ("private key", "public_key must be an OpenSSH public key"),
        ("no role", "nothing"),
        ("type that the role refuses", "Set key_type of vault_ssh_args"),
        ("type that sshd refuses", "Too many authentication failures"),
        ("unknown type", "one of ed25519, ecdsa, rsa"),
    ],
)
def test_an_error_says_what_the_role_or_the_arguments_lack(world, host, cause):
    assert cause in json.dumps(world[0].failed("log in", host))


def test_a_host_that_pipelines_needs_no_terminal(world):
    assert world[0].ok("piped")["ping"] == "pong"


def test_a_via_host_is_reached_with_a_certificate(world):
    assert world[0].ok("via")["secret"] == {"found": True}


def test_the_runs_key_is_on_no_disk(world):
    assert not value(world[0], "keys on disk")
    assert "PRIVATE" not in world[0].output


def test_hosts_share_a_signature(world):
    # The second for `node` is of the user's own key.
    assert [each for each in world[1] if each[0] == "ops"] == [("ops", "gate"), ("ops", "node"), ("ops", "node")]


def test_a_task_may_outlast_its_certificate(ansible, vault, nodes):
    ansible.trust(*nodes)
    hosts = {"web": keyless(nodes[1], ansible_ssh_common_args=signed("brief"), **UNSHARED)}
    # Without pipelining, Ansible logs in again after the command, to remove its files.
    run = ansible.tasks(
        [{"name": "slow", "script": str(ansible.write("slow", "#!/bin/sh\nsleep 5\n"))}],
        hosts=hosts,
        variables=vault.variables(),
    )

    assert run.ok("slow")["rc"] == 0
    assert "WARNING]" not in run.output
    assert "expired" not in nodes[1].log.read_text()


def test_a_node_is_enrolled_and_later_pinned_with_a_certificate(ansible, vault, aws, authority):
    instance = aws.launch()
    with sshd(ansible.folder / "node", instance.address, env=instance.env, config=authority) as server:
        node = Ec2Node(instance, server)
        host = keyless(node, region=node.instance.region, ansible_ssh_extra_args=signed(), **vault.variables())
        role = {"role": "gatehouse.core.node_enroll", "node_enroll_roles": ["web-node"]}
        ansible.play([{"hosts": "all", "gather_facts": False, "roles": [role]}], hosts={"web": host}, env=aws.env)
        pinned = {**host, "ansible_ssh_args": "{{ lookup('gatehouse.core.pinned_ssh_args') }}"}
        vault.put("signed", {"found": True})
        tasks = [{"name": "ping", "ping": {}}, do("via", "vault_kv2_get", {"path": "signed", "via": "web"})]
        run = ansible.tasks(tasks, hosts={"web": pinned})

    assert run.ok("ping")["ping"] == "pong"
    assert run.ok("via")["secret"] == {"found": True}


def test_a_refused_enrolment_names_key_type_and_succeeds_with_it(ansible, vault, aws, authority):
    instance = aws.launch()
    with sshd(ansible.folder / "node", instance.address, env=instance.env, config=authority + AS_UNDER_FIPS) as server:
        node = Ec2Node(instance, server)
        hosts = {
            "default": keyless(node, ansible_ssh_common_args=signed()),
            "ecdsa": keyless(node, **yaml.safe_load(release.code_blocks("docs/bastions.md", "yaml")[3])),
        }
        tasks = [{"import_role": {"name": "gatehouse.core.node_enroll"}}]
        variables = {"node_enroll_roles": ["web-node"], **vault.variables()}
        run = ansible.tasks(tasks, hosts=hosts, variables=variables, env=aws.env, check=False)

    outcomes = {event["host"]: event for event in run.events}
    assert "With vault_ssh_args, set its key_type" in outcomes["default"]["result"]["msg"]
    assert outcomes["ecdsa"]["status"] == "ok"


def test_a_hop_that_is_down_is_named_and_the_manuals_command_shows_one_that_cannot_go_on(ansible, vault, nodes):
    gate, web = nodes
    ansible.trust(gate)
    closed = free_port()
    inventory = yaml.safe_load(release.code_blocks("docs/bastions.md", "yaml")[1])
    inventory["all"]["hosts"] = {"bastion": keyless(gate), "down": keyless(gate, ansible_port=closed)}
    inventory["all"]["vars"] |= vault.variables()
    inventory["web"]["hosts"] = {"web1": keyless(web, mitogen_via="down"), "web2": keyless(web, ansible_port=closed)}
    [command] = release.code_blocks("docs/bastions.md", "sh")
    [symptom] = release.code_blocks("docs/bastions.md", "text")
    *arguments, without_sharing = shlex.split(command)[1:]

    def messages(*more):
        run = ansible.run("adhoc", "-i", ansible.write("hosts.yml", inventory), *arguments, *more, check=False)
        return dict(re.findall(r'^(web\d) \| UNREACHABLE.*?"msg": "(.*?)"', run.output, re.MULTILINE | re.DOTALL))

    shared, found = messages(), messages(without_sharing)
    refused = f"connect to host {gate.address} port {closed}: Connection refused"
    assert [each["web1"].count(refused) for each in (shared, found)] == [1, 1]
    assert symptom.strip() in shared["web2"]
    assert "Session open refused by peer" in found["web2"]


def test_a_controller_that_cannot_make_ed25519_keys_works_with_another_key_type(ansible, vault, authority):
    ansible.write("fips/sitecustomize.py", WITHOUT_ED25519)
    tasks = [
        evaluate(key_type, call("vault_ssh_args", "ops", mount=MOUNT, key_type=key_type, principals=["node"]))
        for key_type in ("ed25519", "ecdsa")
    ]
    run = ansible.tasks(tasks, variables=vault.variables(), env={"PYTHONPATH": ansible.folder / "fips"})
    assert "cannot make an ed25519 key (FIPS). Set another key_type." in run.failed("ed25519")["msg"]
    assert "CertificateFile" in value(run, "ecdsa")
