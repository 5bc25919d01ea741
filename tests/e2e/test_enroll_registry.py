"""A mixed fleet's life in the registry, as the role and `pinned_ssh_args` see it. Each run builds on the one before."""

import contextlib
import uuid

import pytest
from cryptography import x509

from tests.rig import mitogen
from tests.rig.aws_proofs import altering_python
from tests.rig.host_keys import fingerprint_of, public_key_of
from tests.rig.playbook import Ansible
from tests.rig.sshd import sshd

ENROLL, PINNED = "Enroll the node", "{{ lookup('gatehouse.core.pinned_ssh_args') }}"
SECRET, DOMAIN = "for-the-recorded", "nodes.example"
MEMBERS = ["ec2", "nameless", "keyed", "tofu"]
TRY = {
    "block": [{"import_role": {"name": "gatehouse.core.node_enroll"}}],
    "rescue": [{"name": "refused", "debug": {"var": "node_enroll_refusal"}}],
}


def reach(name, **keywords):
    return {"name": name, "raw": "echo reached", "ignore_unreachable": True, **keywords}


def play(hosts, *tasks):
    return {"hosts": hosts, "gather_facts": False, "tasks": list(tasks)}


def withdraw(ids, **options):
    return {"name": "withdraw", "gatehouse.core.node_withdraw": {"ids": ids, **options}}


def outcome(run, task, host):
    """Return `reached`, or why not."""
    result = run.event(task, host)["result"]
    return result["msg"] if result.get("unreachable") else result["stdout"].strip()


class Fleet:
    def __init__(self, stack, aws, vault, ansible):
        self._stack, self.aws, self.vault, self.ansible = stack, aws, vault, ansible
        folder, self.name = ansible.folder, f"fleet-{uuid.uuid4().hex}"
        self.ec2, self.nameless = (stack.enter_context(aws.node(folder / name)) for name in ("ec2", "nameless"))
        self.keyed, self.tofu, self.other = (
            stack.enter_context(sshd(folder / name, config="PerSourcePenalties no"))
            for name in ("keyed", "tofu", "other")
        )
        vault.put("recorded", {"password": SECRET})
        vault.mount_pki(f"{self.name}-pki")
        vault.write(f"sys/mounts/{self.name}-ssh", type="ssh")
        allowed = {"allow_host_certificates": True, "allowed_domains": DOMAIN, "allow_subdomains": True}
        vault.write(f"{self.name}-ssh/roles/node", key_type="ca", ttl="1h", **allowed)
        host_ca = vault.write(f"{self.name}-ssh/config/ca", key_type="ed25519")["data"]["public_key"]

        self.by_ca = {"node_enroll_host_ca": host_ca, "node_enroll_domain": DOMAIN}
        self.tls = {"mount": f"{self.name}-pki", "role": "any", "key_type": "ec", "dest": "~/crt", "key_dest": "~/key"}
        self.hosts = {
            "ec2": self.ec2.variables,
            "nameless": {**self.nameless.variables, "instance_id": None},
            "keyed": {
                **self.by_key(self.keyed),
                "node_enroll_certificate": self.tls,
                "node_enroll_host_certificate": {"mount": f"{self.name}-ssh", "role": "node", "domain": DOMAIN},
                "node_enroll_host_key_files": [str(self.keyed.host_key)],
            },
            "tofu": self.at_first_use(self.tofu),
        }
        self._common = {
            **vault.variables(),
            "node_enroll_registry": f"secret/{self.name}",
            "node_enroll_roles": ["web-node"],
            "node_enroll_secrets": [
                {"path": "secret/recorded", "field": "password", "dest": "~/{{ inventory_hostname }}"}
            ],
            "ansible_ssh_args": PINNED,
        }

    def by_key(self, server, **more):
        key = public_key_of(server.host_key)
        return {**server.variables, "node_enroll_attestor": "host_key", "node_enroll_host_key": key, **more}

    def at_first_use(self, server, **more):
        return {**server.variables, "node_enroll_attestor": "first_use", **more}

    def only(self, *names):
        return {name: self.hosts[name] for name in names}

    def new_controller(self):
        # The hardest setting for a pin: Ansible tells ssh to accept any key.
        folder, env = self.ansible.folder / uuid.uuid4().hex[:8], {"ANSIBLE_HOST_KEY_CHECKING": "False"}
        return self._stack.enter_context(Ansible(folder, env=env))

    def run(self, playbook, hosts, *arguments, on=None):
        inventory = {"all": {"hosts": hosts, "vars": self._common}}
        return (on or self.ansible).play(playbook, *arguments, inventory=inventory, env=self.aws.env)

    def record(self, node_id):
        reply = self.vault.request("GET", f"secret/data/{self.name}/{node_id}")
        return reply.json()["data"]["data"] if reply.ok else None

    def requests(self, audit, *operations):
        """Return the IDs whose record was the target of those operations, once for each request."""
        asked = [entry["request"] for entry in audit.entries() if entry["request"]["operation"] in operations]
        return sorted(each["path"].rpartition("/")[2] for each in asked if f"data/{self.name}/" in each["path"])

    def pinned_ids(self):
        file = self.ansible.home / ".ansible/gatehouse_known_hosts"
        return {line.split()[0] for line in file.read_text().splitlines()} if file.exists() else set()


