"""With a registry, the role delivers only what the record shows, and records only what Vault issued to the host."""

import shutil
import uuid

import pytest
from cryptography.hazmat.primitives.serialization import load_ssh_public_identity

from tests.rig import pki
from tests.rig.sshd import sshd

ENROLL = "Enroll the node"


class Site:
    """One sshd stands for all hosts. Each has its own ID and its own folder."""

    def __init__(self, vault, node, ansible):
        self.vault, self.node, self.ansible = vault, node, ansible
        self.path = uuid.uuid4().hex
        self.mount = f"pki-{self.path}"
        vault.mount_pki(self.mount)
        vault.write(f"{self.mount}/roles/unstored", allow_any_name=True, key_type="ec", ttl="1h", no_store=True)
        vault.write(f"sys/mounts/ssh-{self.path}", type="ssh")
        vault.write(f"ssh-{self.path}/config/ca", key_type="ed25519")
        vault.write(f"ssh-{self.path}/roles/node", key_type="ca", allow_host_certificates=True, allowed_domains="*")
        for password in ("first", "second"):
            vault.put(f"{self.path}/app", {"password": password})
        vault.write(f"kv/{self.path}", password="unversioned")

    def certificate(self, name, **options):
        places = {"dest": f"~/{name}/crt", "key_dest": f"~/{name}/key"}
        return {"mount": self.mount, "role": "any", "key_type": "ec", **places, **options}

    def host(self, name, role="any", **variables):
        return {**self.node.variables, "node_enroll_certificate": self.certificate(name, role=role), **variables}

    def secrets(self, name):
        return [
            {"path": f"secret/{self.path}/app", "field": "password", "dest": f"~/{name}/password"},
            {"path": f"kv/{self.path}", "dest": f"~/{name}/app.json"},
        ]

    def enroll(self, hosts, times=1):
        common = {
            **self.vault.variables(),
            "node_enroll_attestor": "host_key",
            "node_enroll_host_key": [self.node.host_key.read_text()],
            "node_enroll_registry": f"secret/{self.path}/nodes",
        }
        play = {"hosts": "all", "gather_facts": False, "roles": ["gatehouse.core.node_enroll"]}
        return self.ansible.play([play] * times, inventory={"all": {"hosts": hosts, "vars": common}}, check=False)

    def file(self, host, name):
        return self.node.home / host / name

    def record(self, host):
        return self.vault.get(f"{self.path}/nodes/{host}")

    def serial(self, host):
        return pki.serial_number(pki.leaf(self.file(host, "crt")))

    def recorded_serials(self, host):
        return {entry["serial_number"] for entry in self.record(host)["certificates"]}


@pytest.fixture(scope="module")
def site(vault, module_ansible):
    with sshd(module_ansible.folder / "node") as node:
        yield Site(vault, node, module_ansible)


@pytest.fixture(scope="module")
def first(site):
    signed = {"mount": f"ssh-{site.path}", "role": "node", "domain": "nodes.example", "configure_sshd": False}
    site.hosts = {
        "signed": site.host(
            "signed", node_enroll_host_certificate=signed, node_enroll_host_key_files=[str(site.node.host_key)]
        ),
        "web": site.host("web", node_enroll_secrets=site.secrets("web")),
        "unstored": site.host("unstored", role="unstored"),
        "liar": site.host("liar"),
        "inventor": site.host("inventor"),
        "copier": site.host("copier"),
        "early": site.host("early", node_enroll_registry="false"),
        "late": site.host("late"),
    }
    login = site.certificate("login")
    mistakes = {
        "unregistered": site.host("unregistered", node_enroll_login=login, node_enroll_registry="false"),
        "one-role": site.host("one-role", node_enroll_login=login),
        "one-key": site.host("one-key", node_enroll_login={**login, "role": "other", "key_dest": "~/one-key/key"}),
        "wrong-size": site.host("wrong-size", node_enroll_login={**login, "role": "other", "key_bits": 4096}),
    }
    return site.enroll({**site.hosts, **mistakes})


def test_the_record_shows_each_secrets_version_and_the_certificate(first, site):
    assert first.ok(ENROLL, "web")["delivery"]["changed"]
    record = site.record("web")
    assert {(entry["path"], entry["field"], entry["version"]) for entry in record["secrets"]} == {
        (f"secret/{site.path}/app", "password", 2),
        (f"kv/{site.path}", None, None),
    }
    [entry] = record["certificates"]
    expiration = pki.leaf(site.file("web", "crt")).not_valid_after_utc.timestamp()
    assert (entry["serial_number"], entry["expiration"]) == (site.serial("web"), expiration)
    assert "unversioned" not in str(record)


