"""Vault through a real sshd."""

import contextlib
import signal
import subprocess

import psutil
import pytest

from tests.rig import release
from tests.rig.playbook import LOCALHOST, Ansible
from tests.rig.process import free_port, wait_until
from tests.rig.proxy import Proxy, Server
from tests.rig.sshd import sshd
from tests.rig.steps import call, do, evaluate, local_hosts, look_up, value
from tests.rig.vault import Vault

PASSWORD = " it's $(a) \\pass"
PRIVATE = "vault.private.invalid"
SECRET = {"user": "behind-the-bastion"}
READ = call("vault_secret", "secret/via")
GET = {"path": "via"}


@pytest.fixture(scope="module", autouse=True)
def secret(vault):
    vault.put("via", SECRET)


@pytest.fixture
def bastion(tmp_path):
    with sshd(tmp_path / "bastion", names={PRIVATE: "127.0.0.1"}) as node:
        yield node


def private(url):
    return url.replace("127.0.0.1", PRIVATE)


def ssh_processes(ansible):
    return [each for each in ansible.processes() if "-N" in (each.info["cmdline"] or ())]


def assert_nothing_is_left(ansible):
    wait_until(lambda: not ansible.processes(), "every process of the run to end")
    assert list(ansible.tmp.glob("gatehouse-*")) == []


def test_many_hosts_share_one_ssh_login_and_the_token_is_revoked_through_it(ansible, vault, bastion):
    ansible.trust(bastion)
    forward = f"-L 127.0.0.1:{free_port()}:127.0.0.1:1"
    inventory = {
        "web": {"hosts": local_hosts(8)},
        "all": {"hosts": {"bastion": {**bastion.variables, "ansible_ssh_extra_args": forward}}},
    }
    variables = {**vault.approle(), "ansible_hashi_vault_url": private(vault.url)}
    listening = "pipe", f"{ansible.python} {ansible.write('ports.py', PORTS)}"
    tasks = [
        evaluate("lookup", READ, vars={"ansible_hashi_vault_via": "bastion"}),
        do("argument", "vault_kv2_get", {**GET, "via": "bastion"}),
        do("delegated", "vault_kv2_get", GET, delegate_to="bastion"),
        evaluate("ports", f"lookup{listening}", run_once=True),
    ]
    audit = vault.watch()
    run = ansible.tasks(tasks, "--forks=8", inventory=inventory, variables=variables, play={"hosts": "web"})

    for host in local_hosts(8):
        assert value(run, "lookup", host) == run.ok("argument", host)["secret"] == SECRET
        assert run.ok("delegated", host)["secret"] == SECRET
    assert value(run, "ports") == "1 ssh, listening on []"
    assert_nothing_is_left(ansible)
    assert bastion.logins() == 1
    [token] = audit.tokens()
    assert not vault.is_valid(token)


PORTS = """
import os, psutil
config = os.environ["ANSIBLE_CONFIG"]
everyone = psutil.process_iter(["environ", "name"])
ours = [p for p in everyone if (p.info["environ"] or {}).get("ANSIBLE_CONFIG") == config]
ports = [c.laddr for p in ours for c in p.net_connections() if c.status == "LISTEN"]
print(sum(p.info["name"] == "ssh" for p in ours), "ssh, listening on", ports)
"""


