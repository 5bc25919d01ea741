"""Enrolment and certificates on a real host: Debian with systemd, PAM, sudo and the packaged sshd."""

import base64
import os
import re
import threading

import pytest
from cryptography import x509

from tests.rig import downloads, real_host, release
from tests.rig.playbook import Ansible
from tests.rig.process import wait_until
from tests.rig.steps import do
from tests.rig.vault import Vault

pytestmark = pytest.mark.any_core

IDENTITY, CERTIFICATES = "docs/node-identity.md", "docs/certificates.md"
PASSWORD = "from-the-manual"
ROLE = {"import_role": {"name": "gatehouse.core.node_enroll"}}
SECRET = {"path": "secret/app", "field": "password", "dest": "/etc/app/password"}
HOST_CERTIFICATE = {"node_enroll_host_certificate": {"role": "node", "domain": "nodes.example"}}


class Site:
    """Vault, set up as the manual says, and AWS. They run in a network of their own, where a host can be booted."""

    def __init__(self, folder, vault, aws):
        self.folder, self.vault, self.aws = folder, vault, aws
        self.instance = aws.launch()
        vault.mount_pki("pki")
        vault.put("app", {"password": PASSWORD})
        path = f"{downloads.program('vault').parent}{os.pathsep}{os.defpath}"
        for block in release.code_blocks(CERTIFICATES, "sh"):
            env = {"PATH": path, "VAULT_ADDR": vault.url, "VAULT_TOKEN": vault.token}
            release.call("sh", "-ec", block, cwd=folder, env=env)

    def boot(self, folder, setup=""):
        return real_host.boot(folder / "host", self.instance, setup)

    def play(self, ansible, host, playbook, *arguments, hosts=None, **options):
        """Run a playbook on the group `web`. Each of `hosts` is the same machine, with further variables."""
        common = {**host.variables, **self.instance.variables, "ansible_python_interpreter": "auto_silent"}
        inventory = {"web": {"hosts": hosts or {"web1": {}}, "vars": common}}
        env = {**self.aws.env, "VAULT_ADDR": self.vault.url, "VAULT_TOKEN": self.vault.token}
        ansible.write("host_ca.pub", (self.folder / "host_ca.pub").read_text())
        return ansible.play(playbook, *arguments, inventory=inventory, env=env, **options)

    def tasks(self, ansible, host, tasks, variables=None, **options):
        """Run tasks with become, and return each host's last event."""
        variables = {"node_enroll_roles": ["web-node"], **(variables or {})}
        play = {"hosts": "web", "gather_facts": False, "become": True, "vars": variables, "tasks": tasks}
        run = self.play(ansible, host, [play], **{"check": False, **options})
        return {event["host"]: event for event in run.events}

    def is_trusted_through_the_ca(self, host, folder):
        """Tell whether a controller with an empty home reaches the host, with the manual's play."""
        with Ansible(folder / "another controller") as ansible:
            run = self.play(ansible, host, printed(CERTIFICATES, "Work on the web servers from anywhere"), check=False)
        return run.returncode == 0


def printed(page, name):
    [playbook] = [block for block in release.playbooks(page) if f"- name: {name}\n" in block]
    return playbook


def message(event):
    assert event["status"] != "ok", event
    return event["result"]["msg"]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    real_host.require()
    from tests.rig.aws import AWS

    # Whatever has to be downloaded must be there before the network is gone.
    for program in ("vault", "ssh"):
        downloads.program(program)
    release.offline_pip()
    folder = tmp_path_factory.mktemp("site")
    with real_host.private_network(), Vault(folder / "vault") as vault, AWS() as aws:
        yield Site(folder, vault, aws)


