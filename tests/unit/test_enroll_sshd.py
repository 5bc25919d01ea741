"""Which host certificates are kept, and how the command lines of real distributions' sshd are read."""

import subprocess

import pytest
from ansible_collections.gatehouse.core.plugins.module_utils._sshd_process import read_command_line
from ansible_collections.gatehouse.core.plugins.plugin_utils._delivery.host_certificate import signer_if_valid

from tests.rig import downloads
from tests.rig.sshd import generate_key

NAME = "i-1.nodes.example"
CONNECT = "AuthorizedKeysCommand /usr/share/ec2-instance-connect/eic_run_authorized_keys %u %f"


@pytest.mark.parametrize(
    ("options", "serves"),
    [
        pytest.param(["-h", "-n", NAME, "-V", "-59d:+31d"], True, id="over a third left"),
        pytest.param(["-h", "-n", NAME, "-V", "-61d:+29d"], False, id="under a third left"),
        pytest.param(["-h", "-n", f"{NAME},vault.example"], False, id="a further name"),
        pytest.param(["-h"], False, id="any name"),
        pytest.param(["-n", NAME], False, id="for a user"),
    ],
)
def test_a_host_certificate_is_kept_until_it_nears_expiry_or_no_longer_fits(tmp_path, options, serves):
    for name in ("ca", "key"):
        generate_key(tmp_path / name)
    command = [downloads.program("ssh-keygen"), "-q", "-s", "ca", "-I", "test", *options, "key.pub"]
    subprocess.run(command, cwd=tmp_path, check=True)
    ca, key, certificate = (
        " ".join((tmp_path / f"{name}.pub").read_text().split()[:2]) for name in ("ca", "key", "key-cert")
    )
    assert signer_if_valid(certificate, key, NAME) == (ca.split()[1] if serves else None)
    assert signer_if_valid(certificate, ca, NAME) is None
    assert signer_if_valid(certificate[:-40], key, NAME) is None


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        pytest.param("sshd: /usr/sbin/sshd -D [listener] 0 of 10-100 startups\0\0", [], id="Debian 12, Red Hat 9"),
        pytest.param("sshd: /usr/sbin/sshd [listener] 0 of 10-100 startups", [], id="without systemd"),
        pytest.param("/usr/sbin/sshd\0-D\0", [], id="Amazon Linux 2"),
        pytest.param(
            "/usr/sbin/sshd\0-D\0-oCiphers=aes256-ctr,aes128-ctr\0-oGSSAPIKexAlgorithms=gss-gex-sha1-,gss-group14-sha1-\0",
            [("-o", "Ciphers=aes256-ctr,aes128-ctr"), ("-o", "GSSAPIKexAlgorithms=gss-gex-sha1-,gss-group14-sha1-")],
            id="Red Hat 8",
        ),
        pytest.param(
            f"sshd: /usr/sbin/sshd -D -o {CONNECT} [listener] 1 of 10-100 startups",
            [("-o", CONNECT)],
            id="Ubuntu with EC2 Instance Connect",
        ),
        pytest.param(
            "/usr/sbin/sshd\0-E\0/var/log/sshd\0-Def\0/etc/my ssh/config\0",
            [("-f", "/etc/my ssh/config")],
            id="by hand",
        ),
    ],
)
def test_a_listeners_configuration_is_checked_with_the_flags_that_it_runs_with(text, flags):
    assert read_command_line(text) == ("/usr/sbin/sshd", flags)


@pytest.mark.parametrize("text", ["sshd: admin [priv]", "sshd: admin@notty", "sshd-session: admin@pts/0"])
def test_a_session_is_no_listener(text):
    assert read_command_line(text) is None
