"""Hosts behind one hop share its login, on a bastion that has sshd's default limit of pending logins."""

import os
import shutil
import subprocess

import pytest

from tests.rig import downloads
from tests.rig.connection import JUMP_ARGS, certify
from tests.rig.process import wait_until
from tests.rig.sshd import generate_key, sshd

# Each task logs in to its host by itself, and no host's master keeps the bastion's in use after the run.
COMMON = {"ansible_ssh_common_args": JUMP_ARGS, "ansible_ssh_args": "", "ansible_timeout": 120}
# Holds back each host's ssh until all of them are there, so that none finds a master.
STARTING_GATE = """\
#!/bin/sh
case "$*" in *whoami*)
    touch "$0.$$"
    [ "$(ls "$0".* | wc -l)" -lt {hosts} ] || touch "$0-open"
    until [ -e "$0-open" ]; do sleep 1; done
esac
exec ssh "$@"
"""


@pytest.fixture(scope="module")
def web(tmp_path_factory):
    with sshd(tmp_path_factory.mktemp("web"), "127.0.0.3", user="web") as node:
        yield node


@pytest.fixture
def bastion(tmp_path, ansible, web):
    generate_key(tmp_path / "ca")
    config = f"MaxStartups 10:30:100\nTrustedUserCAKeys {tmp_path}/ca.pub"
    if b"persourcepenalties" in downloads.program("sshd").read_bytes().lower():
        config += "\nPerSourcePenalties no"  # One hop's failed login would shut out the next hop too.
    with sshd(tmp_path / "bastion", "127.0.0.2", user="jump", config=config) as node:
        ansible.trust(node, web)
        yield node


def crowd(ansible, web, hop, size):
    gate = ansible.write("gate/ssh", STARTING_GATE.format(hosts=size))
    gate.chmod(0o755)
    behind = web.variables | {"mitogen_via": "bastion", "ansible_ssh_executable": str(gate)}
    hosts = {"bastion": hop, **{f"web{number}": behind for number in range(size)}}
    inventory = {"all": {"hosts": hosts, "vars": COMMON}}
    tasks = [{"name": "who", "raw": "whoami"}]
    return ansible.tasks(tasks, f"--forks={size}", inventory=inventory, play={"hosts": "web*"}, check=False)


def test_fifty_forks_log_in_to_the_bastion_once_and_leave_nothing_behind(ansible, bastion, web):
    run = crowd(ansible, web, bastion.variables, 50)
    assert [event["result"].get("stdout", "").strip() for event in run.events] == ["web"] * 50
    assert bastion.logins() == 1
    wait_until(lambda: not ansible.processes() and not list((ansible.tmp / "cp").iterdir()), "the login to end")


def test_hosts_that_wait_for_a_login_that_fails_all_learn_why(ansible, bastion, web):
    slow = ansible.write("slow_ssh", '#!/bin/sh\ncase "$*" in *" -N "*) sleep 2;; esac\nexec ssh "$@"\n')
    slow.chmod(0o755)
    hop = {"ansible_ssh_private_key_file": str(web.client_key), "ansible_ssh_executable": str(slow)}
    run = crowd(ansible, web, bastion.variables | hop, 6)
    assert ["jump@127.0.0.2: Permission denied" in event["result"]["msg"] for event in run.events] == [True] * 6
    assert bastion.log.read_text().count("authenticating user jump") < 6
    assert not list((ansible.tmp / "cp").iterdir())


def test_a_login_is_shared_with_no_other_user_key_certificate_route_or_host_key_setting(ansible, bastion, web):
    key = shutil.copy(web.client_key, ansible.folder / "certified")
    valid, foreign = (certify(ansible.folder / "ca", web.client_key, ansible.folder / it, it) for it in ("jump", "x"))
    strict = "-o UserKnownHostsFile=/dev/null -o StrictHostKeyChecking=yes"
    hops = {
        "good": {},
        "namesake": {},
        "user": {"ansible_user": "other"},
        "key": {"ansible_ssh_private_key_file": str(key)},
        "valid": {"ansible_ssh_private_key_file": str(key), "ansible_ssh_extra_args": f"-o CertificateFile={valid}"},
        "foreign": {
            "ansible_ssh_private_key_file": str(key),
            "ansible_ssh_extra_args": f"-o CertificateFile={foreign}",
        },
        "host_key": {"ansible_ssh_extra_args": strict},
        "route": {"mitogen_via": "user"},
    }
    hosts = {name: bastion.variables | variables for name, variables in hops.items()}
    hosts |= {
        f"behind_{name}": web.variables | {"mitogen_via": name, "ansible_ssh_args": "-o ControlPath=none"}
        for name in hops
    }
    # This host's own master keeps the good login in use for the whole play.
    hosts["behind_good"]["ansible_ssh_args"] = "-o ControlMaster=auto -o ControlPersist=120s"
    tasks = [
        {"name": name, "raw": "true", "delegate_to": f"behind_{name}", "ignore_unreachable": True} for name in hops
    ]
    try:
        run = ansible.tasks(tasks, inventory={"all": {"hosts": hosts, "vars": COMMON}}, play={"hosts": "behind_good"})
        reached = [name for name in hops if not run.event(name)["result"].get("unreachable")]
        assert reached == ["good", "namesake", "valid"]
        assert "other@127.0.0.2: Permission denied" in run.failed("route")["msg"]
        assert bastion.logins() == 2

        # Another run may have another agent, or other keys in the same files.
        ansible.tasks(tasks[1:2], inventory=ansible.folder / "inventory.yml", play={"hosts": "behind_good"})
        assert bastion.logins() == 3
    finally:
        end_masters(ansible)


def test_a_master_of_the_users_own_serves_the_hop_and_a_hop_can_opt_out(ansible, bastion, web):
    with ansible.ssh_config.open("a") as config:
        config.write(f"Host by-hand\n HostName {bastion.address}\n ControlPath {ansible.tmp}/cp/by-hand\n")
    (ansible.tmp / "cp").mkdir()
    by_hand = f"ssh -M -o ControlPersist=120s -i {bastion.client_key} -p {bastion.port} jump@by-hand true"
    hosts = {
        "by_hand": bastion.variables | {"ansible_host": "by-hand", "ansible_ssh_private_key_file": "/absent"},
        "alone": bastion.variables | {"ansible_ssh_extra_args": "-o ControlMaster=no"},
    }
    hosts |= {f"behind_{name}": web.variables | {"mitogen_via": name} for name in hosts}
    tasks = [
        {"raw": f"{by_hand} </dev/null >/dev/null 2>&1", "delegate_to": "localhost"},
        {"raw": "true", "delegate_to": "{{ item }}", "loop": ["behind_by_hand", "behind_alone"] * 2},
    ]
    try:
        ansible.tasks(tasks, inventory={"all": {"hosts": hosts, "vars": COMMON}}, play={"hosts": "behind_alone"})
        assert bastion.logins() == 1 + 2
    finally:
        end_masters(ansible)


def end_masters(ansible):
    for socket in (ansible.tmp / "cp").iterdir():
        subprocess.run(
            [downloads.program("ssh"), "-F", os.devnull, "-S", socket, "-O", "exit", "any"], capture_output=True
        )
