"""A written configuration leads where the command line leads, in the eyes of Debian's ssh and of a newer one."""

import os
import re
import shlex
import subprocess

import pytest
from ansible import constants
from ansible_collections.gatehouse.core.plugins.plugin_utils._connection import ssh, ssh_config
from ansible_collections.gatehouse.core.plugins.plugin_utils._util.errors import GatehouseError
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.rig import downloads

ADDRESS = "127.0.0.3"
USERS_CONFIG = """\
Host 127.0.0.1
    IdentityFile /keys/gate
Host inner
    HostName 127.0.0.4
    ProxyJump gate@127.0.0.1:2222
Host 127.0.0.5
    UserKnownHostsFile "/my hosts/known" relative # Two files.
Host 127.0.0.6
    GlobalKnownHostsFile "/one two"
Host 127.0.0.7
    GlobalKnownHostsFile /one two
"""
FLAGS = """
    -C | -4 | -A | -X | -q | -tt | -N | -g | -e^A | -e# | -e\\\\ | '-e ' | '-e"' | -enone | -w1:2 | -b127.0.0.2 | -D1080
    -R9000 | -R127.0.0.1:9001 | -R0:a:1 | -R:3:a:1 | '-R/a b%%:/c %h' | '-L80:/x y' | '-L/l m:h:80' | -L[::1]:81:[::1]:2
    '-L/a:[/b:c]' | -Jgate@127.0.0.1:2222 | -Ja@b@[::1],ssh://c@inner:3 | -J%n-gate | -caes128-ctr
"""
OPTIONS = """
    ProxyCommand=nc %n %p %%n | ProxyCommand=ssh -W '[%h]:%p' "a b" # c | ProxyCommand=none | ProxyUseFdpass=yes
    RemoteCommand=date +%%s %n "a  b" | LocalCommand=echo %n %% | KnownHostsCommand=/bin/keys %k "%H"
    IdentityFile=/keys/%n | IdentityFile="/my keys/%k#1" | IdentityFile=~/%h%% | IdentityFile=none | IdentitiesOnly=yes
    CertificateFile="/a b/%n" | IdentityAgent="/a b/%n%%" | IdentityAgent=SSH_AUTH_SOCK | IdentityAgent=$AGENT
    UserKnownHostsFile="/a b" /c%%%n | UserKnownHostsFile=none | GlobalKnownHostsFile="/a b%" ~/c | UpdateHostKeys=yes
    RevokedHostKeys="/a b%%" | HostKeyAlias="a b" | StrictHostKeyChecking=accept-new | VerifyHostKeyDNS=ask
    BatchMode=yes | ServerAliveInterval=0 | ServerAliveInterval=1m | RekeyLimit=1G 1h | IPQoS=af21 none
    SendEnv="A B" C | AddKeysToAgent=confirm 5m | PermitRemoteOpen=a:1 b:2 | StreamLocalBindMask=077 | LogLevel=ERROR
    HostKeyAlgorithms=^ssh-rsa | KexAlgorithms=-ecdh* | PubkeyAuthentication=host-bound | Tunnel=ethernet
    XAuthLocation="/my x/auth" | PKCS11Provider="/my lib.so" | User="a b" | HostName=%h.invalid | ConnectTimeout=0
    ObscureKeystrokeTiming=interval:80 | ObscureKeystrokeTiming=no | ChannelTimeout=session=5m direct-tcpip=1h
    Tag="a b" | VersionAddendum=a  b | WarnWeakCrypto=no | GSSAPIKeyExchange=yes | ForwardX11Timeout=0
"""
FLAG_WORDS = [tuple(shlex.split(flag)) for flag in re.split(r" \| |\n +", FLAGS.strip())]
OPTION_WORDS = [("-o", option) for option in re.split(r" \| |\n +", OPTIONS.strip())]


