"""The task vault_certificate, on a real sshd and with a real Vault."""

import os
import stat
import sys
import uuid

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import serialization

from tests.rig.aws_proofs import altering_python
from tests.rig.pki import write_key
from tests.rig.sshd import sshd
from tests.rig.steps import do, local_hosts

FORGER = """
if 'tls' in result:
    ask = ['openssl', 'req', '-new', '-key', KEY, '-subj', '/CN=web.example', '-addext', 'subjectAltName=' + SANS]
    result['tls']['certificate']['csr'] = subprocess.run(ask, capture_output=True, text=True).stdout
"""
BAD_INPUT = {
    "is no IP address": {"ip_sans": ["web.example"]},
    "cannot stand in a certificate": {"alt_names": ["a.example\n[extensions]"]},
    "1 to 64 characters": {"common_name": "a" * 60 + ".example"},
    "two files have the dest": {"dest": "~/bad/key"},
    "decimal number 400": {"key_mode": 400},
}


class Site:
    def __init__(self, vault, node, ansible):
        self.vault, self.node, self.ansible = vault, node, ansible
        self.pki = f"pki-{uuid.uuid4().hex}"
        vault.mount_pki(self.pki, key_type="any", enforce_hostnames=False, cn_validations=["disabled"])
        vault.write(f"{self.pki}/root/generate/internal", common_name="Rig CA", key_type="ec", issuer_name="other")
        self.role("narrow", allowed_domains="example", allow_subdomains=True)
        for name in ("own", "moving"):
            self.role(name, allow_any_name=True, issuer_ref="other")
        rules = {f"{self.pki}/sign/*": ["update"], f"{self.pki}/roles/moving": ["read"]}
        self.token = vault.variables(policies=[vault.policy(rules)])["ansible_hashi_vault_token"]
        ansible.trust(node)

    def role(self, name, **fields):
        self.vault.write(f"{self.pki}/roles/{name}", key_type="ec", ttl="1h", **fields)

    def task(self, name, folder=None, keywords=None, **options):
        places = {"dest": f"~/{folder or name}/crt", "key_dest": f"~/{folder or name}/key"}
        options = {"role": "any", "common_name": "web.example", "key_type": "ec", **places, **options}
        return do(name, "vault_certificate", options, **(keywords or {}))

    def run(self, *tasks):
        settings = {"url": self.vault.url, "token": self.token}
        defaults = {"group/gatehouse.core.vault": settings, "gatehouse.core.vault_certificate": {"mount": self.pki}}
        play = {"hosts": "web", "module_defaults": defaults, "handlers": [{"name": "reload", "debug": {}}]}
        hosts = {"web": self.node.variables, "other": self.node.variables}
        audit = self.vault.watch()
        run = self.ansible.tasks(list(tasks), hosts=hosts, play=play)
        return run, [path.removeprefix(f"{self.pki}/sign/") for path in audit.paths() if "/sign/" in path]

    def file(self, folder, name):
        return self.node.home / folder / name

    def chain(self, folder):
        return x509.load_pem_x509_certificates(self.file(folder, "crt").read_bytes())

    def names(self, folder):
        listed = self.chain(folder)[0].extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        return {str(name.value) for name in listed}

    def matches(self, folder):
        key = serialization.load_pem_private_key(self.file(folder, "key").read_bytes(), None)
        return key.public_key() == self.chain(folder)[0].public_key()


NAMES = {"alt_names": ["*.Web.example", "ops@web.example"], "ip_sans": ["10.0.0.5", "2001:DB8:0::5"]}
PERSON = "Zoë O'Neil/ops+1, $HOME"


@pytest.fixture(scope="module")
def site(vault, module_ansible):
    with sshd(module_ansible.folder / "node") as node:
        yield Site(vault, node, module_ansible)