def test_the_record_shows_a_host_certificate(first, site):
    assert first.ok(ENROLL, "signed")
    certificate = load_ssh_public_identity((site.node.folder / "ssh_host_ed25519_key-cert.pub").read_bytes())
    [entry] = [entry for entry in site.record("signed")["certificates"] if entry["kind"] == "ssh"]
    assert (int(entry["serial_number"], 16), entry["expiration"]) == (certificate.serial, certificate.valid_before)


@pytest.mark.parametrize(
    ("host", "cause"),
    [
        ("unregistered", "needs the registry"),
        ("one-role", "the same PKI role"),
        ("one-key", "two files have the dest"),
        ("wrong-size", "does not suit key_type"),
    ],
)
def test_an_unsafe_login_is_refused(first, site, host, cause):
    assert cause in first.failed(ENROLL, host)["msg"]
    assert not site.file("login", "").exists()


@pytest.fixture(scope="module")
def second(first, site):
    """`reader` may create its record, but not change it. `late` may not revoke, and cannot find that out before."""
    site.first_serials = {host: site.serial(host) for host in site.hosts}
    site.first_unstored = pki.leaf(site.file("unstored", "crt"))
    pki.forge(site.file("liar", "crt"), site.file("liar", "key"), pki.leaf(site.file("web", "crt")).serial_number)
    pki.forge(site.file("inventor", "crt"), site.file("inventor", "key"), 1234)
    shutil.copy(site.file("web", "crt"), site.file("copier", "crt"))
    rules = {
        f"secret/data/{site.path}/nodes/*": ["create", "read"],
        f"secret/data/{site.path}/app": ["read"],
        f"kv/{site.path}": ["read"],
        f"{site.mount}/sign/any": ["update"],
    }
    token = site.vault.variables(policies=[site.vault.policy(rules)])
    rules[f"secret/data/{site.path}/nodes/*"] = ["read", "update"]
    blind = site.vault.variables(policies=[site.vault.policy(rules)], no_default_policy=True)
    hosts = {
        **site.hosts,
        "late": site.host("late", node_enroll_rotate=True, **blind),
        "early": site.host("early"),
        "reader": site.host("reader", node_enroll_secrets=site.secrets("reader"), **token),
    }
    audit = site.vault.watch()
    run = site.enroll(hosts)
    site.written = [each["request"]["path"] for each in audit.entries() if each["request"]["operation"] != "read"]
    return run


@pytest.mark.parametrize("host", ["web", "unstored", "signed"])
def test_a_second_run_writes_nothing(second, site, host):
    assert not second.ok(ENROLL, host)["changed"]
    assert f"secret/data/{site.path}/nodes/{host}" not in site.written


def test_nothing_is_delivered_if_the_record_cannot_be_written(second, site):
    assert second.failed(ENROLL, "reader")["reason"] == "delivery_failed"
    assert (site.record("reader")["secrets"], site.record("reader")["certificates"]) == ([], [])
    assert not site.file("reader", "").exists()


@pytest.mark.parametrize("host", ["liar", "inventor", "copier"])
def test_a_serial_number_that_a_node_claims_is_not_recorded(second, site, host):
    assert second.ok(ENROLL, host)["delivery"]["files"] == [f"~/{host}/crt"]
    assert site.recorded_serials(host) == {site.first_serials[host], site.serial(host)}
    assert site.serial("web") not in site.recorded_serials(host)


def test_a_certificate_from_before_the_registry_is_recorded_and_kept(second, site):
    assert second.ok(ENROLL, "early")["delivery"]["files"] == []
    assert site.recorded_serials("early") == {site.first_serials["early"]}


@pytest.fixture(scope="module")
def third(second, site):
    hosts = {name: {**site.hosts[name], "node_enroll_rotate": True} for name in ("late", "unstored")}
    return site.enroll(hosts, times=2)


def test_the_role_rotates_once_in_a_run(third, site):
    results = [each["result"] for each in third.events if (each["task"], each["host"]) == (ENROLL, "unstored")]
    assert [result["delivery"]["files"] for result in results] == [["~/unstored/key", "~/unstored/crt"], []]
    assert pki.is_revoked(site.vault, site.mount, site.first_unstored)


def test_rotating_again_revokes_what_a_failed_rotation_left(second, third, site):
    result = second.failed(ENROLL, "late")
    assert "rotate again" in result["msg"]
    assert (result["changed"], result["delivery"]["files"]) == (True, ["~/late/key", "~/late/crt"])
    revoked = {
        serial
        for serial in site.recorded_serials("late")
        if site.vault.read(f"{site.mount}/cert/{serial}")["data"]["revocation_time"]
    }
    assert len(revoked) == 2
    assert site.recorded_serials("late") - revoked == {site.serial("late")}
