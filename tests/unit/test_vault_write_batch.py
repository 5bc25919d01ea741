"""Which changes share a write, and what each of them is told. The secret is kept in memory, with check-and-set."""

import threading
import types

import pytest
from ansible_collections.gatehouse.core.plugins.plugin_utils._vault.errors import CancelledError, VaultError
from ansible_collections.gatehouse.core.plugins.plugin_utils._vault.kv import store
from ansible_collections.gatehouse.core.plugins.plugin_utils._vault.kv.desired_state import DesiredState
from ansible_collections.gatehouse.core.plugins.plugin_utils._vault.kv.write_batch import (
    Change,
    WriteQueue,
    select_batch,
    write_batch,
)
from ansible_collections.gatehouse.core.plugins.plugin_utils._vault.mounts import Mount

from tests.rig.process import wait_until

PLACE = store.Place(Mount("secret", "kv", 2), "app")


class Client:
    check_mode = is_cancelled = False

    def __init__(self, login, timeout):
        self.settings = types.SimpleNamespace(login=login, timeout=timeout)

    def on_behalf_of(self, _others):
        return self

    def wait(self, _seconds):
        pass


class Secret:
    def __init__(self):
        self.versions = [{"old": 1}]
        self.before_write = lambda _data: None

    def read(self, _client, _place):
        return store.Stored(self.versions[-1], len(self.versions))

    def write(self, client, place, data, replacing):
        self.before_write(data)
        if replacing.version != len(self.versions):
            return None
        self.versions.append(data)
        return self.read(client, place)


@pytest.fixture
def secret(monkeypatch):
    secret = Secret()
    monkeypatch.setattr(store, "read", secret.read)
    monkeypatch.setattr(store, "write", secret.write)
    return secret


def change(data=None, *, login="deploy", timeout=60, **options):
    options = {"state": "present", "data": data, "merge": True, **options}
    return Change(Client(login, timeout), DesiredState.from_options(options))


def write_all(changes):
    while waiting := [each for each in changes if not each.outcome]:
        write_batch(select_batch(waiting), PLACE)


def fail(error):
    def raise_it(_data):
        raise error

    return raise_it


def test_merges_of_one_login_share_a_batch():
    first, stranger, replacement, second = (
        change({"a": 1}),
        change({"b": 1}, login="other"),
        change({"c": 1}, merge=False),
        change({"d": 1}),
    )
    assert select_batch([first, stranger, replacement, second]) == [first, second]


def test_only_equal_replacements_share_a_batch():
    one, true, same = (change({"a": value}, merge=False) for value in (1, True, 1))
    assert select_batch([one, true, same]) == [one, same]


def test_each_change_of_a_batch_sees_the_secret_as_at_its_place_in_the_queue(secret):
    changes = [change({"a": 1}), change({"old": 1}), change({"a": 1}), change({"b": 2})]
    write_all(changes)
    assert secret.versions == [{"old": 1}, {"old": 1, "a": 1, "b": 2}]
    assert [each.outcome.before != each.outcome.after for each in changes] == [True, False, False, True]
    assert [each.outcome.stored.version for each in changes] == [2, 1, 2, 2]


def test_a_batch_without_a_change_writes_nothing(secret):
    write_all([change({"old": 1})])
    assert len(secret.versions) == 1


def test_a_batch_generates_a_field_once(secret):
    changes = [change(generate={"pw": {}}) for _host in range(3)]
    write_all(changes)
    assert {each.outcome.after["pw"] for each in changes} == {secret.versions[1]["pw"]}


def test_after_a_conflict_the_batch_is_applied_to_what_the_other_writer_stored(secret):
    intrusions = [{"theirs": 1}]
    secret.before_write = lambda _data: intrusions and secret.versions.append(intrusions.pop())
    ours = change({"ours": 1})
    write_all([ours])
    assert (secret.versions[-1], ours.conflicts) == ({"theirs": 1, "ours": 1}, 1)


def test_data_that_vault_refuses_fails_only_its_own_change(secret):
    refusal = VaultError("too long", status=400)
    secret.before_write = lambda data: "bad" in data and fail(refusal)(data)
    changes = [change({key: 1}) for key in ("a", "b", "bad", "c", "d")]
    write_all(changes)
    assert [each.outcome is refusal for each in changes] == [False, False, True, False, False]
    assert secret.versions[-1].keys() == {"old", "a", "b", "c", "d"}


@pytest.mark.parametrize(("reason", "has_answered"), [("denied", True), ("unreachable", False)])
def test_any_other_error_reaches_the_whole_batch(secret, reason, has_answered):
    error = VaultError("no", reason=reason)
    secret.before_write = fail(error)
    batch = [change({"a": 1}), change({"b": 1})]
    assert write_batch(batch, PLACE) == has_answered
    assert [each.outcome for each in batch] == [error, error]


def test_a_cancelled_task_leaves_the_batch_and_the_others_go_on(secret):
    stays, leaves = change({"stays": 1}), change({"leaves": 1})
    leaves.client.is_cancelled = True
    secret.before_write = lambda data: "leaves" in data and fail(CancelledError())(data)
    write_all([stays, leaves])
    assert isinstance(leaves.outcome, CancelledError)
    assert secret.versions[-1] == {"old": 1, "stays": 1}


def test_those_that_arrive_during_a_write_share_the_next_one_unless_they_give_up(secret):
    queue, writing, proceed = WriteQueue(), threading.Event(), threading.Event()
    secret.before_write = lambda _data: (writing.set(), proceed.wait())
    threads = [threading.Thread(target=queue.process, args=(change({key: 1}), PLACE), daemon=True) for key in "abcd"]
    threads[0].start()
    assert writing.wait(60)
    for thread in threads[1:]:
        thread.start()
    wait_until(lambda: len(queue._waiting) == len(threads), "every change")
    impatient = change({"impatient": 1}, timeout=0)
    queue.process(impatient, PLACE)
    proceed.set()
    for thread in threads:
        thread.join(60)
    assert impatient.outcome is None
    assert [sorted(version) for version in secret.versions[1:]] == [["a", "old"], ["a", "b", "c", "d", "old"]]
