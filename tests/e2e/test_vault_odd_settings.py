"""No value of a setting ends in "unexpected error". trusted_urls keeps one that is an address from being reached."""

import json
import random
import re

import pytest
import yaml
from ansible_collections.gatehouse.core.plugins.doc_fragments._vault import ModuleDocFragment
from ansible_collections.gatehouse.core.plugins.plugin_utils._vault import operations
from ansible_collections.gatehouse.core.plugins.plugin_utils._vault.config import tls
from ansible_collections.gatehouse.core.plugins.plugin_utils._vault.config.settings import settings_from
from ansible_collections.gatehouse.core.plugins.plugin_utils._vault.config.sources import Sources
from ansible_collections.gatehouse.core.plugins.plugin_utils._vault.errors import VaultError
from ansible_collections.gatehouse.core.plugins.plugin_utils._vault.names import VARIABLES
from ansible_collections.gatehouse.core.plugins.plugin_utils._vault.run_state import RunState

from tests.rig import cores
from tests.rig.proxy import Server
from tests.rig.steps import do
from tests.rig.tls import issue

# With Python 3.10, even `debug` crashes on them. Old cores make bytes of a text that reads as Python.
BYTES_IN_LOOPS = cores.Feature("bytes in the arguments of a looped task", broken_in="2.16")
OPTIONS = yaml.safe_load(ModuleDocFragment.DOCUMENTATION)["options"]
# `via` names a host, which the worker resolves, and the clouds' libraries would leave this machine for the others.
SETTINGS = [name for name in OPTIONS if name not in ("via", "aws_profile", "aws_access_key", "aws_secret_key")]
TEXTS = [
    *("", " ", "x", "日本", "a\nb", "a\0b", "~\0", "~nobody/x", "/.", "..", "-1", "0", "1e99", "9" * 5000, "٣", "²"),
    *("{", "{1: 2}", "{'a': b'x'}", "{" * 300, "a=b", "total=x", "%zz", "1s1", "1" * 40 + "x", "a.", "a" * 70 + ".b"),
    *(
        "http://[",
        "http://:1",
        "http://a:b",
        "http://a..b",
        "ftp://a",
        "unix://",
        "unix:///\0",
        "socks5://",
        "http://u:é@",
    ),
]
NUMBERS = [-1, 0, 1, 10**7, 10**30]
SHAPES = [
    *(True, False, 1.5, [], ["x"], [[1]], {}, {"": ""}, {"a": None}, {"a": {"b": [1]}}, {"日本": "日本"}, {"https": 5}),
    *({"all": ["x"]}, {"Content-Length": 9}, {"total": "x"}, {"total": [1]}, {"backoff_factor": None}, {"history": 1}),
    *({"allowed_methods": 3}, {"status_forcelist": "503"}, {"status_forcelist": 0}, {"total": 1, "backoff_factor": -1}),
]
# The method under which a setting is read.
METHODS = {
    "approle": ("role_id", "secret_id", "secret_id_wrapped", "mount_point", "revoke_token"),
    "userpass": ("username", "password"),
    "kubernetes": ("kubernetes_token_path",),
    "cert": ("cert_auth_public_key", "cert_auth_private_key"),
    "generic": ("login_path", "login_data"),
    "jwt": ("jwt",),
    "aws_iam": ("region", "aws_iam_server_id", "aws_security_token"),
}


@pytest.fixture(scope="module")
def usual(tmp_path_factory):
    """Return a function that gives working settings around one, for a server that refuses a first attempt."""
    folder = tmp_path_factory.mktemp("odd")
    authority, turns = issue(folder, "ca"), iter(range(10**9))

    def answer(exchange):
        body = {"data": {"user": "app"}, "auth": {"client_token": "t", "orphan": True}}
        exchange.reply(*((200, body) if next(turns) % 2 else (412, {"errors": ["behind"]})))

    def around(name):
        method = next((method for method, names in METHODS.items() if name in names), "token")
        found = {"url": server.url, "ca_cert": str(authority.cert), "token": "t", "auth_method": method}
        found |= {"role_id": "r", "secret_id": "s", "username": "u", "password": "p", "login_path": "auth/x/login"}
        found |= {"aws_access_key": "a", "aws_secret_key": "s"}
        outranked = {"url": "ADDR$", "ca_cert": "^ca_|_CA|SSL", "token": "^token_|TOKEN"}
        found = {key: item for key, item in found.items() if not re.search(outranked.get(key, "^$"), name)}
        if "PROXY" in name or name.endswith("BAO_ADDR"):
            found["url"] = server.url
        return {key: item for key, item in found.items() if key != "token" or method == "token"}

    with Server(answer, issue(folder, "server", authority)) as server:
        yield around