def test_the_manuals_plays_work_as_printed_with_become(site, ansible, tmp_path):
    plays = [
        printed(IDENTITY, "Enroll the web servers as they boot"),
        printed(CERTIFICATES, "Enroll the web servers, and sign their host keys"),
        printed(CERTIFICATES, "Keep the application's certificate fresh"),
    ]
    with site.boot(tmp_path) as host:
        run = site.play(ansible, host, "\n".join(plays), "--become")

        assert run.ok("Show each node's identity")["msg"] == f"{site.instance.id} runs Debian"
        assert "WARNING]" not in run.output
        assert host.run("cat /root/app/password") == PASSWORD
        assert host.run("stat -c '%U %a' /root/app/password /root/app/tls.key").split("\n") == ["root 400", "root 600"]
        certificate = x509.load_pem_x509_certificate(host.run("cat /root/app/tls.crt").encode())
        assert certificate.subject.rfc4514_string() == "CN=web1.example.com"
        assert host.run("grep -c HostCertificate /etc/ssh/sshd_config.d/50-gatehouse-host-certificates.conf") == "3"
        assert host.run("dpkg --verify openssh-server; systemctl is-system-running") == "running"
        assert site.is_trusted_through_the_ca(host, tmp_path)

        again = site.play(ansible, host, "\n".join(plays[1:]), "--become")
        assert [event["task"] for event in again.events if event["result"]["changed"]] == []


BAD_PLACES = ("full", "read_only", "mounted")
# Each user of this host, and each of those folders in /srv, has another obstacle.
OBSTACLES = r"""
    for user in needs_tty cramped strict_umask no_sudo expired no_shell recorded; do
        useradd --create-home --shell /bin/bash $user
        cp -r /home/admin/.ssh /home/$user/
        echo "$user ALL=(ALL) NOPASSWD:ALL" >> /etc/sudoers.d/users
    done
    useradd app
    echo 'Defaults:needs_tty requiretty' >> /etc/sudoers.d/users
    echo 'Defaults:recorded log_input, !compress_io' >> /etc/sudoers.d/users
    echo 'Defaults:strict_umask umask=0077, umask_override' >> /etc/sudoers.d/users
    sed -i '/^no_sudo/s/(ALL) NOPASSWD:ALL/(ALL) NOPASSWD:\/bin\/true/' /etc/sudoers.d/users
    chage --lastday 0 expired
    usermod --shell /usr/sbin/nologin no_shell

    yes 'This system is for authorized use only.' | head -n 30 > /etc/issue.net
    echo 'Banner /etc/issue.net' > /etc/ssh/sshd_config.d/banner.conf
    mkdir -p /root/.ssh /srv/small /srv/full /srv/read_only /srv/mounted /srv/volume
    echo "command=\"echo 'Please login as the user admin rather than the user root.'; exit 142\"" \
        "$(cat /home/admin/.ssh/authorized_keys)" > /root/.ssh/authorized_keys
    mount -t tmpfs -o size=8k,mode=1777 tmpfs /srv/small
    echo 'export TMPDIR=/srv/small' > /home/cramped/.bashrc
    mount -t tmpfs -o size=4k tmpfs /srv/full
    echo old > /srv/full/password
    mount -t tmpfs -o ro tmpfs /srv/read_only
    touch /srv/mounted/password /srv/volume/password
    mount --bind /srv/volume/password /srv/mounted/password
"""


@pytest.fixture(scope="class")
def obstructed(site, tmp_path_factory):
    """Yield the host, the outcome of one enrolment for each obstacle, and a function that runs tasks for some."""
    folder = tmp_path_factory.mktemp("obstructed")
    users = ("needs_tty", "cramped", "no_sudo", "expired", "no_shell", "root", "recorded")
    hosts = {user: {"ansible_user": user, "secret": SECRET} for user in users}
    hosts["strict_umask"] = {
        "ansible_user": "strict_umask",
        "secret": {**SECRET, "dest": "/etc/new/folder/password", "owner": "app"},
    }
    hosts["recorded"]["secret"] = {**SECRET, "dest": "/etc/recorded"}
    hosts |= {name: {"secret": {**SECRET, "dest": f"/srv/{name}/password"}} for name in BAD_PLACES}
    hosts["root"]["ansible_python_interpreter"] = "/usr/bin/python3"  # The module's own login then gets the banner.
    hosts["no_python"] = {"ansible_python_interpreter": "/usr/bin/python2", "secret": SECRET}

    with site.boot(folder, OBSTACLES) as host, Ansible(folder / "controller") as ansible:

        def run(tasks, *names):
            chosen = {name: hosts[name] for name in names}
            return site.tasks(ansible, host, tasks, {"node_enroll_secrets": ["{{ secret }}"]}, hosts=chosen)

        ansible.trust(host)
        yield host, run([ROLE], *hosts), run