@pytest.fixture(scope="module")
def world(module_ansible, vault):
    """One run in which most ways fail, with a Vault address that the controller could reach by itself."""
    ansible, folder = module_ansible, module_ansible.folder
    with contextlib.ExitStack() as stack:
        bastion = stack.enter_context(sshd(folder / "bastion", names={PRIVATE: "127.0.0.1"}))
        inner = stack.enter_context(sshd(folder / "inner", "127.0.0.2"))
        strict = stack.enter_context(sshd(folder / "strict", config="AllowTcpForwarding no"))
        stranger = stack.enter_context(sshd(folder / "stranger"))
        direct = stack.enter_context(Proxy(vault.url))
        ansible.trust(bastion, inner, strict)
        ansible.write("library/report.py", REPORT)
        circular = {"ansible_hashi_vault_via": "circle", "ansible_user": "{{ " + READ + ".user }}"}
        hosts = {
            "web": LOCALHOST["localhost"],
            "bastion": bastion.variables,
            "inner": {**inner.variables, "mitogen_via": "bastion"},
            "strict": strict.variables,
            "stranger": stranger.variables,
            "down": {**bastion.variables, "ansible_port": 1},
            "circle": {**bastion.variables, **circular},
            "password": {**bastion.variables, "ansible_password": "{{ " + READ[:-1] + ", via='password') }}"},
        }

        def through(name, via, **options):
            return do(name, "vault_kv2_get", {**GET, "url": direct.url, "via": via, **options})

        tls = {"url": vault.tls_url, "ca_cert": str(vault.ca.cert)}
        machine = {"auth_method": "kubernetes", "role_id": "r", "jwt": "signed", "url": direct.url}
        tasks = [
            through("tls", "bastion", **tls),
            through("another name", "bastion", **{**tls, "url": private(vault.tls_url)}),
            {**through("hops", "inner", url=vault.url), "connection": "local"},
            through("none", "", url=vault.url),
            *(through(name, name) for name in ("strict", "stranger", "down", "circle", "password", "web", "unknown")),
            through("no route", "bastion", url="http://127.0.0.1:1"),
            through("socket", "bastion", url=vault.unix_url),
            do("unsent write", "vault_write", {"path": "kv/x", "url": "http://127.0.0.1:1", "via": "bastion"}),
            do("machine", "vault_read", {"path": "kv/x", **machine}, delegate_to="bastion"),
            {**through("two hosts", "strict"), "delegate_to": "bastion"},
            {"report": {}},
            through("fact in an argument", "{{ gate }}"),
            evaluate("fact in a keyword", READ[:-1] + ", via=gate)"),
            evaluate("fact in a variable", READ, vars={"ansible_hashi_vault_via": "{{ gate }}"}),
            do("fact in delegate_to", "vault_kv2_get", GET, delegate_to="{{ gate }}"),
        ]
        env = {"VAULT_ADDR": direct.url, "VAULT_TOKEN": vault.token, "HTTP_PROXY": direct.url, "NO_PROXY": "127.0.0.2"}
        run = ansible.tasks(tasks, hosts=hosts, play={"hosts": "web"}, env=env)
        assert_nothing_is_left(ansible)
        return run, direct


REPORT = """#!/usr/bin/python
from ansible.module_utils.basic import AnsibleModule
AnsibleModule({}).exit_json(ansible_facts={"gate": "bastion"})
"""


@pytest.mark.parametrize("way", ["tls", "hops", "none"])
def test_a_secret_arrives(world, way):
    assert world[0].ok(way)["secret"] == SECRET


@pytest.mark.parametrize(
    ("way", "cause"),
    [
        ("down", "The host down, through which Vault is reached, is unreachable: ssh: connect to host"),
        ("stranger", "Host key verification failed"),
        ("strict", "AllowTcpForwarding"),
        ("no route", "bastion cannot reach Vault at 127.0.0.1:1 (connect failed: Connection refused)"),
        ("another name", "is not trusted"),
        ("web", "only ssh can carry"),
        ("unknown", "no host 'unknown' in the inventory"),
        ("circle", "circle -> Vault -> circle"),
        ("password", "password -> Vault -> password"),
        ("socket", "unix://"),
        ("machine", "the controller's identity"),
        ("two hosts", "is delegated to bastion, and its via is strict"),
        *(
            (f"fact in {place}", "gate is a fact")
            for place in ("an argument", "a keyword", "a variable", "delegate_to")
        ),
    ],
)
def test_an_error_names_the_cause(world, way, cause):
    assert cause in world[0].failed(way)["msg"]


def test_nothing_goes_to_vault_by_another_way(world):
    assert world[1].requests == []


def test_a_failure_in_the_worker_has_a_reason_too(world):
    results = [world[0].failed(way) for way in ("two hosts", "unknown")]
    assert [(result["status"], result["reason"]) for result in results] == [(None, "rejected"), (None, "unreachable")]


def test_a_write_that_found_no_route_is_known_to_be_unsent(world):
    result = world[0].failed("unsent write")
    assert result["reason"] == "unreachable"
    assert "may have been applied" not in result["msg"]