@pytest.fixture(scope="module")
def fleet(aws, vault, module_ansible):
    with contextlib.ExitStack() as stack:
        yield Fleet(stack, aws, vault, module_ansible)


def test_check_mode_reports_a_change_and_reaches_the_node_but_records_and_pins_nothing(fleet):
    hosts = {"rehearsed": fleet.at_first_use(fleet.tofu)}
    run = fleet.run([play("all", TRY, reach("reach", check_mode=False))], hosts, "--check")
    assert (run.ok(ENROLL)["changed"], outcome(run, "reach", "rehearsed")) == (True, "reached")
    assert (fleet.record("rehearsed"), "rehearsed" in fleet.pinned_ids()) == (None, False)


@pytest.fixture(scope="module")
def first(fleet, vault):
    read_only = vault.variables(policies=[vault.policy({"secret/data/*": ["read"]})])
    # This node's Python withdraws it, which happens between its admission and the delivery.
    withdrawing = f"""
import json, urllib.request
url, headers = '{vault.url}/v1/secret/data/{fleet.name}/overtaken', {{'X-Vault-Token': '{vault.token}'}}
record = json.load(urllib.request.urlopen(urllib.request.Request(url, headers=headers)))['data']['data']
body = json.dumps({{'data': {{**record, 'state': 'withdrawn'}}}}).encode()
urllib.request.urlopen(urllib.request.Request(url, body, headers))
"""
    hosts = {
        **fleet.hosts,
        "first_use_twin1": fleet.at_first_use(fleet.tofu, node_enroll_id="first_use_twin"),
        "first_use_twin2": fleet.at_first_use(fleet.other, node_enroll_id="first_use_twin"),
        "host_key_twin1": fleet.by_key(fleet.tofu, node_enroll_id="host_key_twin"),
        "host_key_twin2": fleet.by_key(fleet.other, node_enroll_id="host_key_twin"),
        "impostor": {**fleet.by_key(fleet.tofu), **fleet.other.variables},
        "unrecordable": fleet.by_key(fleet.other, **read_only),
        "overtaken": fleet.by_key(
            fleet.other,
            node_enroll_certificate=fleet.tls,
            ansible_python_interpreter=altering_python(fleet.ansible.folder / "withdrawing", withdrawing),
        ),
        "unregistered": fleet.by_key(fleet.other, node_enroll_registry=False),
    }
    return fleet.run([play("all", TRY, reach("reach"))], hosts, "-f", len(hosts))


def test_one_play_enrolls_ec2_nodes_and_plain_hosts(first, fleet):
    expected = {
        "ec2": (fleet.ec2.instance.id, "aws", fleet.ec2.sshd),
        "nameless": (fleet.nameless.instance.id, "aws", fleet.nameless.sshd),
        "keyed": ("keyed", "host_key", fleet.keyed),
        "tofu": ("tofu", "first_use", fleet.tofu),
    }
    for host, (node_id, attestor, server) in expected.items():
        record = fleet.record(node_id)
        assert first.ok(ENROLL, host)["node"]["id"] == node_id
        assert (record["host"], record["attestor"], record["state"]) == (host, attestor, "enrolled")
        assert record["host_keys"] == [public_key_of(server.host_key)]
        assert [(secret["path"], secret["field"]) for secret in record["secrets"]] == [("secret/recorded", "password")]
        assert (server.home / host).read_text() == SECRET
        assert SECRET not in str(record)