@pytest.fixture(scope="module", params=["debian", "conda-forge"])
def program(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ssh")
    (folder / "users_config").write_text(USERS_CONFIG)
    real = "/usr/bin/ssh" if request.param == "debian" else downloads.conda("sshd") / "bin/ssh"
    (folder / "ssh").write_text(f'#!/bin/sh\nexec {real} -F {folder}/users_config -oIgnoreUnknown=* "$@"\n')
    (folder / "ssh").chmod(0o755)
    return folder / "ssh"


def target(program, *options, name="web", address=ADDRESS):
    return ssh.SshTarget(name, str(program), (), True, address, None, None, None, None, options)


def written(program, *targets):
    (file := program.with_name("config")).write_text(ssh_config.render([(it,) for it in targets]))
    return file


def meaning(program, *arguments):
    """Return the lines of `ssh -G`, with the name on the command line filled in for the tokens that stand for it."""
    done = subprocess.run([program, "-G", *arguments], capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 0, done.stderr
    host, *lines = done.stdout.replace("compression UNKNOWN", "compression yes").splitlines()
    tokens = dict.fromkeys(["%n"] if "\nhostkeyalias " in done.stdout else ["%n", "%k"], host.split()[1])
    return [re.sub("%.", lambda token: tokens.get(token[0], token[0]), line) for line in lines]


def check(program, options):
    file = written(program, target(program, *options))
    assert meaning(program, "-F", file, "web") == meaning(program, *options, ADDRESS)


@pytest.mark.any_core
def test_each_option_means_the_same_in_the_file(program):
    wrong = []
    for options in FLAG_WORDS + OPTION_WORDS:
        try:
            check(program, options)
        except (AssertionError, GatehouseError) as error:
            wrong.append(f"{options}: {str(error)[:150]}")
    assert not wrong, "\n".join(wrong)


@pytest.mark.any_core
@given(drawn=st.lists(st.sampled_from(FLAG_WORDS + OPTION_WORDS), min_size=4, max_size=14, unique=True))
@settings(max_examples=40)
def test_drawn_options_mean_the_same_in_the_file(program, drawn):
    # ssh takes -J only once, and not after a ProxyCommand.
    proxies = [words for words in drawn if re.match("-J|ProxyCommand", words[-1])]
    check(program, [word for words in drawn if words not in proxies[1:] for word in words])


def test_a_users_jump_host_has_its_own_block_with_its_key(program):
    file = written(program, target(program, "-o", "ProxyJump=inner"))
    assert "Host gate\n" not in file.read_text()
    for jump in (["inner"], ["-l", "gate", "-p", "2222", "127.0.0.1"]):
        assert meaning(program, "-F", file, *jump) == meaning(program, *jump)


def test_a_jump_host_is_not_taken_for_the_inventory_host_of_its_name(program):
    namesake = target(program, name="inner", address="127.0.0.9")
    file = written(program, target(program, "-J", "me@inner:2"), namesake)
    assert "proxyjump me@inner-hop1:2" in meaning(program, "-F", file, "web")
    assert meaning(program, "-F", file, "inner-hop1") == meaning(program, "inner")
    assert "hostname 127.0.0.9" in meaning(program, "-F", file, "inner")


@pytest.mark.parametrize(
    ("address", "options", "line"),
    [
        (ADDRESS, ["-o", "UserKnownHostsFile=one two"], "UserKnownHostsFile {0}/one {0}/two"),
        (ADDRESS, ['-oUserKnownHostsFile "one two"'], 'UserKnownHostsFile "{0}/one two"'),
        ("127.0.0.5", [], 'UserKnownHostsFile "/my hosts/known" {0}/relative'),
        (ADDRESS, ["-o", "IdentityAgent=agent"], "IdentityAgent {0}/agent"),
        (ADDRESS, ["-L", "here/a:there/b"], "localforward {0}/here/a there/b"),
    ],
)
def test_paths_keep_their_bounds_and_their_folder(program, monkeypatch, address, options, line):
    monkeypatch.chdir(program.parent)
    assert (
        f"    {line.format(os.getcwd())}\n" in written(program, target(program, *options, address=address)).read_text()
    )


@pytest.mark.parametrize(
    ("address", "options", "complaint"),
    [
        (ADDRESS, ["-L", "/a /b:/c"], "localforward of host 'web' cannot be written"),
        (ADDRESS, ["-e", "\udce9"], "escapechar of host 'web' cannot be written"),
        ("127.0.0.6", [], "GlobalKnownHostsFile of host 'web' cannot be written"),
        ("127.0.0.6", ["-o", "GlobalKnownHostsFile=/one two"], None),
        (ADDRESS, ["-o", f"CertificateFile={constants.DEFAULT_LOCAL_TMP}/c"], "CertificateFile .* temporary directory"),
        (ADDRESS, ["-o", f"ProxyCommand=via {constants.DEFAULT_LOCAL_TMP}/c"], "ProxyCommand .* temporary directory"),
        (ADDRESS, ["-o", f"ControlPath={constants.DEFAULT_LOCAL_TMP}/c"], None),
    ],
)
def test_only_what_cannot_be_written_faithfully_is_refused_by_name(program, address, options, complaint):
    host = target(program, *options, address=address)
    if complaint:
        with pytest.raises(GatehouseError, match=complaint):
            written(program, host)
    else:
        assert f"hostname {address}" in meaning(program, "-F", written(program, host), "web")