def test_a_tunnel_that_drops_is_opened_again_and_no_write_is_repeated(ansible, vault, bastion):
    def cut(exchange):
        for process in ssh_processes(ansible):
            if process.name() == "ssh":
                process.kill()
        exchange.close_connection = True

    ansible.trust(bastion)
    with Proxy(vault.url, {"secret/data/via": [cut], "kv/once": [cut]}) as proxy:
        tasks = [
            do("read", "vault_kv2_get", GET),
            do("write", "vault_write", {"path": "kv/once", "data": {"a": 1}}),
            do("after", "vault_kv2_get", GET),
        ]
        env = {"VAULT_ADDR": proxy.url, "VAULT_TOKEN": vault.token, "ANSIBLE_HASHI_VAULT_VIA": "bastion"}
        run = ansible.tasks(
            tasks, hosts={**LOCALHOST, "bastion": bastion.variables}, play={"hosts": "localhost"}, env=env
        )

    assert run.ok("read")["secret"] == run.ok("after")["secret"] == SECRET
    assert "may have been applied" in run.failed("write")["msg"]
    assert (proxy.count("kv/once"), bastion.logins()) == (1, 3)


@pytest.mark.any_core
def test_a_rotation_reaches_two_vaults_that_have_one_address_on_different_hosts(ansible, vault, bastion, tmp_path):
    def rotate(name, server, **via):
        server.put("two-vaults", {"password": "old"})
        options = {"path": "secret/two-vaults", "generate": {"password": None}, "rotate": True}
        return do(name, "vault_secret", {**options, "url": address.url, "token": server.token, **via})

    def answer(exchange):
        # Both hosts are this machine, so the token has to say whose Vault is meant.
        exchange.reply(*exchange.ask((vault if exchange.headers["X-Vault-Token"] == vault.token else remote).url))

    ansible.trust(bastion)
    with Vault(tmp_path / "remote") as remote, Server(answer) as address:
        tasks = [rotate("here", vault), rotate("there", remote, via="bastion")]
        run = ansible.tasks(tasks, hosts={**LOCALHOST, "bastion": bastion.variables}, play={"hosts": "localhost"})
        assert (run.ok("here")["changed"], run.ok("there")["changed"]) == (True, True)
        assert {"password": "old"} not in (vault.get("two-vaults"), remote.get("two-vaults"))


@pytest.mark.any_core
def test_each_via_host_has_its_own_vault_sign_a_user_certificate(ansible, vault, bastion):
    vault.write("sys/mounts/via-signer", type="ssh")
    vault.write("via-signer/config/ca", generate_signing_key=True, key_type="ed25519")
    role = {"key_type": "ca", "allow_user_certificates": True, "allowed_users": "node"}
    vault.write("via-signer/roles/ops", **role, default_extensions={"permit-pty": ""})
    signed = call("vault_ssh_args", "ops", mount="via-signer", principals=["node"])
    through_bastion = {"ansible_hashi_vault_via": "bastion"}
    tasks = [
        evaluate("here", signed),
        evaluate("there", signed, vars=through_bastion),
        evaluate("there again", signed, vars=through_bastion),
    ]
    ansible.trust(bastion)
    with Proxy(vault.url) as proxy:
        env = {"VAULT_ADDR": proxy.url, "VAULT_TOKEN": vault.token}
        run = ansible.tasks(
            tasks, hosts={**LOCALHOST, "bastion": bastion.variables}, play={"hosts": "localhost"}, env=env
        )

    assert value(run, "here") != value(run, "there") == value(run, "there again")
    assert proxy.count("via-signer/sign/ops") == 2


@pytest.mark.any_core
def test_a_via_host_that_hangs_is_named(ansible, vault, bastion):
    frozen = []

    def freeze(exchange):
        frozen.extend(process for process in ssh_processes(ansible) if process.name() == "ssh")
        for process in frozen:
            process.suspend()
        exchange.stall()

    ansible.trust(bastion)
    with Proxy(vault.url, {"kv/hangs": [freeze]}) as proxy:
        task = do("write", "vault_write", {"path": "kv/hangs", "data": {"a": 1}, "timeout": 5})
        env = {"VAULT_ADDR": proxy.url, "VAULT_TOKEN": vault.token, "ANSIBLE_HASHI_VAULT_VIA": "bastion"}
        try:
            run = ansible.tasks(
                [task], hosts={**LOCALHOST, "bastion": bastion.variables}, play={"hosts": "localhost"}, env=env
            )
        finally:
            for process in frozen:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()

    assert "It is reached via bastion, which may be what hangs" in run.failed("write")["msg"]