@pytest.fixture(params=[*SETTINGS, *(name for name in VARIABLES if not name.startswith("BAO_"))])
def odd_requests(request, usual, monkeypatch, tmp_path):
    """For one option or variable, each odd value with the settings and the environment that hold it."""
    name = request.param
    monkeypatch.setenv("HOME", str(tmp_path))
    option, draw = OPTIONS.get(name, {"type": "str"}), random.Random(name)
    texts = [*TEXTS, *(draw.choice(TEXTS)[:50] + draw.choice(TEXTS)[:50] for _ in range(6))]
    values = {"int": NUMBERS, "bool": [True, False], "raw": [*texts, *NUMBERS, *SHAPES]}.get(option["type"], texts)
    if name == "auth_method":
        values = ["none", "token", "cert", "gcp", "generic"]
    if re.search("^ca_|_CA|SSL", name):
        # The public authorities are slow to load, and no value may name a directory of this machine.
        values = draw.sample([text for text in values if not re.search(r"/|\.\.", text)], 4)
    settings = {key: each["default"] for key, each in OPTIONS.items() if "default" in each} | usual(name)
    settings["trusted_urls"] = [usual("")["url"]]

    if name != "auth_method":
        values = option.get("choices", values)
    if name in OPTIONS:
        return [(odd, settings | {name: odd}, {}) for odd in values]
    return [(odd, settings, {name: odd}) for odd in values]


def test_the_broker_answers_any_value_of_the_right_type(odd_requests):
    run = RunState()
    for odd, settings, environment in odd_requests:
        item = {"settings": settings, "options": {"path": "kv/app"}}
        request = {"operation": "vault_read", "items": [item], "check_mode": False, "environment": environment}
        outcome = operations.perform(request, run)
        assert outcome.get("results") or outcome["fields"]["reason"], odd
        assert len(outcome.get("failure", "")) < 12_000, odd


def test_equal_values_give_equal_settings_so_that_hosts_can_share_a_login_and_a_write(odd_requests):
    def settings_or_error(settings, environment):
        try:
            return settings_from(Sources(settings, environment))
        except VaultError as error:
            return str(error)

    for odd, settings, environment in odd_requests:
        assert settings_or_error(settings, environment) == settings_or_error(settings, environment), odd


def test_a_task_answers_values_of_any_type(ansible, usual):
    draw = random.Random(12)
    scalars = [text for text in TEXTS if text not in ("/.", "..")] + NUMBERS
    cases = [usual(name) | {name: draw.choice(kind)} for name in SETTINGS for kind in (scalars, SHAPES)]
    cases = [case for case in cases if BYTES_IN_LOOPS or "{'a': b'x'}" not in case.values()]
    ansible.write("cases.json", json.dumps(cases))
    arguments = {name: f"{{{{ item.{name} | default(omit) }}}}" for case in cases for name in case}
    task = do(
        "read", "vault_read", {"path": "kv/app", **arguments}, loop="{{ lookup('file', 'cases.json') | from_json }}"
    )
    run = ansible.tasks([task], env={"ANSIBLE_HASHI_VAULT_TRUSTED_URLS": usual("")["url"]})

    results = run.failed("read")["results"]
    assert len(results) == len(cases)
    assert any("data" in result for result in results)
    surprise = re.compile("unexpected|Task failed|Traceback|broker", re.IGNORECASE)
    assert [result["msg"] for result in results if surprise.search(result.get("msg", ""))] == []


def test_a_ca_directory_that_is_a_whole_tree_is_refused_unread(tmp_path):
    for number in range(tls.MOST_FILES + 1):
        (tmp_path / str(number)).touch()
    with pytest.raises(VaultError, match="has over 2000 entries"):
        tls.tls_from(Sources({"ca_path": str(tmp_path)}, {}), logs_in=False)
