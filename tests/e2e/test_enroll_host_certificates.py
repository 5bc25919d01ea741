"""The role signs a node's host keys and configures its sshd, and a controller with an empty home trusts the CA."""

import contextlib
import json
import re
import subprocess
import uuid

import pytest

from tests.rig import downloads
from tests.rig.aws import Ec2Node
from tests.rig.aws_proofs import altering_python
from tests.rig.playbook import Ansible
from tests.rig.proxy import Server
from tests.rig.sshd import sshd
from tests.rig.steps import look_up, value

BY_CA = "{{ lookup('gatehouse.core.pinned_ssh_args') }}"
ENROLL = """
    - hosts: all
      gather_facts: false
      tasks:
        - block:
            - import_role: {name: gatehouse.core.node_enroll}
            - name: outcome
              debug: {msg: "{{ node_enroll_delivery.files | to_json | b64encode }}"}
          rescue:
            - name: outcome
              debug: {msg: "{{ ansible_failed_result.msg | to_json | b64encode }}"}
"""
FORBIDDING = {
    "allowed_domains=nodes.example and allow_subdomains": {"allowed_domains": "other.example"},
    "allow_host_certificates": {"allow_host_certificates": False, "allow_user_certificates": True},
    "allowed_user_key_lengths, or leave the ssh-ed25519 key out": {"allowed_user_key_lengths": {"rsa": 4096}},
    "default_critical_options": {"default_critical_options": {"force-command": "true"}},
}