def test_a_plain_hosts_certificate_is_for_its_id_and_is_recorded(first, fleet):
    certificate = x509.load_pem_x509_certificate((fleet.keyed.home / "crt").read_bytes())
    assert certificate.subject.rfc4514_string() == "CN=keyed"
    serials = [int(each["serial_number"].replace(":", ""), 16) for each in fleet.record("keyed")["certificates"]]
    assert certificate.serial_number in serials


def test_trust_on_first_use_is_warned_of(first, fleet):
    warning = f"tofu is trusted on first use, with the host key {fingerprint_of(fleet.tofu.host_key)}"
    assert "".join(warning.split()) in "".join(first.output.split())


@pytest.mark.parametrize("node_id", ["first_use_twin", "host_key_twin"])
def test_of_two_hosts_that_race_for_an_id_one_wins(first, fleet, node_id):
    servers = {f"{node_id}1": fleet.tofu, f"{node_id}2": fleet.other}
    [winner] = [host for host, server in servers.items() if (server.home / host).exists()]
    [loser] = servers.keys() - {winner}
    assert fleet.record(node_id)["host_keys"] == [public_key_of(servers[winner].host_key)]
    assert (outcome(first, "reach", winner), first.failed(ENROLL, loser)["reason"]) == ("reached", "host_mismatch")


@pytest.mark.parametrize("host", ["impostor", "unrecordable"])
def test_without_a_record_nothing_is_pinned_or_delivered(first, fleet, host):
    assert (fleet.record(host), host in fleet.pinned_ids(), (fleet.other.home / host).exists()) == (None, False, False)
    assert "node_enroll refused this host" in outcome(first, "reach", host)


def test_a_withdrawal_during_the_enrolment_stops_the_delivery_and_blocks_the_host(first, fleet):
    assert first.failed(ENROLL, "overtaken")["reason"] == "withdrawn"
    assert ((fleet.other.home / "overtaken").exists(), "overtaken" in fleet.pinned_ids()) == (False, False)
    assert "node_enroll refused this host" in outcome(first, "reach", "overtaken")


def test_registry_false_keeps_a_host_on_the_file_of_pins(first, fleet):
    assert (outcome(first, "reach", "unregistered"), fleet.record("unregistered")) == ("reached", None)


@pytest.fixture(scope="module")
def second(first, fleet, vault):
    hosts = {
        **fleet.hosts,
        "alias": fleet.at_first_use(fleet.tofu, node_enroll_id="tofu", node_enroll_secrets=[]),
        "changed_key": fleet.at_first_use(fleet.other, node_enroll_id="tofu"),
        "takeover": fleet.by_key(fleet.other, node_enroll_id=fleet.ec2.instance.id),
    }
    gathering = {"hosts": "tofu:nameless", "gather_subset": ["!all", "!min"]}
    audit = vault.watch()
    return fleet.run([gathering, play("all", TRY)], hosts), fleet.requests(audit, "create", "update")


def test_a_second_run_writes_nothing_and_may_gather_facts_over_the_recorded_keys(second):
    run, written = second
    assert (written, [host for host in MEMBERS if run.ok(ENROLL, host)["changed"]]) == ([], [])
    assert "trusted on first use" not in run.output


@pytest.mark.parametrize(("host", "cause"), [("changed_key", "had at first use"), ("takeover", "the attestor aws")])
def test_another_key_or_attestor_does_not_take_over_a_record(second, fleet, host, cause):
    result = second[0].failed(ENROLL, host)
    assert (result["reason"], cause in result["msg"]) == ("host_mismatch", True)
    assert not (fleet.other.home / host).exists()