class TestObstacles:
    @pytest.mark.parametrize(
        ("name", "words"),
        [
            ("needs_tty", "sudo: sorry, you must have a tty to run sudo"),
            ("cramped", "No space left on device"),
            ("full", "No space left on device: '/srv/full/password'. Make room"),
            ("read_only", "Read-only file system: '/srv/read_only/password'. Mount that file system for writing"),
            ("mounted", "busy: '/srv/mounted/password'. A mount point cannot be replaced, so mount its folder"),
            ("root", "Please login as the user admin"),
            ("no_sudo", "Missing sudo password"),
            ("expired", "Your password has expired"),
            ("no_shell", "This account is currently not available"),
            ("no_python", "/usr/bin/python2: not found"),
        ],
    )
    def test_a_failure_has_the_nodes_own_words(self, obstructed, name, words):
        _host, outcomes, _run = obstructed
        assert words in message(outcomes[name])

    def test_a_full_disk_leaves_the_old_file_and_nothing_else(self, obstructed):
        host, _outcomes, _run = obstructed
        assert host.run("ls -A /srv/full; cat /srv/full/password").split() == ["password", "old"]

    def test_the_owner_can_read_its_file_in_a_new_folder_whatever_the_umask(self, obstructed):
        host, outcomes, _run = obstructed
        assert outcomes["strict_umask"]["status"] == "ok"
        assert host.run("runuser -u app cat /etc/new/folder/password") == PASSWORD

    def test_a_certificate_needs_no_pipelining_and_so_works_under_requiretty(self, obstructed):
        host, _outcomes, run = obstructed
        wanted = {"role": "web", "common_name": "a.example.com", "dest": "/etc/a.crt", "key_dest": "/etc/a.key"}
        assert run([do("certify", "vault_certificate", wanted)], "needs_tty")["needs_tty"]["status"] == "ok"
        assert host.run("openssl x509 -in /etc/a.crt -noout -subject").endswith("a.example.com")

    def test_sudos_log_input_records_a_secret_unless_the_manuals_line_exempts_the_user(self, obstructed):
        host, _outcomes, run = obstructed
        search = f"grep -rl {base64.b64encode(PASSWORD.encode()).decode()} /var/log/sudo-io"
        assert host.run(search)

        [line] = re.findall(r"`(Defaults:USER !log_input)`", (downloads.CHECKOUT / IDENTITY).read_text())
        host.run(f"echo '{line.replace('USER', 'recorded')}' >> /etc/sudoers.d/users; rm -r /var/log/sudo-io/*")
        assert run([ROLE], "recorded")["recorded"]["status"] == "ok"
        assert not host.run(search, check=False)

    def test_the_advice_for_requiretty_and_for_each_bad_place_works(self, obstructed):
        host, outcomes, run = obstructed
        line = re.search(r"`(Defaults:.*)`", message(outcomes["needs_tty"]))[1].replace("USER", "needs_tty")
        host.run(f"""
            echo '{line}' >> /etc/sudoers.d/users
            mount -o remount,size=64k /srv/full
            mount -o remount,rw /srv/read_only
            umount /srv/mounted/password
            mount --bind /srv/volume /srv/mounted
        """)
        assert [event["status"] for event in run([ROLE], "needs_tty", *BAD_PLACES).values()] == ["ok"] * 4
        assert host.run("cat /etc/app/password /srv/full/* /srv/read_only/* /srv/mounted/*") == PASSWORD * 4


