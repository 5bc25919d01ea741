"""Nothing is stored but what the play said: not for a task that has ended, and not bytes that JSON would spoil."""

import threading

import pytest

from tests.rig import tls
from tests.rig.proxy import Proxy, Server, forward
from tests.rig.steps import do, evaluate

CALLBACK = {"ANSIBLE_CALLBACKS_ENABLED": "gatehouse.core.controller"}
BINARY = "{{ '/v8AgA==' | b64decode }}"


def test_nothing_more_is_sent_for_a_task_that_has_timed_out(ansible, vault):
    """Each write is held at another step until its task has ended, and the play then waits for it to arrive."""
    ended = threading.Event()

    def held(answer):
        return lambda exchange: (ended.wait(120), answer(exchange))

    class SlowHandshake(Proxy):
        def finish_request(self, *arguments):
            ended.wait(120)
            super().finish_request(*arguments)

    faults = {
        "/kv/limited": [held(lambda exchange: exchange.reply(429, {"errors": []}, {"Retry-After": "1"}))],
        "/kv/redirected": [held(lambda exchange: exchange.reply(307, headers={"Location": vault.url + exchange.path}))],
        "/login": [held(forward)],
    }
    pair = tls.issue(ansible.folder, "slow", vault.ca)
    hook = Server(lambda exchange: (ended.set(), exchange.reply(200)))
    with Proxy(vault.url, faults) as proxy, SlowHandshake(vault.url, tls_pair=pair) as slow, hook:
        hosts = {
            "limited": vault.variables() | {"ansible_hashi_vault_url": proxy.url},
            "redirected": vault.variables() | {"ansible_hashi_vault_url": proxy.url},
            "logging-in": vault.approle() | {"ansible_hashi_vault_url": proxy.url},
            "connecting": vault.variables() | {"ansible_hashi_vault_url": slow.url},
        }
        arguments = {"path": "kv/{{ inventory_hostname }}", "data": {"a": "abandoned"}, "timeout": 200}
        tasks = [
            do("warm", "vault_read", {"path": "sys/health", "url": vault.url, "auth_method": "none"}, run_once=True),
            do("write", "vault_write", {**arguments, "ca_cert": str(vault.ca.cert)}, timeout=4),
            evaluate("release", f"lookup('ansible.builtin.url', '{hook.url}')", run_once=True),
            {"ansible.builtin.pause": {"seconds": 3}},
        ]
        local = {name: {"ansible_connection": "local", **variables} for name, variables in hosts.items()}
        run = ansible.tasks(tasks, hosts=local, env=CALLBACK)

    assert [proxy.count(path) for path in faults] == [1, 1, 1]
    for name in hosts:
        run.failed("write", name)
        assert vault.request("GET", f"kv/{name}").status_code == 404, name


@pytest.fixture(scope="module")
def run(module_ansible, vault):
    tasks = [
        do("value", "vault_secret", {"path": "secret/binary", "data": {"keytab": BINARY}}),
        do("check", "vault_write", {"path": "kv/binary", "data": {"a": [BINARY]}}, check_mode=True),
        do("path", "vault_write", {"path": f"kv/{BINARY}", "data": {"a": 1}}),
        do("bytes", "vault_write", {"path": "kv/binary", "data": {"a": b"\xfe\xff"}}),
        do("text", "vault_write", {"path": "kv/not-binary", "data": {"a": "é 日本 🔑"}}),
    ]
    return module_ansible.tasks(tasks, variables=vault.variables())


@pytest.mark.parametrize("case", ["value", "check", "path", "bytes"])
def test_bytes_that_are_not_utf8_are_refused(run, vault, case):
    assert "Store it as base64" in run.failed(case)["msg"]
    assert [vault.request("GET", path).status_code for path in ("secret/data/binary", "kv/binary")] == [404, 404]


def test_text_in_any_script_is_stored_as_it_is(run, vault):
    assert vault.read("kv/not-binary")["data"] == {"a": "é 日本 🔑"}