@pytest.fixture(scope="module")
def elsewhere(first, fleet, vault):
    """A run on a controller with an empty home."""
    closed = f"http://127.0.0.1:{fleet.aws.closed_port()}"
    hosts = {
        **fleet.hosts,
        "tofu": fleet.tofu.variables,  # As if the play had given its attestor to the role alone.
        "certified": {**fleet.hosts["keyed"], **fleet.by_ca, "node_enroll_id": "keyed"},
        "stranger": fleet.at_first_use(fleet.other),
        "moved": fleet.at_first_use(fleet.other, node_enroll_id="tofu"),
        "no_vault": {**fleet.hosts["ec2"], "ansible_hashi_vault_url": closed, "ansible_hashi_vault_retries": 0},
        "bastion": {**fleet.hosts["ec2"], "ansible_hashi_vault_via": "bastion"},
    }
    audit = vault.watch()
    run = fleet.run([play("all", reach("reach"), reach("again"))], hosts, on=fleet.new_controller())
    return run, fleet.requests(audit, "read")


@pytest.mark.parametrize("host", [*MEMBERS, "certified"])
def test_a_controller_with_an_empty_home_reaches_the_enrolled(elsewhere, host):
    assert outcome(elsewhere[0], "again", host) == "reached"


@pytest.mark.parametrize(
    ("host", "cause"),
    [
        ("stranger", "has-not-enrolled"),
        ("moved", "Host key verification failed"),
        ("no_vault", "could-not-be-read-from-vault"),
        ("bastion", "could-not-be-read-from-vault"),
    ],
)
def test_it_reaches_no_other(elsewhere, host, cause):
    assert cause in outcome(elsewhere[0], "reach", host)


def test_the_lookup_reads_a_record_once_in_a_run(elsewhere):
    # The record of the host without an instance ID is found by reading all, which may read this one a second time.
    assert 1 <= elsewhere[1].count("keyed") <= 2
    assert elsewhere[1].count("stranger") == 1


def test_a_host_on_the_way_to_vault_is_told_to_use_the_file_of_pins_and_then_works(elsewhere, fleet):
    assert "registry=false" in elsewhere[0].output
    by_file = "{{ lookup('gatehouse.core.pinned_ssh_args', registry=false) }}"
    via = {"ansible_hashi_vault_via": "ec2"}
    hosts = {"ec2": {**fleet.hosts["ec2"], **via, "ansible_ssh_args": by_file}, "tofu": {**fleet.hosts["tofu"], **via}}
    run = fleet.run([play("all", reach("reach"))], hosts)
    assert [outcome(run, "reach", host) for host in hosts] == ["reached", "reached"]


@pytest.fixture(scope="module")
def withdrawing(second, elsewhere, fleet):
    """A run without the role, in which every host has an open connection when two nodes are withdrawn."""
    unpinned = {"ansible_ssh_args": "-o ControlMaster=auto -o ControlPersist=60"}
    plain = {**fleet.hosts["keyed"], **unpinned}
    hosts = {
        **fleet.only("keyed", "tofu"),
        "templated": {**fleet.hosts["keyed"], "node_enroll_id": "{{ 'keyed' }}"},
        "ec2": {**fleet.hosts["ec2"], **unpinned},
        "relabelled": {**fleet.hosts["ec2"], **unpinned},
        # No record has these names, and no lookup guards their connections. Only their templates tell who they are.
        "keyed.example": {**plain, "node_enroll_id": "{{ inventory_hostname_short }}"},
        "through_hostvars": {**plain, "node_enroll_id": "{{ hostvars[inventory_hostname].asset }}", "asset": "keyed"},
        "by_play": plain,
        "innocent.example": {**plain, "node_enroll_id": "{{ inventory_hostname_short }}"},
        "undefined": {**plain, "node_enroll_id": "{{ unset }}"},
        "broken": {**plain, "node_enroll_id": "{{ 1 / 0 }}"},
    }
    playbook = [
        play("all", reach("before")),
        play("tofu", withdraw(["keyed", fleet.ec2.instance.id]), reach("delegated", delegate_to="keyed")),
        play("all:!by_play", reach("after")),
        {**play("by_play", reach("after")), "vars": {"node_enroll_id": "{{ asset }}", "asset": "keyed"}},
    ]
    return fleet.run(playbook, hosts, on=fleet.new_controller())


