"""A batch as it arrives: `node_enroll_wait` waits for the nodes that boot, and for no other."""

import concurrent.futures
import contextlib
import re
import uuid

import pytest

from tests.rig.aws import Ec2Node
from tests.rig.playbook import Ansible
from tests.rig.process import wait_until
from tests.rig.sshd import sshd

ENROLL = "Enroll the node"
LATE = {"late_sshd": "Connection refused", "late_key": "Permission denied", "late_metadata": "has no credentials yet"}
ENROLLED = ["ready", *LATE]
REFUSED = {"terminated": "instance_not_running", "dying": "instance_not_running", "wrong_role": "role_not_allowed"}
SECRET, DOMAIN = "for-the-verified", "nodes.example"

PLAYBOOK = """
- hosts: web
  gather_facts: false
  tasks:
    - block:
        - import_role: {name: gatehouse.core.node_enroll}
        - name: early
          raw: echo reached
          delegate_to: late_metadata
          ignore_unreachable: true
          when: inventory_hostname == 'ready'
      rescue:
        - {name: leak, copy: {content: secret, dest: ~/leak}, ignore_unreachable: true}

- hosts: node_enrolled
  gather_facts: false
  tasks:
    - {name: deploy, raw: echo reached}

- hosts: node_refused
  gather_facts: false
  tasks:
    - {name: report, debug: {var: node_enroll_refusal}}
"""


class Batch:
    """Each late node wakes up once the run has said that it waits for it."""

    def __init__(self, stack, aws, ansible):
        self._stack, self.ansible, self.log = stack, ansible, ansible.write("log", "")
        self.nodes = {
            name: stack.enter_context(aws.node(ansible.folder / name))
            for name in ("ready", "late_key", "late_metadata")
        }
        self.nodes["wrong_role"] = stack.enter_context(aws.node(ansible.folder / "wrong_role", role="db-node"))
        for name in ("late_sshd", "terminated", "dying"):
            instance = aws.launch()
            with sshd(ansible.folder / name, instance.address) as stopped:
                self.nodes[name] = Ec2Node(instance, stopped)
        self.nodes["terminated"].instance.set_state("terminated")
        self.nodes["late_sshd"].instance.set_state("pending")
        self.nodes["late_metadata"].instance.metadata.ready = False
        self._key = self.nodes["late_key"].sshd.client_key.with_suffix(".pub")
        self._key.rename(self._key.with_suffix(".later"))

    def waits(self, host):
        return re.findall(rf"waiting: \[{host}\] up to \d+ more seconds: (.*)", self.log.read_text())

    def wake_up(self):
        late = self.nodes["late_sshd"]
        late.instance.set_state("running")
        self._stack.enter_context(sshd(late.sshd.folder, late.sshd.address, port=late.sshd.port, env=late.instance.env))
        self._key.with_suffix(".later").rename(self._key)
        self.nodes["late_metadata"].instance.metadata.ready = True
        self.nodes["dying"].instance.set_state("shutting-down")

    def inventory(self, names, **variables):
        return {"web": {"hosts": {name: self.nodes[name].variables for name in names}, "vars": variables}}


@pytest.fixture(scope="module", params=["linear", "free"])
def strategy(request):
    return request.param


@pytest.fixture(scope="module")
def batch(strategy, aws, tmp_path_factory):
    with contextlib.ExitStack() as stack:
        # So nothing but the role keeps a task from a host.
        env = {"ANSIBLE_STRATEGY": strategy, "ANSIBLE_HOST_KEY_CHECKING": "False"}
        yield Batch(stack, aws, stack.enter_context(Ansible(tmp_path_factory.mktemp(strategy), env=env)))


@pytest.fixture(scope="module")
def authority(vault):
    """Return the mount of an ssh engine with the role `node`, and its public key."""
    mount = f"ssh-{uuid.uuid4().hex}"
    vault.write(f"sys/mounts/{mount}", type="ssh")
    allowed = {"allow_host_certificates": True, "allowed_domains": DOMAIN, "allow_subdomains": True}
    vault.write(f"{mount}/roles/node", key_type="ca", ttl="1h", **allowed)
    return mount, vault.write(f"{mount}/config/ca", key_type="ed25519")["data"]["public_key"]


