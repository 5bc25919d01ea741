"""When vault_certificate replaces a key, and what it leaves behind when it fails."""

import os
import re
import shutil
import sys
import uuid

import pytest

from tests.rig import pki
from tests.rig.proxy import Proxy
from tests.rig.steps import do, local_hosts

HOST = {"ansible_python_interpreter": sys.executable}
REVOKED = ("revoked", "revoked and renamed", "revoked with CRLF", "revoked without a last newline")


class Site:
    """A PKI engine, and a host with one folder for each case."""

    def __init__(self, vault, ansible):
        self.vault, self.ansible, self.mount = vault, ansible, f"pki-{uuid.uuid4().hex}"
        self.root = ansible.folder / "host"
        vault.mount_pki(self.mount)
        self.role("narrow", allow_any_name=False)
        self.role("unstored", no_store=True)
        self.role("rsa", key_type="rsa")
        self.role("p384", key_bits=384)
        self.role("hidden-p384", key_bits=384)
        sign = {f"{self.mount}/sign/*": ["update"], f"{self.mount}/roles/p384": ["read"]}
        self.signer = self.token(sign)
        self.revoker = self.token({**sign, f"{self.mount}/revoke": ["update"]})

    def token(self, rules):
        return self.vault.variables(policies=[self.vault.policy(rules)])["ansible_hashi_vault_token"]

    def role(self, name, **fields):
        self.vault.write(
            f"{self.mount}/roles/{name}", **{"allow_any_name": True, "key_type": "ec", "ttl": "1h", **fields}
        )

    def issue(self, folder, role="any", **fields):
        """Give the host a key and a certificate from Vault, and return the certificate."""
        issued = self.vault.write(f"{self.mount}/issue/{role}", **{"common_name": "web.example", **fields})["data"]
        self.key(folder).parent.mkdir(parents=True)
        self.key(folder).write_text(issued["private_key"] + "\n")
        self.key(folder).chmod(0o600)
        self.crt(folder).write_text(f"{issued['certificate']}\n{issued['issuing_ca']}\n")
        return pki.leaf(self.crt(folder))

    def task(self, name, folder=None, keywords=None, **options):
        places = {"dest": str(self.crt(folder or name)), "key_dest": str(self.key(folder or name))}
        settings = {"url": self.vault.url, "token": self.revoker, "mount": self.mount, "role": "any"}
        options = {**settings, "common_name": "web.example", "key_type": "ec", **places, **options}
        return do(name, "vault_certificate", options, **(keywords or {}))

    def run(self, *tasks, hosts=1, **options):
        return self.ansible.tasks(list(tasks), hosts=local_hosts(hosts, **HOST), **options)

    def key(self, folder):
        return self.root / folder / "key"

    def crt(self, folder):
        return self.root / folder / "crt"

    def snapshot(self, folder):
        """Return all that a failure could change in a folder."""
        return {
            path.name: (path.lstat().st_mode, path.lstat().st_ino, path.exists() and path.read_bytes())
            for path in (self.root / folder).iterdir()
        }

    def is_revoked(self, certificate):
        return pki.is_revoked(self.vault, self.mount, certificate)

    def has_new_pair(self, folder, old):
        """Tell whether the folder holds only a new key and a valid certificate for it."""
        new = pki.leaf(self.crt(folder))
        assert sorted(os.listdir(self.root / folder)) == ["crt", "key"]
        assert pki.public_key(self.key(folder)) == new.public_key()
        return new.public_key() != old.public_key() and not self.is_revoked(new)


@pytest.fixture(scope="module")
def site(vault, module_ansible):
    return Site(vault, module_ansible)


