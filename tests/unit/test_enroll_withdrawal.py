"""Which hosts the gate blocks once the run has withdrawn a node."""

import types

import pytest
from ansible_collections.gatehouse.core.plugins.plugin_utils._enroll import gate, withdrawal
from ansible_collections.gatehouse.core.plugins.plugin_utils._enroll.known_hosts import KnownHosts
from ansible_collections.gatehouse.core.plugins.plugin_utils._util.errors import GatehouseError

OLD, NEW, KEY = "i-0aaaaaaaaaaaaaaaa", "i-0bbbbbbbbbbbbbbbb", "ssh-ed25519 AAAA"
ENROLMENT = types.SimpleNamespace(action=gate.ACTION)


class Run:
    def __init__(self, folder):
        self.gate, self.pins = (
            gate.Gate(inventory=types.SimpleNamespace(_loader=None)),
            KnownHosts(str(folder / "pins")),
        )

    def withdraw(self, node_id, host=None):
        return withdrawal.cut_off(node_id, host, str(self.pins.path))

    def start_enrolling(self, host):
        self.gate.polled()
        self.gate.queued(host, ENROLMENT)

    def finish_enrolling(self, host, node_id):
        self.gate.registered(host, {gate.REGISTER: {"node": {"id": node_id}}})

    def is_blocked(self, host, **variables):
        self.gate.polled()
        return "ansible_ssh_executable" in self.gate.overruling(host, None, variables)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setattr(withdrawal, "run_directory", lambda: str(tmp_path))
    monkeypatch.setattr(gate, "regroup", lambda *_: None)
    monkeypatch.setattr(gate, "count_role_run", lambda *_, **__: None)
    return Run(tmp_path)


@pytest.mark.parametrize(
    ("node_id", "host", "variables", "blocked"),
    [
        ("db", "db", {}, True),
        ("db", "recorded", {}, True),
        ("db", "other", {}, False),
        ("db", "other", {"node_enroll_id": "db"}, True),
        ("db", "recorded", {"node_enroll_id": "rebuilt"}, False),
        ("db", "recorded", {"node_enroll_id": "{{ name }}"}, True),
        ("db", "recorded", {"instance_id": NEW}, True),
        (OLD, "other", {"instance_id": OLD}, True),
        (OLD, "other", {"node_enroll_instance_id": OLD}, True),
        (OLD, "recorded", {}, True),
        (OLD, "recorded", {"instance_id": NEW}, False),
        (OLD, "recorded", {"instance_id": NEW, "ansible_facts": {"instance_id": NEW}}, True),
    ],
)
def test_a_host_that_this_run_has_not_enrolled_is_known_by_its_id_or_its_name(run, node_id, host, variables, blocked):
    assert not run.is_blocked(host, **variables)
    run.withdraw(node_id, "recorded")
    assert run.is_blocked(host, **variables) is blocked


def test_every_name_in_the_file_of_pins_is_blocked_and_only_that_pin_is_removed(run):
    for node_id, host in [(OLD, "public"), (OLD, "private"), (OLD, "replaced"), (NEW, "replaced")]:
        run.pins.pin(node_id, [KEY], host)
    assert [run.withdraw(OLD), run.withdraw(OLD)] == [True, False]
    assert [host for host in ("public", "private", "replaced") if run.is_blocked(host)] == ["public", "private"]
    assert run.pins.path.read_text() == f"{NEW} {KEY} replaced\n"


def test_a_node_is_blocked_even_if_its_pin_cannot_be_removed(run):
    run.pins.path.mkdir()
    with pytest.raises(GatehouseError, match="Cannot keep pinned host keys"):
        run.withdraw("db")
    assert run.is_blocked("db")


def test_a_withdrawal_beats_an_enrolment_that_was_under_way_but_not_one_that_starts_later(run):
    run.start_enrolling("host")
    run.withdraw("db")
    run.finish_enrolling("host", "db")
    assert run.is_blocked("host")
    run.start_enrolling("host")
    run.finish_enrolling("host", "db")
    assert not run.is_blocked("host")