@pytest.mark.parametrize(
    "host", ["keyed", "templated", "ec2", "relabelled", "keyed.example", "through_hostvars", "by_play"]
)
def test_the_run_that_withdraws_a_node_cannot_reach_it_over_its_open_connection(withdrawing, host):
    assert outcome(withdrawing, "before", host) == "reached"
    assert "withdrawn" in outcome(withdrawing, "after", host)


def test_nor_by_delegation_while_other_nodes_stay_reachable(withdrawing):
    assert "withdrawn" in outcome(withdrawing, "delegated", "tofu")
    for host in ("tofu", "innocent.example", "undefined", "broken"):
        assert outcome(withdrawing, "after", host) == "reached"


@pytest.fixture(scope="module")
def afterwards(withdrawing, fleet):
    """The first controller still has the pins. It readmits `keyed`, and withdraws `tofu` just after enrolling it."""
    certified = {**fleet.hosts["keyed"], **fleet.by_ca, "node_enroll_id": "keyed"}
    hosts = {
        **fleet.only("ec2", "keyed", "tofu"),
        "certified": certified,
        "old_key": fleet.by_key(fleet.keyed, node_enroll_id="keyed"),
        "old_host": {**fleet.by_key(fleet.other, node_enroll_id="keyed"), **fleet.keyed.variables},
        "unregistered": fleet.by_key(fleet.tofu, node_enroll_id="tofu", node_enroll_registry=False),
        "rebuilt": fleet.by_key(fleet.other, node_enroll_id="keyed"),
        "rebuilt_tofu": fleet.at_first_use(fleet.other, node_enroll_id="tofu"),
    }
    groups = {"name": "groups", "debug": {"msg": "{{ groups.node_enrolled }}"}}
    playbook = [
        play("ec2:keyed:certified", reach("withdrawn")),
        play("ec2:keyed:tofu", TRY),
        play("localhost", withdraw(["tofu"]), withdraw(["keyed", "tofu"], readmit=True), groups),
        play("old_key:old_host:unregistered", TRY),
        play("rebuilt:rebuilt_tofu", TRY),
        play("rebuilt:rebuilt_tofu:certified:tofu", reach("readmitted")),
    ]
    return fleet.run(playbook, hosts)


@pytest.mark.parametrize("host", ["ec2", "keyed", "certified"])
def test_ssh_refuses_a_withdrawn_node_in_later_runs_despite_its_pin_or_certificate(afterwards, host):
    assert "a-node-that-was-withdrawn" in outcome(afterwards, "withdrawn", host)


@pytest.mark.parametrize("host", ["ec2", "keyed", "old_key", "old_host", "unregistered"])
def test_the_role_refuses_a_withdrawn_node_and_after_a_readmission_its_old_keys(afterwards, host):
    assert afterwards.ok("refused", host)["node_enroll_refusal"]["reason"] == "withdrawn"


def test_a_node_that_the_same_run_had_enrolled_leaves_its_group_and_stays_blocked_after_a_readmission(afterwards):
    assert afterwards.ok(ENROLL, "tofu")
    assert afterwards.ok("groups")["msg"] == []
    assert "node_withdraw has withdrawn this node" in outcome(afterwards, "readmitted", "tofu")


def test_a_rebuilt_host_enrolls_under_a_readmitted_id_and_the_old_certificate_stays_refused(afterwards, fleet):
    assert [outcome(afterwards, "readmitted", host) for host in ("rebuilt", "rebuilt_tofu")] == ["reached", "reached"]
    assert fleet.record("keyed")["host_keys"] == [public_key_of(fleet.other.host_key)]
    assert "revoked" in outcome(afterwards, "readmitted", "certified").lower()


def test_under_mitogen_a_withdrawal_ends_the_use_of_its_lasting_connection(fleet):
    hosts = {"lasting": fleet.by_key(fleet.other, ansible_ssh_args="-C", node_enroll_secrets=[])}
    tasks = [TRY, reach("before"), withdraw(["lasting"]), reach("after")]
    controller = fleet.new_controller()
    controller.env |= mitogen.ENVIRONMENT
    run = fleet.run([{**play("all", *tasks), "strategy": "mitogen_free"}], hosts, on=controller)
    assert outcome(run, "before", "lasting") == "reached"
    assert "withdrawn" in outcome(run, "after", "lasting")