@pytest.fixture(scope="module")
def faults(site):
    site.old = {name: site.issue(name) for name in REVOKED}
    site.old["revoked unstored"] = site.issue("revoked unstored", "unstored")
    for folder in site.old:
        site.vault.write(f"{site.mount}/revoke", certificate=site.crt(folder).read_text().partition("\n-----BEGIN")[0])
    with_crlf, unterminated = site.crt("revoked with CRLF"), site.crt("revoked without a last newline")
    with_crlf.write_bytes(with_crlf.read_bytes().replace(b"\n", b"\r\n"))
    unterminated.write_text(unterminated.read_text().partition("\n-----BEGIN")[0])
    site.issue("kept unstored", "unstored")
    site.issue("removed")
    pki.write_key(site.key("shared key"), 0o640)
    site.issue("targets")
    for folder in ("refused link", "link"):
        (site.root / folder).mkdir()
        site.key(folder).symlink_to(site.key("targets"))
        site.crt(folder).symlink_to(site.root / "nowhere")
    site.issue("killed")
    pki.write_key(leftover := site.root / "killed/.key.new-ec256-0123")
    os.utime(leftover, (0, 0))
    site.before = {folder: site.snapshot(folder) for folder in ("shared key", "refused link", "targets")}
    return site.run(
        site.task("check revoked", "revoked", {"check_mode": True}),
        site.task("revoked", token=site.signer),
        site.task("revoked and renamed", common_name="www.example"),
        site.task("revoked with CRLF"),
        site.task("revoked without a last newline"),
        site.task("revoked unstored", role="unstored"),
        site.task("kept unstored", role="unstored"),
        site.task("shared key", role="narrow"),
        site.task("refused link", role="narrow"),
        site.task("link"),
        site.task("killed"),
        site.task("follows", role="p384"),
        site.task("too small", "new/too small", role="hidden-p384"),
        site.task("too small again", role="hidden-p384"),
        site.task("advised", "too small again", role="hidden-p384", key_bits=384),
        site.task("too small and kept", "killed", role="p384", common_name="www.example"),
        site.task("advised to rotate", "killed", role="p384", common_name="www.example", rotate=True),
        site.task("other type", "removed", role="rsa", common_name="www.example"),
        {"file": {"path": str(site.key("removed")), "state": "absent"}},
        site.task("advised to remove", "removed", role="rsa", common_name="www.example", key_type="rsa"),
        site.task("unicode", common_name="bücher.example.com"),
        site.task("punycode", common_name="xn--bcher-kva.example.com"),
    )


@pytest.mark.parametrize("folder", [*REVOKED, "revoked unstored"])
def test_a_revoked_certificate_is_replaced_together_with_its_key(faults, site, folder):
    assert faults.ok(folder)["files"] == [str(site.key(folder)), str(site.crt(folder))]
    assert site.has_new_pair(folder, site.old[folder])


def test_check_mode_foresees_that(faults):
    assert faults.ok("check revoked")["files"] == faults.ok("revoked")["files"] != []


def test_a_certificate_that_vault_does_not_store_is_kept(faults):
    assert not faults.ok("kept unstored")["changed"]


@pytest.mark.parametrize("folder", ["shared key", "refused link"])
def test_a_refusal_changes_no_file(faults, site, folder):
    assert "not allowed by this role" in faults.failed(folder)["msg"]
    assert site.snapshot(folder) == site.before[folder]


def test_a_refusal_leaves_no_key_and_no_folder_on_a_new_host(faults, site):
    assert faults.failed("too small")
    assert not (site.root / "new").exists()


def test_success_replaces_symbolic_links_and_leaves_their_targets(faults, site):
    assert faults.ok("link")["changed"]
    assert [path.is_symlink() for path in (site.key("link"), site.crt("link"))] == [False, False]
    assert pki.leaf(site.crt("link")).public_key() == pki.public_key(site.key("targets"))
    assert site.snapshot("targets") == site.before["targets"]
    assert not (site.root / "nowhere").exists()


def test_a_key_that_a_killed_run_left_is_removed(faults, site):
    assert not faults.ok("killed")["changed"]
    assert sorted(os.listdir(site.root / "killed")) == ["crt", "key"]


def test_a_new_key_has_the_size_of_a_role_that_can_be_read(faults, site):
    assert faults.ok("follows")
    assert pki.public_key(site.key("follows")).key_size == 384


def test_the_advice_for_a_key_that_is_too_small_works(faults, site):
    assert "key_bits" in faults.failed("too small again")["msg"]
    assert "rotate" in faults.failed("too small and kept")["msg"]
    assert faults.ok("advised")
    assert faults.ok("advised to rotate")
    assert [pki.public_key(site.key(folder)).key_size for folder in ("too small again", "killed")] == [384, 384]