@pytest.fixture(scope="module")
def first(site):
    write_key(site.file("forger", "key"))
    forger = f"KEY, SANS = {(str(site.file('forger', 'key')), 'DNS:web.example,DNS:vault.example')!r}{FORGER}"
    python = altering_python(site.ansible.folder / "forger", forger)
    return site.run(
        site.task("check", keywords={"check_mode": True}),
        site.task("web", keywords={"notify": "reload"}, key_type="rsa", key_mode="0640", **NAMES),
        site.task("person", keywords={"delegate_to": "other"}, common_name=PERSON),
        site.task("local", keywords={"delegate_to": "localhost"}, common_name="10.0.0.5"),
        *(site.task(role, role=role) for role in ("own", "moving")),
        *(site.task(name) for name in ("lost", "rotated")),
        site.task("forbidden", role="narrow", common_name="web.elsewhere"),
        site.task("forger", keywords={"vars": {"ansible_python_interpreter": python}}),
        site.task("one file", dest=str(site.file("one file", "key"))),
        *(site.task(cause, "bad", **options) for cause, options in BAD_INPUT.items()),
    )


def test_check_mode_predicts_both_files_and_makes_nothing(first, site):
    assert first[0].ok("check")["files"] == ["~/check/key", "~/check/crt"]
    assert not site.file("check", "").exists()


def test_the_certificate_is_for_the_hosts_own_key_and_the_tasks_names(first, site):
    leaf, issuer = site.chain("web")
    leaf.verify_directly_issued_by(issuer)
    assert site.matches("web")
    assert site.names("web") == {"web.example", "*.Web.example", "ops@web.example", "10.0.0.5", "2001:db8::5"}
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in site.file("web", "").iterdir()}
    assert modes == {"crt": 0o644, "key": 0o640}


def test_it_returns_the_serial_number_and_expiry_and_notifies_a_handler(first, site):
    result, leaf = first[0].ok("web"), site.chain("web")[0]
    stored = site.vault.read(f"{site.pki}/cert/{result['serial_number']}")["data"]["certificate"]
    assert x509.load_pem_x509_certificate(stored.encode()) == leaf
    assert result["expiration"] == leaf.not_valid_after_utc.timestamp()
    assert result["not_after"] == f"{leaf.not_valid_after_utc:%Y-%m-%dT%H:%M:%SZ}"
    assert first[0].ok("reload")


def test_a_common_name_may_be_any_text_and_the_task_may_be_delegated(first, site):
    assert first[0].ok("person")["changed"]
    assert [part.value for part in site.chain("person")[0].subject] == [PERSON]


def test_the_controller_itself_can_be_the_host(first, site):
    assert first[0].ok("local")["changed"]
    assert sorted(os.listdir(site.ansible.home / "local")) == ["crt", "key"]


def test_a_name_that_the_role_forbids_is_an_error_that_says_what_to_change(first):
    result = first[0].failed("forbidden")
    assert "web.elsewhere" in result["msg"]
    assert "allowed_domains" in result["msg"]
    assert (result["status"], result["reason"]) == (400, "rejected")


def test_a_name_that_the_task_did_not_give_is_not_signed(first, site):
    run, signed = first
    assert "it asks for DNS:vault.example" in run.failed("forger")["msg"]
    assert signed.count("any") == len(["web", "person", "local", "lost", "rotated"])
    assert not site.file("forger", "crt").exists()


@pytest.mark.parametrize("cause", BAD_INPUT)
def test_bad_input_is_refused_before_anything_is_made(first, site, cause):
    assert cause in first[0].failed(cause)["msg"]
    assert not site.file("bad", "").exists()


def test_a_certificate_does_not_replace_its_key_under_another_spelling(first, site):
    assert "are one file" in first[0].failed("one file")["msg"]
    assert not site.file("one file", "key").exists()


def test_hosts_that_share_a_key_file_get_certificates_for_one_key(site, ansible):
    """Each openssl waits a while for the other host's, so that the two overlap unless they take turns."""
    folder = site.file("shared", "")
    meeting = f"""\
        #!/bin/sh
        if [ $1 = genpkey ]; then
            mkdir {ansible.folder}/first || {{ touch {ansible.folder}/second; sleep 1; }}
            for try in $(seq 30); do [ -e {ansible.folder}/second ] || sleep 0.1; done
        fi
        PATH={os.defpath} exec openssl "$@"
    """
    ansible.write("bin/openssl", meeting).chmod(0o755)
    places = {"dest": f"{folder}/{{{{ inventory_hostname }}}}", "key_dest": f"{folder}/key"}
    task = site.task("shared", url=site.vault.url, token=site.token, mount=site.pki, **places)
    hosts = local_hosts(2, ansible_python_interpreter=sys.executable)
    ansible.tasks([task], hosts=hosts)
    key = serialization.load_pem_private_key((folder / "key").read_bytes(), None).public_key()
    assert [x509.load_pem_x509_certificate((folder / host).read_bytes()).public_key() for host in hosts] == [key, key]


