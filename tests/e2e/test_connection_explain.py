"""The playbook gatehouse.core.explain, as an operator sees it under the default callback."""

import re
import shlex
import textwrap

import pytest
from ansible.constants import MAGIC_VARIABLE_MAPPING

from tests.rig import cores
from tests.rig.connection import certify, show, spec_task
from tests.rig.sshd import generate_key

INVENTORY = """\
all:
  vars:
    ansible_user: deploy
  hosts:
    bastion:
      ansible_host: 127.0.0.2
      ansible_port: 2222
    web1:
      ansible_host: 127.0.0.3
      ansible_ssh_user: admin
      ansible_ssh_private_key_file: /keys/web
      ansible_become: true
      ansible_become_password: canary-become
      mitogen_via: bastion
      ansible_ssh_common_args: "{{ lookup('gatehouse.core.ssh_jump_args') }}"
    unrouted: {mitogen_via: bastion}
    lost: {mitogen_via: nowhere, ansible_ssh_common_args: "{{ lookup('gatehouse.core.ssh_jump_args') }}"}
    undefined:
      ansible_host: "{{ private_ip }}"
      ansible_password: "{{ vault_password }}"
      ansible_ssh_user: winner
      ansible_user: "{{ loser }}"
    escape: {ansible_connection: local, ansible_host: "a\\e[2J\\nb"}
    both: {mitogen_via: bastion, ansible_ssh_common_args: -J 127.0.0.9}
    overruled:
      mitogen_via: bastion
      ansible_ssh_args: -o ProxyJump=127.0.0.9
      ansible_ssh_common_args: "{{ lookup('gatehouse.core.ssh_jump_args') }}"
    own: {ansible_ssh_common_args: "-o ProxyCommand=\\"ssh -W '[%h]:%p' 127.0.0.9\\""}
    sshpass:
      ansible_password: canary-login
      ansible_ssh_common_args: -o ProxyCommand='sshpass -p {{ ansible_password }} ssh -W %h:%p 127.0.0.2'
    behind_password: {mitogen_via: sshpass}
    braces: {ansible_password: "ab{{canary}}cd", ansible_ssh_extra_args: "-o SetEnv=A={{ ansible_password }}"}
    inner_braces: {ansible_password: "{{ kept }}", kept: "ab{{canary}}cd"}
"""
WEB1 = """
    How Ansible reaches web1

      controller
        -> bastion  ssh deploy@127.0.0.2:2222
        -> web1     ssh admin@127.0.0.3, then sudo to root

      web1              value                              source
      ----------------  ---------------------------------  ------
      transport         ssh                                default
      remote_addr       127.0.0.3                          variable ansible_host at hosts.yml:9
      remote_user       admin                              variable ansible_ssh_user at hosts.yml:10
                                                           beats ansible_user at hosts.yml:3
      private_key_file  /keys/web                          variable ansible_ssh_private_key_file at hosts.yml:11
      timeout           10                                 default
      ssh_executable    ssh                                default
      ssh_args          -C -o ControlMaster=auto           default ssh_args
                        -o ControlPersist=60s
                        -o ProxyCommand=(the route above)  variable ansible_ssh_common_args at hosts.yml:15
                        -o ControlPath=SOCKET-%p-%r
      become            yes                                variable ansible_become (file unknown)
      become_method     sudo                               default
      become_user       root                               default
      become_pass       ********                           variable ansible_become_password at hosts.yml:13
      become_exe        sudo                               default
      sudo_args         -H -S -n                           default
      mitogen_via       bastion                            variable mitogen_via at hosts.yml:14

      ssh -G            value
      ----------------  ---------------------------------
      hostname          127.0.0.3
      user              admin
      port              22
      identity_files    /keys/web

      hop 1: bastion    value                              source
      ----------------  ---------------------------------  ------
      transport         ssh                                default
      remote_addr       127.0.0.2                          variable ansible_host at hosts.yml:6
      remote_user       deploy                             variable ansible_user at hosts.yml:3
      port              2222                               variable ansible_port at hosts.yml:7
"""


def explain(ansible, inventory, *arguments):
    path = ansible.write("hosts.yml", inventory)
    return ansible.run("playbook", "gatehouse.core.explain", "-i", path, *arguments, check=False)


@pytest.fixture(scope="module")
def run(module_ansible):
    return explain(module_ansible, INVENTORY, "-vvvvv")


def page(run, host):
    """Return what is printed for a host, which is indented, without what Ansible adds."""
    return re.split(r"\n(?=\S)", run.output.split(f"How Ansible reaches {host}\n")[1])[0]


