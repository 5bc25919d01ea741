"""What node_enroll_host_key takes, compared with what ssh-keygen prints."""

import subprocess

import pytest
from ansible_collections.gatehouse.core.plugins.plugin_utils._enroll.host_keys import fingerprint, read_expected
from ansible_collections.gatehouse.core.plugins.plugin_utils._util.errors import GatehouseError

from tests.rig import downloads

pytestmark = pytest.mark.any_core


def keygen(*arguments):
    return subprocess.check_output([downloads.program("ssh-keygen"), *arguments], text=True)


class Key:
    def __init__(self, path, key_type):
        keygen("-q", "-t", key_type, "-N", "", "-C", "root@web, rack 4", "-f", path)
        self.path, self.line = path, path.with_suffix(".pub").read_text()
        self.plain, self.listing = " ".join(self.line.split()[:2]), keygen("-lf", path)
        self.fingerprint = self.listing.split()[1]


@pytest.fixture(scope="module", params=["ed25519", "ecdsa", "rsa"])
def key(request, tmp_path_factory):
    return Key(tmp_path_factory.mktemp("keys") / "key", request.param)


def test_a_fingerprint_is_the_one_that_openssh_prints(key):
    assert fingerprint(key.plain) == key.fingerprint


def test_keys_and_fingerprints_are_read_as_they_are_pasted(key):
    assert read_expected([f"\ufeff# from the console\r\n  {key.line}\r\n"]) == ({key.plain}, set())
    assert read_expected([key.listing, f"{key.fingerprint}=\n"]) == (set(), {key.fingerprint})


def test_a_fingerprint_beside_its_key_needs_no_scan(key):
    assert read_expected([key.fingerprint, key.line]) == ({key.plain}, set())


def test_a_damaged_entry_is_refused_by_its_number(key):
    key_type, encoded = key.plain.split()
    damaged = [f"{key_type} {encoded[:-8]}", f"ssh-dss {encoded}", encoded, key.fingerprint[:-1], "MD5:aa:bb", "a.pub"]
    for entry in damaged:
        with pytest.raises(GatehouseError, match="Entry 2 of node_enroll_host_key is neither"):
            read_expected([key.line, entry])


def test_a_private_key_is_refused_and_not_quoted(key):
    with pytest.raises(GatehouseError, match="holds a private key") as error:
        read_expected([key.path.read_text()])
    assert key.path.read_text().splitlines()[1] not in str(error.value)


@pytest.mark.parametrize("texts", [[], [""], [" \n# none yet\n"]])
def test_no_key_at_all_is_an_error(texts):
    with pytest.raises(GatehouseError, match="unset or empty"):
        read_expected(texts)