@pytest.fixture(scope="module")
def second(first, site):
    site.file("lost", "key").unlink()
    site.file("person", "crt").chmod(0o666)
    site.role("moving", allow_any_name=True)
    site.before = {folder: site.chain(folder)[0] for folder in ("web", "own", "lost", "person")}
    outcome = site.run(
        site.task("web", keywords={"notify": "reload"}, key_mode="0640", **NAMES),
        site.task("check renamed", "web", {"check_mode": True}, key_mode="0640"),
        site.task("person", common_name=PERSON),
        *(site.task(role, role=role) for role in ("own", "moving")),
        site.task("refused", "lost", role="narrow", key_type="rsa"),
        site.task("unwritable", "lost", mode="no mode"),
    )
    site.lost = (site.file("lost", "key").exists(), site.chain("lost")[0])
    return outcome


def test_a_second_run_changes_nothing_and_check_mode_foresees_a_new_name(second, site):
    run, signed = second
    assert (run.ok("web")["changed"], run.ok("check renamed")["files"]) == (False, ["~/web/crt"])
    assert int(run.ok("web")["serial_number"].replace(":", ""), 16) == site.before["web"].serial_number
    assert signed.count("any") == len(["unwritable"])
    assert "reload" not in [event["task"] for event in run.events]


def test_a_drifted_mode_is_put_right_without_a_new_certificate(second, site):
    assert second[0].ok("person")["files"] == ["~/person/crt"]
    assert stat.S_IMODE(site.file("person", "crt").stat().st_mode) == 0o644
    assert site.chain("person")[0] == site.before["person"]


def test_a_roles_own_issuer_is_no_change_even_if_the_token_may_not_read_the_role(second, site):
    assert not second[0].ok("own")["changed"]
    assert site.chain("own")[0] == site.before["own"]


def test_a_role_that_moves_to_another_issuer_renews(second, site):
    assert second[0].ok("moving")["files"] == ["~/moving/crt"]
    assert site.chain("moving")[1] == site.chain("web")[1] != site.chain("own")[1]


def test_a_failure_leaves_no_new_key_beside_the_old_certificate(second, site):
    assert "key_type" in second[0].failed("refused")["msg"]
    assert second[0].failed("unwritable")
    assert site.lost == (False, site.before["lost"])


@pytest.fixture(scope="module")
def third(second, site):
    site.vault.write(f"{site.pki}/config/issuers", default="other")
    return site.run(
        site.task("rotated"),
        site.task("lost"),
        site.task("renamed", "own", role="own", common_name="www.example", alt_names="web.example"),
        site.task("swapped", "own", role="own", alt_names="www.example", ttl="5s"),
        site.task("expiring", "own", role="own", alt_names="www.example"),
    )[0]


def test_a_new_default_issuer_of_the_same_name_renews(third, site):
    assert third.ok("rotated")["files"] == ["~/rotated/crt"]
    site.chain("rotated")[0].verify_directly_issued_by(site.chain("own")[1])


def test_a_lost_key_is_replaced_together_with_its_certificate(third, site):
    assert third.ok("lost")["files"] == ["~/lost/key", "~/lost/crt"]
    assert site.matches("lost")
    assert sorted(os.listdir(site.file("lost", ""))) == ["crt", "key"]


@pytest.mark.parametrize("task", ["renamed", "swapped", "expiring"])
def test_a_new_name_or_near_expiry_renews_for_the_same_key(third, site, task):
    """Vault dates a certificate 30 seconds back, so one for 5 seconds is born in the last third of its life."""
    assert third.ok(task)["files"] == ["~/own/crt"]
    assert site.chain("own")[0].public_key() == site.before["own"].public_key()