def test_the_advice_for_a_key_of_another_type_works(faults, site):
    assert re.search("Make key_type and .* agree.* or remove it", faults.failed("other type")["msg"])
    assert faults.ok("advised to remove")
    assert pki.public_key(site.key("removed")).key_size == 2048


def test_a_name_that_is_not_ascii_is_refused_and_its_punycode_is_signed(faults, site):
    assert "xn--bcher-kva.example.com" in faults.failed("unicode")["msg"]
    assert faults.ok("punycode")
    assert pki.leaf(site.crt("punycode")).subject.rfc4514_string() == "CN=xn--bcher-kva.example.com"


@pytest.fixture(scope="module")
def rotations(site):
    names = ("plain", "neighbour", "copied", "forged", "self-signed", "denied", "unwritable", "pair")
    site.old = {**getattr(site, "old", {}), **{name: site.issue(name) for name in names}}
    site.old["unstored"] = site.issue("unstored", "unstored")
    shutil.copy(site.crt("neighbour"), site.crt("copied"))
    pki.forge(site.crt("forged"), site.key("forged"), site.old["neighbour"].serial_number)
    pki.forge(site.crt("self-signed"), site.key("self-signed"), 1234)
    second = {"dest": str(site.root / "second.crt"), "common_name": "second.example"}
    site.unrotated = {folder: site.snapshot(folder) for folder in ("denied", "unwritable")}
    return site.run(
        site.task("check", "plain", {"check_mode": True}, rotate=True),
        site.task("plain", rotate=True),
        site.task("again", "plain/../plain", rotate=True),
        *(site.task(name, rotate=True) for name in ("copied", "forged", "self-signed")),
        site.task("unstored", role="unstored", rotate=True),
        site.task("denied", rotate=True, token=site.signer),
        site.task("unwritable", rotate=True, mode="no mode"),
        site.task("second certificate", "pair", **second),
        site.task("pair", rotate=True),
        site.task("second certificate rotated", "pair", rotate=True, **second),
    )


@pytest.mark.parametrize("folder", ["plain", "unstored"])
def test_a_rotation_replaces_key_and_certificate_and_revokes_the_old_one(rotations, site, folder):
    assert rotations.ok(folder)["files"] == [str(site.key(folder)), str(site.crt(folder))]
    assert site.has_new_pair(folder, site.old[folder])
    assert site.is_revoked(site.old[folder])


def test_check_mode_foresees_a_rotation_and_does_not_use_it_up(rotations):
    assert rotations.ok("check")["files"] == rotations.ok("plain")["files"] != []


def test_a_key_is_rotated_once_in_a_run_under_any_spelling(rotations):
    assert not rotations.ok("again")["changed"]
    assert rotations.ok("again")["serial_number"] == rotations.ok("plain")["serial_number"]


def test_two_certificates_that_share_a_key_are_both_revoked_and_get_the_one_new_key(rotations, site):
    old = site.vault.read(f"{site.mount}/cert/{rotations.ok('second certificate')['serial_number']}")["data"]
    assert old["revocation_time"] > 0
    assert site.is_revoked(site.old["pair"])
    assert site.has_new_pair("pair", site.old["pair"])
    assert pki.leaf(site.root / "second.crt").public_key() == pki.public_key(site.key("pair"))


@pytest.mark.parametrize("folder", ["copied", "forged", "self-signed"])
def test_a_host_cannot_have_anothers_certificate_revoked(rotations, site, folder):
    assert "is not revoked" in rotations.ok(folder).get("warnings", [rotations.output])[0]
    assert site.has_new_pair(folder, site.old[folder])
    assert not site.is_revoked(site.old["neighbour"])


@pytest.mark.parametrize(("folder", "cause"), [("denied", "Allow update on pki-.*/revoke"), ("unwritable", "mode")])
def test_a_rotation_that_fails_changes_no_file_and_revokes_nothing(rotations, site, folder, cause):
    assert re.search(cause, rotations.failed(folder)["msg"])
    assert site.snapshot(folder) == site.unrotated[folder]
    assert not site.is_revoked(site.old[folder])