@pytest.mark.parametrize("victim", ["ansible", "broker"])
def test_no_ssh_outlives_a_sigkill(ansible, vault, bastion, victim):
    ansible.trust(bastion)
    flag = ansible.folder / "read"
    tasks = [
        evaluate("read", READ, ignore_errors=False),
        evaluate("wait", f"lookup('pipe', 'mkfifo {flag}; cat {flag}')"),
    ]
    variables = {**vault.approle(), "ansible_hashi_vault_via": "bastion"}
    play = ansible.write("play.yml", [{"hosts": "localhost", "gather_facts": False, "vars": variables, "tasks": tasks}])
    inventory = ansible.write("hosts.yml", {"all": {"hosts": {**LOCALHOST, "bastion": bastion.variables}}})
    audit = vault.watch()
    with ansible.start("playbook", "-i", inventory, play) as main:
        wait_until(flag.exists, "the read")
        assert ssh_processes(ansible)
        family = psutil.Process(main.pid).children(recursive=True)
        (main if victim == "ansible" else ansible.brokers()[0]).send_signal(signal.SIGKILL)
        wait_until(lambda: not ssh_processes(ansible), "ssh to end")
        for process in [main, *family]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()

    assert vault.is_valid(audit.tokens()[0]) == (victim == "broker")


def test_a_via_that_the_play_chose_needs_https_under_trusted_urls(tmp_path, vault, bastion):
    tls = {"url": vault.tls_url, "ca_cert": str(vault.ca.cert)}
    tasks = [
        do("http", "vault_kv2_get", {**GET, "via": "bastion"}),
        do("delegated", "vault_kv2_get", GET, delegate_to="bastion"),
        do("unchecked", "vault_kv2_get", {**GET, **tls, "via": "bastion", "validate_certs": False}),
        do("https", "vault_kv2_get", {**GET, **tls, "via": "bastion"}),
        look_up("configured", "vault_secret", "secret/via"),
    ]
    env = {"VAULT_ADDR": vault.url, "VAULT_TOKEN": vault.token, "GATEHOUSE_BROKER": "false"}
    cfg = f"[hashi_vault_collection]\nvia = gate\ntrusted_urls = {vault.url}, {vault.tls_url}\n"
    with Ansible(tmp_path / "controller") as ansible:
        ansible.trust(bastion)
        hosts = {**LOCALHOST, "bastion": bastion.variables, "gate": bastion.variables}
        run = ansible.tasks(tasks, hosts=hosts, play={"hosts": "localhost"}, env=env, cfg=cfg)
        assert_nothing_is_left(ansible)

    for way in ("http", "delegated", "unchecked"):
        assert "trusted_urls" in run.failed(way)["msg"]
    assert run.ok("https")["secret"] == value(run, "configured") == SECRET
    assert bastion.logins() == 2


def test_a_bastion_may_take_a_password(ansible, vault):
    config = "PasswordAuthentication yes\nPubkeyAuthentication no"
    with sshd(ansible.folder / "bastion", config=config) as bastion:
        hashed = subprocess.check_output(["openssl", "passwd", "-6", "-stdin"], input=PASSWORD, text=True).strip()
        accounts = bastion.folder / "passwd"
        accounts.write_text(accounts.read_text().replace(":x:", f":{hashed}:"))
        ansible.trust(bastion)
        passwords = {"right": PASSWORD, "wrong": "another", "none": ""}
        hosts = {name: {**bastion.variables, "ansible_password": word} for name, word in passwords.items()}
        tasks = [do(name, "vault_kv2_get", {**GET, "via": name}) for name in hosts]
        run = ansible.tasks(
            tasks, hosts={**LOCALHOST, **hosts}, play={"hosts": "localhost"}, variables=vault.variables()
        )

    assert run.ok("right")["secret"] == SECRET
    assert all("Permission denied" in run.failed(name)["msg"] for name in ("wrong", "none"))


def test_the_manuals_play_reads_through_the_bastion(ansible, vault, bastion):
    ansible.trust(bastion)
    vault.put("app", {"password": "from-the-manual"})
    inventory = {"all": {"hosts": {"bastion": bastion.variables}}, "web": {"hosts": {"web1": bastion.variables}}}
    env = {"VAULT_ADDR": private(vault.url), "VAULT_TOKEN": vault.token}
    run = ansible.play(release.code_blocks("docs/bastions.md", "yaml")[0], inventory=inventory, env=env)

    assert (bastion.home / "password").read_text() == "from-the-manual"
    assert "WARNING]" not in run.output