def test_it_prints_the_route_and_an_aligned_table_for_the_limited_host(ansible):
    run = explain(ansible, INVENTORY, "-l", "web1")
    assert textwrap.dedent(WEB1) in re.sub(r"(?<=ControlPath=)\S+/\w+", "SOCKET", run.output)
    assert (run.returncode, run.output.count("How Ansible reaches")) == (0, 1)


def test_it_says_when_plain_ansible_would_not_take_the_route(run):
    assert "plain Ansible connects directly" in page(run, "unrouted")
    assert "plain Ansible connects directly" not in page(run, "web1")


def test_it_names_every_undefined_variable_and_still_shows_the_rest(run):
    rows = [line.split()[:4] for line in page(run, "undefined").splitlines()]
    assert ["remote_addr", "???", "variable", "ansible_host"] in rows
    assert ["remote_user", "winner", "variable", "ansible_ssh_user"] in rows
    for name in ("private_ip", "vault_password", "loser"):
        assert f"'{name}' is undefined" in page(run, "undefined")
    assert run.returncode == 2


def test_a_broken_chain_is_shown_as_broken(run):
    assert "-> ???" in page(run, "lost")
    assert page(run, "lost").count("lost -> nowhere leads to 'nowhere'") == 1


@pytest.mark.parametrize("variable", ["ansible_user", "ansible_port", "ansible_become_password"])
def test_it_names_an_undefined_variable_that_localhost_shares(ansible, variable):
    common = {variable: "{{ forgotten }}", "ansible_become": True}
    run = explain(ansible, {"all": {"hosts": {"web1": None}, "vars": common}})
    assert variable in run.output
    assert "'forgotten' is undefined" in run.output


def test_a_value_cannot_steer_the_terminal(run):
    assert "a\\x1b[2J\\nb" in page(run, "escape")
    assert "\x1b" not in run.output


def test_no_password_reaches_the_most_verbose_output(run):
    assert "canary" not in run.output


def test_the_table_never_reveals_a_password_and_heeds_no_log(ansible):
    tasks = [spec_task(str(hide), {"no_log": hide}, explain=True, reveal_secrets=True) for hide in (False, True)]
    output = ansible.tasks(tasks, hosts={"web1": {"ansible_password": "canary"}}).output
    assert output.count("How Ansible reaches") == 1
    assert "canary" not in output


@pytest.mark.parametrize("host", ["both", "overruled", "own"])
def test_it_warns_when_ssh_takes_another_route(run, host):
    assert "ssh does not take this route" in page(run, host)
    assert "127.0.0.9" in page(run, host).split("  ssh -G  ")[1]
    assert "ssh does not take this route" not in page(run, "web1")


def test_a_hand_written_proxy_command_is_not_called_the_route(run):
    assert "(the route above)" not in page(run, "own")


def test_a_hops_password_is_marked_as_unused(run):
    assert "never offered a password" in page(run, "behind_password")
    assert "never offered a password" not in page(run, "sshpass")


@pytest.mark.parametrize("extra", [(), ("-e", "ansible_become=true")])
def test_variables_that_only_the_host_can_evaluate_stop_nothing(ansible, extra):
    names = [name for aliases in MAGIC_VARIABLE_MAPPING.values() for name in aliases]
    values = dict.fromkeys([*names, "ansible_remote_tmp", "ansible_async_dir"], "1")
    values |= {"ansible_connection": "winrm", "ansible_become_method": "su", "ansible_become_user": "app"}
    template = "{{ mine.NAME if mine is defined else lookup('file', 'absent') }}"
    common = {name: template.replace("NAME", name) for name in values}
    run = explain(ansible, {"all": {"hosts": {"web1": {"mine": values}}, "vars": common}}, *extra)
    assert "-> web1  winrm 1@1:1, then su to app" in run.output
    assert (run.returncode, "explain.yml" in run.output) == (0, False)


def test_a_shared_password_whose_lookup_fails_is_named_on_the_page(ansible):
    common = {"ansible_become_password": "{{ lookup('file', 'absent') }}"}
    run = explain(ansible, {"all": {"hosts": {"web1": None}, "vars": common}})
    assert "variable ansible_become_password at hosts.yml:5 cannot be evaluated" in page(run, "web1")


def test_a_cycle_from_extra_variables_says_that_they_apply_to_hops(ansible):
    run = explain(ansible, INVENTORY, "-l", "web1", "-e", "mitogen_via=bastion")
    assert "Extra variables also apply to hops" in page(run, "web1")