def test_a_rotation_works_with_the_policy_that_its_refusal_asks_for(rotations, site):
    path = re.search(r"Allow update on (\S+)\.$", rotations.failed("denied")["msg"])[1]
    token = site.token({f"{site.mount}/sign/any": ["update"], path: ["update"]})
    old = site.issue("allowed")
    assert site.run(site.task("allowed", rotate=True, token=token)).ok("allowed")
    assert site.is_revoked(old)


def test_hosts_that_are_delegated_to_one_file_rotate_it_once_even_without_the_broker(site):
    old, audit = site.issue("delegated"), site.vault.watch()
    task = site.task("delegated", keywords={"delegate_to": "host0"}, rotate=True)
    run = site.run(task, hosts=3, env={"GATEHOUSE_BROKER": "false"})
    assert sorted(event["result"]["changed"] for event in run.events) == [False, False, True]
    assert [audit.paths().count(f"{site.mount}/{path}") for path in ("sign/any", "revoke")] == [1, 1]
    assert site.has_new_pair("delegated", old)


def test_a_revocation_that_fails_after_the_install_gives_a_command_that_works(site):
    """Without the default policy, a token cannot ask what it may do. So the task finds out only at the end."""
    old = site.issue("late")
    policy = site.vault.policy({f"{site.mount}/sign/any": ["update"]})
    token = site.vault.variables(policies=[policy], no_default_policy=True)["ansible_hashi_vault_token"]
    result = site.run(site.task("late", rotate=True, token=token)).failed("late")
    assert result["changed"]
    assert site.has_new_pair("late", old)
    path, serial = re.search(r"vault write (\S+) serial_number=(\S+)", result["msg"]).groups()
    site.vault.write(path, serial_number=serial)
    assert site.is_revoked(old)


def test_a_second_try_in_the_run_revokes_what_the_first_left_and_keeps_the_new_key(site):
    old = site.issue("retried")
    policy = site.vault.policy({f"{site.mount}/sign/any": ["update"]})
    token = site.vault.variables(policies=[policy], no_default_policy=True)["ansible_hashi_vault_token"]
    audit = site.vault.watch()
    run = site.run(
        *(site.task(name, "retried", rotate=True, token=token) for name in ("denied", "denied again")),
        *(site.task(name, "retried", rotate=True) for name in ("allowed", "once more")),
    )
    assert "is not revoked" in run.failed("denied again")["msg"]
    assert [run.ok(name)["changed"] for name in ("allowed", "once more")] == [True, False]
    assert (site.is_revoked(old), site.has_new_pair("retried", old)) == (True, True)
    assert audit.paths().count(f"{site.mount}/sign/any") == 1


def test_a_size_that_does_not_suit_the_type_is_refused_before_a_key_is_made(site):
    result = site.run(site.task("unsuitable", key_bits=4096)).failed("unsuitable")
    assert "key_bits 4096 does not suit key_type ec" in result["msg"]
    assert not site.key("unsuitable").parent.exists()


def test_a_key_that_is_lost_while_vault_signs_fails_the_task_and_running_it_again_works(site):
    def remove_key_and_sign(exchange):
        [pending] = (site.root / "lost").iterdir()
        pending.unlink()
        exchange.reply(*exchange.ask(site.vault.url))

    with Proxy(site.vault.url, {"/sign/any": [remove_key_and_sign]}) as proxy:
        run = site.run(site.task("lost", url=proxy.url), site.task("again", "lost"))
    assert "was changed while Vault was signing. Run the task again." in run.failed("lost")["msg"]
    assert run.ok("again")["changed"]
    assert pki.leaf(site.crt("lost")).public_key() == pki.public_key(site.key("lost"))


def test_a_role_whose_certificates_cannot_be_parsed_is_named_and_works_once_its_extension_is_mended(site):
    site.role("odd", key_usage=["EncipherOnly"])  # X.509 allows that only beside KeyAgreement.
    task = site.task("odd", role="odd")
    assert "Check what the PKI role 'odd' adds to its subject and extensions" in site.run(task).failed("odd")["msg"]
    site.role("odd", key_usage=["EncipherOnly", "KeyAgreement"])
    assert site.run(task).ok("odd")["changed"]
