"""Which records `terminated: true` selects, for what EC2 says."""

import pytest
from ansible_collections.gatehouse.core.plugins.plugin_utils._registry import changes, terminated
from ansible_collections.gatehouse.core.plugins.plugin_utils._registry.record import Record

pytestmark = pytest.mark.any_core


def instance(node_id):
    return Record(node_id, "enrolled", attestor="aws", attributes={"account_id": "1", "region": "us-east-1"})


def test_an_instance_is_gone_only_if_ec2_twice_does_not_show_it(monkeypatch):
    states = {"late": iter([None, "running"]), "gone": iter([None, None])}

    def ask(_service, question):
        return {"account_id": "1", "states": {node_id: next(states[node_id]) for node_id in question["ids"]}}

    monkeypatch.setattr(terminated, "ask", ask)
    monkeypatch.setattr(terminated, "SECOND_LOOK", 0)
    assert terminated.find_terminated([instance("late"), instance("gone")], {}, pytest.fail) == ["gone"]


def test_a_terminated_instance_is_selected_again_until_its_withdrawal_is_complete():
    unfinished, finished = (changes.withdrawn(instance(name), "terminated", None, 1) for name in ("first", "second"))
    finished = changes.cleaned_up(finished, finished, (), is_complete=True)
    by_id = changes.withdrawn(instance("third"), "id", None, 1)
    assert terminated.find_terminated([unfinished, finished, by_id], {}, pytest.fail) == ["first"]