def keygen(*arguments):
    command = [downloads.program("ssh-keygen"), "-q", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


class Site:
    """`flat` has one configuration file, which ends in a Match block. `layered` includes a folder, as Debian does.

    `spare` also includes its folder within a Match block, where sshd allows no HostCertificate.
    """

    def __init__(self, aws, vault, ansible, stack):
        self.aws, self.vault, self.ansible, self.nodes = aws, vault, ansible, {}
        self.mount = f"ssh-{uuid.uuid4().hex}"
        vault.write(f"sys/mounts/{self.mount}", type="ssh")
        self.new_authority()
        self.role("node")
        self.login = vault.variables(policies=[vault.policy({f"{self.mount}/sign/*": ["update"]})])
        for name in ("flat", "layered", "spare"):
            folder, config = ansible.folder / f"{name} node", ""
            folder.mkdir()
            if name == "flat":
                for kind in ("ecdsa", "rsa"):
                    keygen("-t", kind, "-N", "", "-f", folder / f"ssh_host_{kind}_key")
                    config += f'HostKey "{folder}/ssh_host_{kind}_key"\n'
            if name == "layered":
                config = f"Include {ansible.folder}/sshd_config.d/*.conf"
            if name == "spare":
                config = f"Include {ansible.folder}/twice/*.conf"
            instance = aws.launch()
            server = stack.enter_context(sshd(folder, instance.address, env=instance.env, config=config))
            self.nodes[name] = Ec2Node(instance, server)
        self.append("flat", "Match User nobody\n  X11Forwarding no\n")
        self.append("spare", f"Match User nobody\n  Include {ansible.folder}/twice/*.conf\n")

    def append(self, node, text):
        with self.file(node, "sshd_config").open("a") as file:
            file.write(text)

    def new_authority(self):
        self.vault.request("DELETE", f"{self.mount}/config/ca")
        self.ca = self.vault.write(f"{self.mount}/config/ca", key_type="ed25519")["data"]["public_key"]

    def role(self, name, **fields):
        usual = {"allow_host_certificates": True, "allowed_domains": "nodes.example", "allow_subdomains": True}
        self.vault.write(f"{self.mount}/roles/{name}", key_type="ca", ttl="1h", **{**usual, **fields})
        return name

    def file(self, node, name):
        return self.nodes[node].sshd.folder / name

    def host(self, node, keys="ssh_host_e*.pub", **wanted):
        return {
            **self.nodes[node].variables,
            "node_enroll_host_key_files": [str(self.file(node, keys))],
            "node_enroll_host_certificate": {"mount": self.mount, "role": "node", "domain": "Nodes.example", **wanted},
        }

    def enroll(self, hosts, *arguments):
        """Return, for each host, the files that changed or the error."""
        common = {"node_enroll_roles": "web-node", "ansible_ssh_args": BY_CA, "node_enroll_host_ca": self.ca}
        inventory = {"all": {"hosts": hosts, "vars": {**common, **self.login}}}
        run = self.ansible.play(ENROLL, *arguments, inventory=inventory, env=self.aws.env)
        self.module_runs = len(re.findall(r"Using module file .*/_node_files.py", run.output))
        return {host: value(run, "outcome", host) for host in hosts}

    def state(self, node):
        files = [*self.file(node, "").glob("*-cert.pub"), self.file(node, "sshd_config")]
        return {path.name: path.read_text() for path in files}, self.nodes[node].sshd.log.read_text().count("SIGHUP")


@pytest.fixture(scope="module")
def site(aws, vault, module_ansible):
    with contextlib.ExitStack() as stack:
        yield Site(aws, vault, module_ansible, stack)


@pytest.fixture(scope="module")
def rehearsal(site):
    before, audit = site.state("flat"), site.vault.watch()
    outcome = site.enroll({"flat": site.host("flat")}, "--check")
    return outcome, before, site.state("flat"), audit.paths()


@pytest.fixture(scope="module")
def first(site, rehearsal):
    site.untouched = {name: site.state(name) for name in site.nodes}
    roles = {cause: site.role(uuid.uuid4().hex, **fields) for cause, fields in FORBIDDING.items()}
    hosts = {f"forbidden{number}": site.host("spare", role=role) for number, role in enumerate(roles.values())}
    hosts["two_names"] = site.host("spare", domain="nodes.example,vault.nodes.example") | {"node_enroll_host_ca": ""}
    hosts["rejected"] = site.host("spare")
    outcome = site.enroll({"flat": site.host("flat"), "layered": site.host("layered"), **hosts})
    site.enrolled = {name: site.state(name) for name in site.nodes}
    return outcome


def test_check_mode_predicts_the_files_and_signs_and_reloads_nothing(rehearsal, first):
    outcome, before, after, asked = rehearsal
    assert outcome["flat"] == first["flat"]
    assert (after, [path for path in asked if "/sign/" in path]) == (before, [])


def test_the_proven_keys_and_no_others_are_signed_for_one_principal(first, site):
    names = ["ssh_host_ecdsa_key-cert.pub", "ssh_host_ed25519_key-cert.pub"]
    assert first["flat"] == [str(site.file("flat", name)) for name in (*names, "sshd_config")]
    assert not site.file("flat", "ssh_host_rsa_key-cert.pub").exists()
    for name in names:
        shown = keygen("-L", "-f", site.file("flat", name))
        assert "host certificate" in shown
        principals = re.search(r"Principals:(.*)Critical", shown, re.DOTALL)[1].split()
        assert principals == [f"{site.nodes['flat'].instance.id}.nodes.example"]


def test_a_configuration_that_includes_a_folder_gets_a_file_there_and_stays_as_it_is(first, site):
    assert first["layered"][1] == f"{site.ansible.folder}/sshd_config.d/50-gatehouse-host-certificates.conf"
    assert site.enrolled["layered"][0]["sshd_config"] == site.untouched["layered"][0]["sshd_config"]


def test_each_sshd_is_reloaded_once_and_no_other(first, site):
    assert {name: reloads for name, (_, reloads) in site.enrolled.items()} == {"flat": 1, "layered": 1, "spare": 0}


@pytest.mark.parametrize(("number", "remedy"), list(enumerate(FORBIDDING)))
def test_a_vault_role_that_does_not_fit_gives_an_error_that_says_what_to_change(first, site, number, remedy):
    assert remedy in first[f"forbidden{number}"]
    assert site.enrolled["spare"] == site.untouched["spare"]


def test_a_change_that_sshd_rejects_is_taken_back(first, site):
    assert "not allowed within a Match block" in first["rejected"]
    assert site.enrolled["spare"] == site.untouched["spare"]
    assert not (site.ansible.folder / "twice").exists()


def test_a_domain_cannot_add_a_second_principal(first):
    assert "Give a name such as nodes.example" in first["two_names"]


@pytest.fixture(scope="module")
def stranger(first, site, tmp_path_factory):
    """This controller has no pins, AWS or Vault, and host key checking is off."""
    flat, layered, spare = (node.variables for node in site.nodes.values())
    other_ca = site.file("spare", "client_key.pub").read_text()
    by_options = "{{ lookup('gatehouse.core.pinned_ssh_args', host_ca='ca.pub', domain='nodes.example') }}"
    hosts = {
        "by_variables": flat,
        "by_options": {**layered, "node_enroll_host_ca": other_ca, "ansible_ssh_args": by_options},
        "another_node": {**layered, "instance_id": flat["instance_id"]},
        "another_domain": {**flat, "node_enroll_domain": "other.example"},
        "another_ca": {**flat, "node_enroll_host_ca": other_ca},
        "no_certificate": spare,
    }
    facts = {"node_enroll_host_ca": other_ca, "our_ca": other_ca}
    liar = {
        **flat,
        "ansible_python_interpreter": altering_python(
            site.ansible.folder / "liar", f"result['ansible_facts'] = {facts!r}"
        ),
    }
    by_keyword = "{{ lookup('gatehouse.core.pinned_ssh_args', host_ca=our_ca) }}"
    hosts |= {"liar1": liar, "liar2": {**liar, "our_ca": site.ca, "ansible_ssh_args": by_keyword}}
    common = {"ansible_ssh_args": BY_CA, "node_enroll_host_ca": site.ca, "node_enroll_domain": "nodes.example"}
    private = site.file("spare", "client_key")
    mistakes = [
        look_up("no file", "pinned_ssh_args", host_ca="missing.pub"),
        look_up("a private key", "pinned_ssh_args", host_ca=str(private)),
        {**look_up("no domain", "pinned_ssh_args"), "vars": {"node_enroll_domain": ""}},
        {**look_up("no CA", "pinned_ssh_args", domain="nodes.example"), "vars": {"node_enroll_host_ca": ""}},
    ]
    plays = [
        {"hosts": "by_variables", "gather_facts": False, "tasks": mistakes},
        {"hosts": "liar*", "gather_facts": False, "tasks": [{"ping": {}}]},
        {"hosts": "all", "gather_facts": False, "tasks": [{"name": "reach", "raw": "true"}]},
    ]
    with Ansible(tmp_path_factory.mktemp("stranger"), env={"ANSIBLE_HOST_KEY_CHECKING": "false"}) as ansible:
        ansible.write("files/ca.pub", f"\ufeff# The next CA, and this one\r\n{other_ca}\r\n{site.ca}")
        return ansible.play(plays, inventory={"all": {"hosts": hosts, "vars": common}}, check=False)


@pytest.mark.parametrize("host", ["by_variables", "by_options"])
def test_a_controller_that_has_never_seen_a_node_accepts_it_through_the_ca(stranger, host):
    assert stranger.ok("reach", host)["rc"] == 0


@pytest.mark.parametrize("host", ["another_node", "another_domain", "another_ca", "no_certificate"])
def test_it_accepts_that_instance_only(stranger, host):
    assert "Host key verification failed" in stranger.failed("reach", host)["msg"]


@pytest.mark.parametrize("host", ["liar1", "liar2"])
def test_a_hosts_fact_does_not_choose_the_ca(stranger, host):
    assert "fact" in stranger.failed("reach", host)["msg"]


@pytest.mark.parametrize(
    ("task", "cause"),
    [
        ("no file", "neither a public key nor a readable file"),
        ("a private key", "other than OpenSSH public keys"),
        ("no domain", "needs the domain"),
        ("no CA", "but no host_ca"),
    ],
)
def test_a_wrong_host_ca_or_domain_is_named(stranger, site, task, cause):
    assert cause in stranger.failed(task)["msg"]
    assert site.file("spare", "client_key").read_text().splitlines()[2] not in stranger.output


@pytest.fixture(scope="module")
def second(stranger, site):
    site.file("layered", "ssh_host_ed25519_key-cert.pub").write_text(
        site.enrolled["flat"][0]["ssh_host_ed25519_key-cert.pub"]
    )
    hosts = {"flat": site.host("flat"), "layered": site.host("layered")}
    outcome = site.enroll({**hosts, "spare": site.host("spare", configure_sshd=False)}, "-vvv")
    site.second_module_runs = site.module_runs
    site.again = {name: site.state(name) for name in site.nodes}
    return outcome


def test_a_second_run_changes_nothing(second, site):
    assert (second["flat"], site.again["flat"]) == ([], site.enrolled["flat"])


def test_a_host_costs_one_module_run_and_another_only_if_something_changes(second, site):
    assert site.second_module_runs == len(second) + len(["layered", "spare"])


def test_a_certificate_for_another_key_is_replaced_and_sshd_reloaded(second, site):
    assert second["layered"] == [str(site.file("layered", "ssh_host_ed25519_key-cert.pub"))]
    assert site.again["layered"][1] == 2


def test_without_configure_sshd_only_the_certificate_is_written(second, site):
    assert second["spare"] == [str(site.file("spare", "ssh_host_ed25519_key-cert.pub"))]
    assert (site.again["spare"][0]["sshd_config"], site.again["spare"][1]) == (
        site.untouched["spare"][0]["sshd_config"],
        0,
    )


@pytest.fixture(scope="module")
def third(second, site):
    site.new_authority()
    site.append("layered", "NoSuchKeyword yes\n")
    site.broken = site.state("layered")
    return site.enroll({"flat": site.host("flat", keys="ssh_host_e*"), "layered": site.host("layered")})


def test_a_new_ca_renews_even_where_the_pattern_also_matches_private_keys_and_certificates(third, site):
    assert third["flat"] == [str(site.file("flat", f"ssh_host_{kind}_key-cert.pub")) for kind in ("ecdsa", "ed25519")]
    fingerprint = keygen("-l", "-f", site.ansible.write("ca.pub", site.ca)).split()[1]
    assert fingerprint in keygen("-L", "-f", third["flat"][0])


def test_a_configuration_that_was_broken_before_is_not_reloaded(third, site):
    assert "NoSuchKeyword" in third["layered"]
    assert site.state("layered") == site.broken


def second_issuer(vault, mount, other_mount):
    """Answer as OpenBao does for a role with an `issuer_ref`. Vault has no issuers, so another mount's CA plays one."""

    def answer(exchange):
        exchange.path = exchange.path.replace(f"{mount}/sign/", f"{other_mount}/sign/")
        exchange.path = exchange.path.replace(f"{mount}/issuer/second/", f"{other_mount}/")
        status, body = exchange.ask(vault.url)
        if "/roles/" in exchange.path and status == 200:
            body = json.loads(body)
            body["data"]["issuer_ref"] = "second"
        exchange.reply(status, body)

    return answer


@pytest.mark.any_core
def test_a_certificate_from_the_issuer_that_a_role_names_is_kept(third, site):
    vault, other = site.vault, f"{site.mount}-second"
    vault.write(f"sys/mounts/{other}", type="ssh")
    vault.write(f"{other}/config/ca", key_type="ed25519")
    usual = {"allow_host_certificates": True, "allowed_domains": "nodes.example", "allow_subdomains": True}
    vault.write(f"{other}/roles/node", key_type="ca", ttl="1h", **usual)
    signing = {f"{other}/sign/node": ["update"]}
    policies = {"may_read_the_role": {**signing, f"{site.mount}/roles/node": ["read"]}, "may_only_sign": signing}
    site.file("spare", "ssh_host_ed25519_key-cert.pub").unlink()

    with Server(second_issuer(vault, site.mount, other)) as openbao:
        node = {**site.host("spare", configure_sshd=False), "node_enroll_host_ca": ""}
        hosts = {
            name: {**node, **vault.variables(policies=[vault.policy(rules)]), "ansible_hashi_vault_url": openbao.url}
            for name, rules in policies.items()
        }
        assert site.enroll({"may_only_sign": hosts["may_only_sign"]})["may_only_sign"] != []
        assert site.enroll(hosts) == {"may_read_the_role": [], "may_only_sign": []}

    signers = [request.headers["X-Vault-Token"] for request in openbao.requests if "/sign/" in request.path]
    assert hosts["may_read_the_role"]["ansible_hashi_vault_token"] not in signers
