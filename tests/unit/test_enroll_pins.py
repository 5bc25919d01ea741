"""The file of pins, and the ssh options that enforce one."""

import concurrent.futures
import os
import shlex

import pytest
from ansible_collections.gatehouse.core.plugins.plugin_utils._connection import ssh
from ansible_collections.gatehouse.core.plugins.plugin_utils._enroll.known_hosts import KnownHosts
from ansible_collections.gatehouse.core.plugins.plugin_utils._enroll.pinning import Pin

from tests.rig import downloads

KEY, OTHER_KEY = "ssh-ed25519 AAAA", "ssh-rsa BBBB"


@pytest.fixture
def pins(tmp_path, monkeypatch, ansible):
    monkeypatch.setenv("ANSIBLE_SSH_CONTROL_PATH_DIR", ansible.env["ANSIBLE_SSH_CONTROL_PATH_DIR"])
    return KnownHosts(str(tmp_path / 'new "folder" 100%h/pins'))


def test_concurrent_hosts_lose_no_line(pins):
    with concurrent.futures.ThreadPoolExecutor(20) as pool:
        list(pool.map(lambda number: pins.pin(f"i-{number}", [KEY, OTHER_KEY], f"web{number}"), range(60)))
    assert [pins.keys(f"i-{number}") for number in range(60)] == [{KEY, OTHER_KEY}] * 60


def test_a_name_leads_to_the_instance_as_which_it_was_last_enrolled(pins):
    for instance_id in ("i-1", "i-2", "i-1"):
        assert not pins.holds(instance_id, [KEY], "web one\n*")
        pins.pin(instance_id, [KEY], "web one\n*")
        assert pins.instance_of("web one\n*") == instance_id
    assert len(pins.path.read_text().splitlines()) == 2


def test_a_key_that_is_no_longer_proven_goes_under_every_name(pins):
    pins.pin("i-1", [KEY, OTHER_KEY], "public")
    pins.pin("i-1", [OTHER_KEY], "private")
    assert pins.keys("i-1") == {OTHER_KEY}
    assert pins.holds("i-1", [OTHER_KEY], "public")


def arrives_at(*arguments):
    return ssh.evaluate(str(downloads.program("ssh")), ["-F", os.devnull, *arguments], "127.0.0.1")


@pytest.mark.parametrize(
    "option",
    [
        "StrictHostKeyChecking=accept-new",
        "UserKnownHostsFile=/other",
        "GlobalKnownHostsFile=/other",
        "HostKeyAlias=other",
        "KnownHostsCommand=/other",
        "VerifyHostKeyDNS=yes",
        "NoHostAuthenticationForLocalhost=yes",
        "ControlPath=/other",
    ],
)
def test_a_loosening_option_loses_after_the_pin_and_is_noticed_before_it(pins, option):
    pin = Pin(pins, "i-1")
    ours = shlex.split(pin.ssh_args("node"))
    assert pin.faults(arrives_at(*ours, "-o", option)) == []
    assert [fault.split()[0] for fault in pin.faults(arrives_at("-o", option, *ours))] == [option.partition("=")[0]]


def test_new_keys_share_no_connection_with_old_ones(pins):
    sockets = set()
    for key in (KEY, OTHER_KEY):
        pins.pin("i-1", [key], "web")
        sockets.update(arrives_at(*shlex.split(Pin(pins, "i-1").ssh_args("node")))["controlpath"])
    assert len(sockets) == 2


def test_connections_are_not_shared_where_the_socket_would_have_too_long_a_path(pins, tmp_path, monkeypatch):
    monkeypatch.setenv("ANSIBLE_SSH_CONTROL_PATH_DIR", str(tmp_path / ("long" * 30)))
    assert "controlpath" not in arrives_at(*shlex.split(Pin(pins, "i-1").ssh_args("node")))