@pytest.mark.parametrize(
    ("extra", "shown"),
    [
        ("ansible_connection=ssh", "-> web1     ssh admin@127.0.0.3"),
        ("ansible_port={{forgotten}}", "'forgotten' is undefined"),
    ],
)
def test_extra_variables_of_the_connection_give_a_table(ansible, extra, shown):
    assert shown in page(explain(ansible, INVENTORY, "-l", "web1", "-e", extra), "web1")


def test_it_says_what_it_has_not_read_and_the_command_that_reads_it(ansible, run):
    assert "--playbook-dir PLAYBOOK_DIR" in page(run, "web1")
    ansible.write("group_vars/all.yml", {"ansible_user": "beside"})
    inventory = ansible.write("inventory/hosts", "web1")
    text = page(ansible.run("playbook", "gatehouse.core.explain", "-i", inventory), "web1")
    assert "beside@" not in text
    assert "Not read: group_vars," in text
    output = ansible.run("adhoc", *shlex.split(re.search(r"^ +ansible (.*)", text, re.MULTILINE)[1])).output
    assert "-> web1  ssh beside@web1" in output
    assert "Not read" not in output


def test_a_bad_value_in_the_configuration_is_shown_with_its_source(ansible):
    ansible.write("ansible.cfg", "[ssh_connection]\nretries = often\ntransfer_method = pigeon\nssh_args = -o 'A\n")
    run = explain(ansible, {"all": {"hosts": {"web1": None}}})
    for key, value in {"retries": "often", "transfer_method": "pigeon", "ssh_args": "-o 'A"}.items():
        assert f"[ssh_connection] {key} in ansible.cfg is {value!r}" in page(run, "web1")
    assert run.returncode == 2


@pytest.fixture(scope="module")
def configured(module_ansible):
    """Hosts of which only ssh's own configuration knows the user, the port and the certificates."""
    folder = module_ansible.folder
    for key in ("ca", "key"):
        generate_key(folder / key)
    certify(folder / "ca", folder / "key", folder / "127.0.0.8", "ops,admin", "20200101:20990102")
    certify(folder / "ca", folder / "key", folder / "gate", "jump", "20200101:20210102")
    with module_ansible.ssh_config.open("a") as config:
        config.write(
            f"Host db\n HostName 127.0.0.8\n User ops\n Port 2208\n CertificateFile {folder}/%h-cert.pub\n"
            f" CertificateFile /absent\nHost gate\n User jump\n Port 2209\n IdentityFile {folder}/gate\n"
        )
    hosts = {"db": {"mitogen_via": "gate", "ansible_ssh_private_key_file": "{{ omit }}"}, "gate": None}
    return page(explain(module_ansible, {"all": {"hosts": hosts}}, "-l", "db"), "db")


def test_the_headline_is_what_ssh_will_do(configured):
    assert "-> gate  ssh jump@gate:2209\n    -> db    ssh ops@127.0.0.8:2208\n" in configured


def test_it_shows_the_principals_and_expiry_of_each_certificate(configured):
    host, hop = (" ".join(part.split()) for part in configured.split("hop 1: gate"))
    assert "127.0.0.8-cert.pub principals ops, admin valid from 2020-01-01T00:00:00 to 2099-01-02T00:00:00 " in host
    assert "certificate /absent cannot be read:" in host
    assert "expired" not in host
    assert "gate-cert.pub principals jump valid from 2020-01-01T00:00:00 to 2021-01-02T00:00:00 (expired)" in hop


def test_it_warns_where_ansible_would_pass_omit_on_as_text(configured):
    assert ("may be omit" in configured) == (not cores.DATA_TAGGING)


def test_a_password_that_cannot_be_decrypted_is_named_on_the_page_and_is_not_needed_for_a_spec(ansible):
    encrypted = ansible.write("encrypted", "canary")
    ansible.run("vault", "encrypt", "--vault-password-file", ansible.write("key", "key"), encrypted, record=False)
    ansible.write("host_vars/web.yml", "ansible_password: !vault |\n" + textwrap.indent(encrypted.read_text(), "  "))
    task = show("spec", "lookup('gatehouse.core.connection_spec', 'web').password")
    assert ansible.tasks([task], hosts={"web": {}}, play={"hosts": "localhost"}).ok("spec")["msg"] == "********"

    output = ansible.run("playbook", "-i", "inventory.yml", "gatehouse.core.explain", check=False).output
    assert "How Ansible reaches web" in output
    assert "variable ansible_password at host_vars/web.yml:1 cannot be decrypted" in output
