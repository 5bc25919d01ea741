"""A real chain of three sshd hops and a target, each with its own address, port, user and key."""

import contextlib
import shutil
import subprocess

import pytest

from tests.rig import cores, downloads
from tests.rig.connection import JUMP_ARGS, show
from tests.rig.sshd import sshd

HOPS = ["edge", "the 100% 'middle'", "inner"]
TEMPLATED_RESET = cores.Feature("templates in the variables of reset_connection", since="2.18")


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    """Each hop forwards to the next one only."""
    found, onward = {}, "none"
    with contextlib.ExitStack() as servers:
        for number, name in reversed(list(enumerate([*HOPS, "web"], 2))):
            folder = tmp_path_factory.mktemp("node")
            node = sshd(folder, f"127.0.0.{number}", user=f"user{number}", config=f"PermitOpen {onward}")
            found[name] = node = servers.enter_context(node)
            onward = f"{node.address}:{node.port}"
        yield found


@pytest.fixture
def inventory(ansible, nodes):
    ansible.trust(*nodes.values())
    hosts = {name: node.variables for name, node in nodes.items()}
    for name, via in zip([*HOPS[1:], "web"], HOPS):
        hosts[name]["mitogen_via"] = via
    for name in HOPS[:2]:
        key = shutil.copy(nodes[name].client_key, ansible.folder / f'{name}\'s "key" %h $(false)')
        hosts[name]["ansible_ssh_private_key_file"] = str(key)
    # Without a master connection each task makes its own, which the hops' logs count.
    common = {"ansible_ssh_common_args": f"-o IdentitiesOnly=yes {JUMP_ARGS}", "ansible_ssh_args": ""}
    return {"all": {"hosts": hosts, "vars": common}}


@contextlib.contextmanager
def logins(nodes):
    def count():
        return {name: node.logins() for name, node in nodes.items()}

    before, added = count(), {}
    yield added
    added.update({name: number - before[name] for name, number in count().items()})


def test_plain_ansible_crosses_every_hop(ansible, nodes, inventory):
    with logins(nodes) as added:
        run = ansible.tasks([{"name": "who", "raw": "whoami"}], inventory=inventory, play={"hosts": "web"})
    assert run.ok("who")["stdout"].strip() == nodes["web"].user
    assert added == dict.fromkeys(nodes, 1)


def test_a_play_gathers_facts_through_the_chain_and_goes_on(ansible, nodes, inventory):
    play = {"hosts": "web", "gather_facts": True, "gather_subset": ["!all", "!min", "user"]}
    run = ansible.tasks([{"name": "who", "raw": "whoami"}], inventory=inventory, play=play)
    assert run.ok("Gathering Facts")["ansible_facts"]["ansible_user_id"] == nodes["web"].user
    assert run.ok("who")["stdout"].strip() == nodes["web"].user


def test_a_delegate_is_reached_by_its_own_chain(ansible, nodes, inventory):
    inventory["all"]["hosts"]["edge"] = nodes["edge"].variables  # Ansible itself lets ssh expand a key's `%h`.
    task = {"name": "who", "raw": "whoami", "delegate_to": "{{ 'inner' if inventory_hostname == 'edge' else 'edge' }}"}
    with logins(nodes) as added:
        run = ansible.tasks([task], inventory=inventory, play={"hosts": "edge,web"})
    assert run.ok("who", "edge")["stdout"].strip() == nodes["inner"].user
    assert run.ok("who", "web")["stdout"].strip() == nodes["edge"].user
    assert added == {"edge": 2, HOPS[1]: 1, "inner": 1, "web": 0}


def test_modules_files_and_a_reset_work_through_the_chain_with_a_master_connection(ansible, nodes, inventory):
    del inventory["all"]["vars"]["ansible_ssh_args"]
    tasks = [{"copy": {"content": "arrived", "dest": f"{nodes['web'].home}/note"}}, {"meta": "reset_connection"}]
    with logins(nodes) as added:
        ansible.tasks(tasks, inventory=inventory, play={"hosts": "web"})
    assert (nodes["web"].home / "note").read_text() == "arrived"
    if TEMPLATED_RESET:  # The hops' logins, which other hosts may be using, end by themselves.
        assert all(socket.name.endswith("-hop") for socket in (ansible.tmp / "cp").iterdir())
    assert added == dict.fromkeys(nodes, 1)


def test_ssh_crosses_every_hop_with_the_generated_configuration_alone(ansible, nodes, inventory):
    # Only the user's own configuration knows where this hop is, and which host keys to trust.
    inventory["all"]["hosts"]["inner"]["ansible_host"] = "nickname.invalid"
    with ansible.ssh_config.open("a") as config:
        config.write(f"Host nickname.invalid\n HostName {nodes['inner'].address}\n")
    inventory["all"]["vars"]["ansible_password"] = "canary"
    task = show("config", "lookup('gatehouse.core.ssh_config')")
    text = ansible.tasks([task], inventory=inventory, play={"hosts": "web"}).ok("config")["msg"]

    command = [downloads.program("ssh"), "-F", ansible.write("config", text), "web", "whoami"]
    with logins(nodes) as added:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60)
    assert done.stdout.strip() == nodes["web"].user, done.stderr
    assert added == dict.fromkeys(nodes, 1)
    assert "canary" not in text


@pytest.mark.parametrize("twin", ["web", "inner"])
def test_the_same_address_behind_another_bastion_shares_no_master_connection(ansible, nodes, inventory, twin):
    # The edge forwards to neither twin, so only the other route's master could let `elsewhere` in.
    hosts = inventory["all"]["hosts"]
    hosts["twin"] = hosts[twin] | {"mitogen_via": "edge"}
    hosts["elsewhere"] = hosts["twin"] if twin == "web" else hosts["web"] | {"mitogen_via": "twin"}
    inventory["all"]["vars"]["ansible_ssh_args"] = "-o ControlMaster=auto -o ControlPersist=5s"
    with ansible.ssh_config.open("a") as config:
        config.write(f"Host {nodes['inner'].address}\n ControlPath {ansible.tmp}/%h-%p-%r\n")
    tasks = [{"name": host, "raw": "true", "delegate_to": host} for host in ("web", "elsewhere")]
    run = ansible.tasks(tasks, inventory=inventory, play={"hosts": "web"}, check=False)
    assert run.ok("web")["rc"] == 0
    assert run.failed("elsewhere")["unreachable"]
