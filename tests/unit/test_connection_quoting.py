"""Text stays text: whatever is quoted for ssh, the real ssh reads back."""

import os
import shlex
import subprocess

import pytest
from ansible_collections.gatehouse.core.plugins.plugin_utils._connection import jump, ssh, ssh_config
from ansible_collections.gatehouse.core.plugins.plugin_utils._connection.resolve.chain import MAX_HOPS
from ansible_collections.gatehouse.core.plugins.plugin_utils._util.errors import GatehouseError
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.rig import downloads

pytestmark = pytest.mark.any_core

PIECES = [*" \t\"'\\%#=$`;&|*?!,~(){}<>-aé", "%h", "%%", "$(echo x)", "\\\\"]
texts = st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join)
paths = texts.filter(lambda text: "${" not in text).map("/keys/{}".format)
# ssh itself refuses other punctuation in a user on its command line.
users = st.lists(st.sampled_from([" a", "%", "%h", "\\a", "@", "#", "=", "é"]), max_size=4).map(
    lambda it: "u" + "".join(it)
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("ssh")


@pytest.fixture(scope="module")
def real_ssh(folder):
    """ssh, with no configuration unless a later -F gives one."""
    return script(folder / "ssh", f'exec {downloads.program("ssh")} -F /dev/null "$@"')


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


def target(executable, name="hop", address="127.0.0.2", user=None, key_file=None, trailing=()):
    return ssh.SshTarget(name, executable, (), True, address, 2200, user, key_file, 10, trailing)


@given(text=texts)
@settings(max_examples=60)
def test_a_quoted_word_is_read_back(real_ssh, text):
    assert ssh.evaluate(real_ssh, ["-o", f"BindInterface={ssh.quote(text)}"], "host")["bindinterface"] == [text]


@given(path=paths)
@settings(max_examples=60)
def test_a_quoted_path_is_read_back_after_tokens_are_expanded(real_ssh, path):
    assert ssh.evaluate(real_ssh, ["-o", f"ControlPath={ssh.quote_path(path)}"], "host")["controlpath"] == [path]


@pytest.mark.parametrize("text", ["a\nProxyCommand x", "a\n", "a\rb", "a\0b"])
def test_a_line_break_is_refused(text):
    with pytest.raises(GatehouseError, match="newline"):
        ssh.quote(text)


def test_a_path_that_ssh_would_expand_whatever_its_quotes_is_refused():
    with pytest.raises(GatehouseError, match="environment variable"):
        ssh.quote_path("/keys/${HOME}")


@pytest.mark.parametrize("address", ["-oProxyCommand=x", "a b", "a'b", "$(x)", "`x`", "a;b", "a\n", ""])
def test_an_address_that_could_be_more_is_refused(address):
    with pytest.raises(GatehouseError, match="neither a host name nor an IP address"):
        ssh.plain_address("web", address)


@given(identities=st.lists(st.tuples(users, paths), min_size=1, max_size=3))
@example(identities=[("u %", '/keys/it\'s "50%"')] * MAX_HOPS)
@settings(max_examples=25)
def test_each_level_of_a_nested_proxy_command_gets_its_own_words(folder, real_ssh, identities):
    # Each hop notes its arguments. Only one that has a proxy goes on to the real ssh, so no socket is opened.
    note = f'printf "%s\\0" "$@" > {folder}/$last; case "$*" in *ProxyCommand=*) exec {real_ssh} "$@";; esac'
    program = script(folder / "it's 100% ssh", f"for last; do :; done; {note}")
    hops = [
        target(program, address=f"127.0.1.{n}", user=user, key_file=key) for n, (user, key) in enumerate(identities)
    ]
    for hop in hops:
        (folder / hop.address).unlink(missing_ok=True)

    arguments = shlex.split(jump.proxy_arguments(hops))
    subprocess.run([real_ssh, *arguments, "-p", "2200", "127.0.1.99"], stdin=subprocess.DEVNULL, capture_output=True)

    for hop, onward in zip(hops, [*(hop.address for hop in hops[1:]), "127.0.1.99"]):
        words = os.fsdecode((folder / hop.address).read_bytes()).split("\0")[:-1]
        assert words[-3:] == ["-W", f"[{onward}]:2200", hop.address]
        keywords = ssh.evaluate(real_ssh, words[:-1], hop.address)
        assert (keywords["user"], keywords["identityfile"]) == ([hop.user], [hop.key_file.replace("%", "%%")])
        assert keywords["passwordauthentication"] == keywords["kbdinteractiveauthentication"] == ["no"]


def test_a_proxy_command_that_cannot_be_passed_is_refused():
    with pytest.raises(GatehouseError, match="longer than an argument may be"):
        jump.proxy_arguments([target("ssh", key_file="/" + "%" * 200)] * MAX_HOPS)


@given(name=texts, user=users, key=paths, known_hosts=paths)
@settings(max_examples=40)
def test_a_configuration_is_read_back_and_catches_no_other_host(folder, real_ssh, name, user, key, known_hosts):
    option = ("-o", f"UserKnownHostsFile={ssh.quote_path(known_hosts)}")
    hop = target(real_ssh, name, "fe80::1%lo", user, key, option)
    (config := folder / "config").write_text(ssh_config.render([(hop, target(real_ssh, "web"))]))

    def read(host):
        return ssh.evaluate(real_ssh, ["-F", str(config)], host)

    keywords = read(*read("web")["proxyjump"])
    assert [keywords[keyword] for keyword in ("hostname", "user", "identityfile", "userknownhostsfile")] == [
        ["fe80::1%lo"],
        [user],
        [key.replace("%", "%%")],
        [known_hosts],
    ]
    (config := folder / "config").write_text(ssh_config.render([(hop,)]))
    assert read("other")["hostname"] == ["other"]


def test_a_configuration_finds_relative_files_from_any_folder(real_ssh, tmp_path, monkeypatch):
    (project := tmp_path / "my 100% project").mkdir()
    monkeypatch.chdir(project)
    options = ("-i", "keys/web", "-o", "IdentityFile=~/own", "-o", "IdentityFile=%d/other")
    options += ("-o", "CertificateFile=keys/cert", "-o", "UserKnownHostsFile=known", "-o", "GlobalKnownHostsFile=none")
    (project / "keys").mkdir()
    (project / "keys/web").touch()
    (config := tmp_path / "config").write_text(ssh_config.render([(target(real_ssh, "web", trailing=options),)]))

    keywords, escaped = ssh.evaluate(real_ssh, ["-F", str(config)], "web"), str(project).replace("%", "%%")
    assert keywords["identityfile"] == [f"{escaped}/keys/web", "~/own", "%d/other"]
    assert keywords["certificatefile"] == [f"{escaped}/keys/cert"]
    assert (keywords["userknownhostsfile"], keywords["globalknownhostsfile"]) == ([f"{project}/known"], ["none"])
