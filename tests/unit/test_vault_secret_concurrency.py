"""Tasks that change one secret while other hosts, or other runs, change it too."""

import socket
import threading

import pytest
from ansible_collections.gatehouse.core.plugins.plugin_utils._broker.caller import Caller
from ansible_collections.gatehouse.core.plugins.plugin_utils._vault.config.settings import settings_from
from ansible_collections.gatehouse.core.plugins.plugin_utils._vault.config.sources import Sources
from ansible_collections.gatehouse.core.plugins.plugin_utils._vault.kv import write_batch

from tests.rig.engines import DEFAULT_SETTINGS, as_settings
from tests.rig.process import wait_until
from tests.rig.proxy import Proxy, Server


def change(path, data, *, merge=True):
    return "vault_secret", {"path": path, "data": data, "merge": merge, "state": "present", "rotate": False}


class Gate(Proxy):
    """Holds the first request for a secret until `size` changes are in its queue. `later` answer the next requests."""

    def __init__(self, vault, queue, path, size, *later):
        def hold(exchange):
            self.is_holding.set()
            wait_until(lambda: len(queue._waiting) == size, "every change")
            exchange.reply(*exchange.ask(vault.url))

        super().__init__(vault.url, {f"/v1/{path}": [hold, *later]})
        self.is_holding = threading.Event()

    def writes(self):
        return [request for request in self.requests if request.method == "POST"]


@pytest.fixture
def queue(monkeypatch):
    """The queue in which the run's changes to the test's secret wait."""
    only_queue = write_batch.WriteQueue()
    monkeypatch.setattr(write_batch, "WriteQueue", lambda: only_queue)
    return only_queue


@pytest.mark.parametrize(("path", "api_path"), [("secret/app", "secret/data/app"), ("kv/app", "kv/app")])
def test_a_shared_write_carries_no_other_identity_no_check_mode_and_no_refused_data(
    vault, run, forks, queue, path, api_path
):
    reader = as_settings(vault.variables(policies=[vault.policy({api_path: ["read"]})]))["token"]
    writers = [f"host{number}" for number in range(5)]
    with Gate(vault, queue, api_path, 7) as gate:

        def merge(host, value=1, **settings):
            return forks.submit(run.task, *change(path, {host: value}), url=gate.url, **settings)

        allowed = [merge(writers[0])]
        assert gate.is_holding.wait(60)
        checked = merge("checked", check=True).result()
        denied, too_long = merge("denied", token=reader), merge("too_long", "x" * 1100000)
        allowed += map(merge, writers[1:])
        assert all(task.result()["changed"] for task in allowed)
        assert denied.result()["reason"] == "denied"
        assert "exceeds" in too_long.result()["msg"]

    assert checked["changed"]
    stored = vault.read(api_path)["data"]
    assert sorted(stored.get("data", stored)) == writers
    by_reader = [write for write in gate.writes() if write.headers["X-Vault-Token"] == reader]
    assert len(by_reader) == 1
    assert [write for write in gate.writes() if b"denied" in write.body] == by_reader


@pytest.mark.parametrize("retries", [None, 3, "3", {"total": 3, "status_forcelist": [503]}, "total=3 backoff_factor=1"])
def test_hosts_with_equal_retries_share_a_write(vault, run, forks, queue, retries):
    hosts = [f"host{number}" for number in range(6)]

    def merge(host):
        return run.task(*change("secret/app", {host: 1}), url=gate.url, retries=retries)

    with Gate(vault, queue, "secret/data/app", len(hosts)) as gate:
        assert all(result["changed"] for result in forks.map(merge, hosts))
    assert sorted(vault.get("app")) == hosts
    assert len(gate.writes()) <= 2


def test_the_order_of_the_keys_in_retries_makes_no_difference():
    one, other = (
        settings_from(Sources(DEFAULT_SETTINGS | {"url": "https://vault.invalid", "token": "t", "retries": text}, {}))
        for text in ("total=3 backoff_factor=1", "backoff_factor=1 total=3")
    )
    assert one == other


def test_hosts_that_replace_a_secret_each_get_their_own_version(vault, run, forks, queue):
    def replace(host):
        return run.task(*change("secret/app", {"by": host}, merge=False), url=gate.url)["version"]

    with Gate(vault, queue, "secret/data/app", 3) as gate:
        versions = list(forks.map(replace, "abc"))
    stored = [vault.read(f"secret/data/app?version={version}")["data"]["data"] for version in versions]
    assert stored == [{"by": "a"}, {"by": "b"}, {"by": "c"}]


def test_a_host_that_has_timed_out_is_taken_out_of_a_shared_write(vault, run, forks, queue):
    """The two that wait behind the first are told to pause for a minute, and then the worker of one hangs up."""
    connection, worker = socket.socketpair()

    def pause_the_impatient(exchange):
        if b"impatient" not in exchange.seen.body:
            return exchange.reply(*exchange.ask(vault.url))
        exchange.reply(429, {"errors": ["rate limit"]}, {"Retry-After": "60"})
        return worker.close()

    with connection, Gate(vault, queue, "secret/data/app", 3, *[pause_the_impatient] * 20) as gate:

        def merge(host, caller=None):
            return forks.submit(run.task, *change("secret/app", {host: 1}), caller=caller, url=gate.url, timeout=300)

        first = merge("first")
        assert gate.is_holding.wait(60)
        impatient = merge("impatient", Caller(connection))
        wait_until(lambda: len(queue._waiting) == 2, "the second change")
        patient = merge("patient")
        assert [task.result(30).get("changed") for task in (first, impatient, patient)] == [True, None, True]
    assert vault.get("app") == {"first": 1, "patient": 1}
    assert sum(b"impatient" in write.body for write in gate.writes()) == 1


def test_a_writer_that_comes_between_the_read_and_the_write_is_not_overwritten(vault, run):
    def read_then_intrude(exchange):
        answer = exchange.ask(vault.url)
        vault.put("app", {"theirs": 1})
        exchange.reply(*answer)

    with Proxy(vault.url, {"/data/app": [read_then_intrude]}) as proxy:
        run.task(*change("secret/app", {"ours": 1}), url=proxy.url)
    assert vault.get("app") == {"theirs": 1, "ours": 1}


def test_a_task_that_always_loses_to_another_writer_ends_in_a_conflict(vault, run, skip_time):
    def intrude(exchange):
        if exchange.command == "POST":
            vault.put("app", {"theirs": 1})
            skip_time(0.1)
        exchange.reply(*exchange.ask(vault.url))

    with Server(intrude) as proxy:
        result = run.task(*change("secret/app", {"ours": 1}), url=proxy.url, timeout=3)
    assert result["reason"] == "conflict"
    assert vault.get("app") == {"theirs": 1}