@pytest.fixture(scope="module")
def run(strategy, batch, authority, aws, vault):
    vault.put("batch", {"password": SECRET})
    # `ready` is queued last, so every other host has entered the role when it leaves it.
    inventory = batch.inventory(
        [*LATE, *REFUSED, "ready"],
        node_enroll_roles=["web-node"],
        node_enroll_wait=3600,
        node_enroll_secrets=[{"path": "secret/batch", "field": "password", "dest": "~/password"}],
        node_enroll_host_certificate={"mount": authority[0], "role": "node", "domain": DOMAIN},
        **vault.variables(),
    )

    def all_wait():
        went_ahead = strategy == "linear" or "ready -> late_metadata" in batch.log.read_text()
        return went_ahead and all(map(batch.waits, [*LATE, "dying"]))

    env = {**aws.env, "ANSIBLE_LOG_PATH": batch.log}
    with concurrent.futures.ThreadPoolExecutor() as pool:
        running = pool.submit(batch.ansible.play, PLAYBOOK, "-f", 7, inventory=inventory, env=env)
        wait_until(lambda: running.done() or all_wait(), "the run to wait", timeout=240)
        batch.wake_up()
        return running.result()


def hosts_of(run, task):
    return sorted(event["host"] for event in run.events if (event["task"], event["status"]) == (task, "ok"))


def test_the_ready_and_the_late_are_enrolled_and_a_later_play_deploys_to_them(run, batch):
    assert hosts_of(run, "deploy") == sorted(ENROLLED)
    assert {(batch.nodes[host].sshd.home / "password").read_text() for host in ENROLLED} == {SECRET}


def test_a_later_play_reports_why_the_others_were_refused(run):
    refusals = {host: run.ok("report", host)["node_enroll_refusal"] for host in hosts_of(run, "report")}
    assert {host: refusal["reason"] for host, refusal in refusals.items()} == REFUSED
    assert "it is shutting-down" in refusals["dying"]["msg"]


def test_no_refused_host_receives_anything(run, batch):
    assert [path for host in REFUSED for path in batch.nodes[host].sshd.home.iterdir()] == []
    assert "node_enroll refused this host" in run.failed("leak", "wrong_role")["msg"]


def test_waiting_is_shown_with_its_cause(run, batch):
    assert [host for host, cause in LATE.items() if cause not in batch.waits(host)[0]] == []


def test_neither_the_dead_nor_a_refusal_on_the_merits_is_waited_for(run, batch):
    assert [host for host in ("terminated", "wrong_role", "ready") if batch.waits(host)] == []
    assert batch.nodes["wrong_role"].sshd.logins() == 1


def test_a_host_is_blocked_while_it_is_waited_for(run, strategy):
    """Only `free` lets one host go ahead of another."""
    result = run.event("early", "ready")["result"]
    assert ("has not yet verified it" in result.get("msg", "")) == (strategy == "free")


def test_a_second_controller_with_an_empty_home_reaches_the_enrolled_by_the_ca_alone(
    run, batch, authority, strategy, ansible
):
    inventory = batch.inventory(
        [*ENROLLED, "wrong_role"],
        ansible_ssh_args="{{ lookup('gatehouse.core.pinned_ssh_args') }}",
        node_enroll_host_ca=authority[1],
        node_enroll_domain=DOMAIN,
    )
    tasks = [{"name": "reach", "raw": "echo reached"}]
    later = ansible.tasks(tasks, play={"strategy": strategy}, inventory=inventory, check=False)
    assert hosts_of(later, "reach") == sorted(ENROLLED)
    assert "Host key verification failed" in later.failed("reach", "wrong_role")["msg"]


def test_the_playbook_gives_up_in_time_and_ends_with_a_table(aws, ansible):
    with aws.node(ansible.folder / "node") as node:
        silent = {**node.variables, "ansible_port": aws.closed_port(node.sshd.address), "node_enroll_wait": 1}
        hosts = {"web": node.variables, "silent": silent, "unchosen": {}}
        inventory = ansible.write("inventory.yml", {"all": {"hosts": hosts, "vars": {"node_enroll_roles": "web-node"}}})

        def enroll(limit):
            arguments = ("-i", inventory, "gatehouse.core.enroll", "-l", limit)
            return ansible.run("playbook", *arguments, env=aws.env, check=False)

        both, none = enroll("web,silent"), enroll("silent")
    assert "Gave up after 1 seconds" in both.failed(ENROLL, "silent")["msg"]
    table = [
        "HOST    OUTCOME   INSTANCE OR REASON",
        f"web     enrolled  {node.instance.id}",
        "silent  refused   unreachable",
    ]
    assert (both.returncode, both.events[-1]["result"]["msg"]) == (2, table)
    assert (none.returncode, none.events[-1]["result"]["msg"]) == (2, [table[0], table[2]])