def test_a_host_that_is_booting_says_so_and_is_waited_for(site, ansible, tmp_path):
    log = ansible.write("log", "")
    ansible.env["ANSIBLE_LOG_PATH"] = str(log)
    with site.boot(tmp_path) as host:
        host.run("echo 'System is booting up.' > /run/nologin")
        refused = message(site.tasks(ansible, host, [ROLE])["web1"])
        assert "System is booting up." in refused
        assert "Permanently added" not in refused

        def finish_booting():
            wait_until(lambda: "waiting: [web1]" in log.read_text(), "the role to wait")
            host.run("rm /run/nologin")

        threading.Thread(target=finish_booting, daemon=True).start()
        assert site.tasks(ansible, host, [ROLE], {"node_enroll_wait": 120})["web1"]["status"] == "ok"
    assert re.search(r"waiting: \[web1\] .*System is booting up", log.read_text())


def test_a_host_certificate_is_installed_over_a_connection_that_is_older_than_sshd(site, ansible, tmp_path):
    certify = {**ROLE, "vars": HOST_CERTIFICATE}
    advice = {"assert": {"that": "'No listening sshd' in message and 'use become' in message"}}
    tasks = [
        ROLE,
        {"raw": "systemctl restart ssh"},
        {
            "block": [{**certify, "become": False}, {"fail": {"msg": "It worked without become."}}],
            "rescue": [{**advice, "vars": {"message": "{{ ansible_failed_result.msg }}"}}, certify],
        },
    ]
    with site.boot(tmp_path) as host:
        site.tasks(ansible, host, tasks, check=True)
        assert site.is_trusted_through_the_ca(host, tmp_path)


def test_an_sshd_under_socket_activation_offers_the_certificate_and_no_unit_fails(site, ansible, tmp_path):
    with site.boot(tmp_path, "systemctl disable ssh.service; systemctl enable ssh.socket") as host:
        site.tasks(ansible, host, [ROLE, {"ping": {}}], HOST_CERTIFICATE, check=True)
        assert host.run("systemctl --failed --no-legend") == ""
        assert host.run("systemctl is-active ssh.socket ssh.service").split() == ["active", "active"]
        assert site.is_trusted_through_the_ca(host, tmp_path)


def test_where_systemd_refuses_the_restart_the_certificate_can_be_configured_by_hand(site, ansible, tmp_path):
    setup = """
        systemctl disable ssh.service; systemctl enable ssh.socket
        mkdir /etc/systemd/system/ssh.service.d
        printf '[Unit]\\nRefuseManualStop=yes\\n' > /etc/systemd/system/ssh.service.d/keep.conf
    """
    by_hand = {name: {**options, "configure_sshd": False} for name, options in HOST_CERTIFICATE.items()}
    with site.boot(tmp_path, setup) as host:
        refused = message(site.tasks(ansible, host, [ROLE], HOST_CERTIFICATE)["web1"])
        assert re.search("could not restart ssh.service: .*Operation refused.* set configure_sshd to false", refused)
        assert host.run("find /etc/ssh -name '*cert*'") == ""

        site.tasks(ansible, host, [ROLE], by_hand, check=True)
        host.run("""
            echo HostCertificate /etc/ssh/ssh_host_ed25519_key-cert.pub > /etc/ssh/sshd_config.d/own.conf
            systemctl kill --kill-whom=main ssh.service
            while systemctl is-active ssh.service; do sleep 0.1; done
        """)
        assert site.is_trusted_through_the_ca(host, tmp_path)


def test_host_key_algorithms_without_a_certificate_type_is_an_error_that_names_the_type(site, ansible, tmp_path):
    hardening = "/etc/ssh/sshd_config.d/hardening.conf"
    with site.boot(tmp_path, f"echo HostKeyAlgorithms ssh-ed25519,rsa-sha2-512 > {hardening}") as host:
        refused = message(site.tasks(ansible, host, [ROLE], HOST_CERTIFICATE)["web1"])
        types = re.search(r"Add (\S+) to that setting", refused)[1]
        assert types == "ssh-ed25519-cert-v01@openssh.com,rsa-sha2-512-cert-v01@openssh.com"
        assert host.run("find /etc/ssh -name '*cert*'") == ""

        host.run(f"sed -i 's/$/,{types}/' {hardening}")
        site.tasks(ansible, host, [ROLE], HOST_CERTIFICATE, check=True)
        assert site.is_trusted_through_the_ca(host, tmp_path)
