"""Waiting for a node, on a clock that only sleeping moves."""

import types

import pytest
from ansible_collections.gatehouse.core.plugins.plugin_utils._enroll import admit
from ansible_collections.gatehouse.core.plugins.plugin_utils._util.errors import GatehouseError


def test_a_cause_is_shown_when_it_changes_and_every_half_minute_and_the_last_try_is_at_the_deadline(monkeypatch):
    slept, shown, tries = [], [], []
    monkeypatch.setattr(admit, "time", types.SimpleNamespace(monotonic=lambda: sum(slept), sleep=slept.append))
    monkeypatch.setattr(admit, "Display", lambda: types.SimpleNamespace(display=shown.append))

    def attempt():
        tries.append(sum(slept))
        raise admit.SilentError("No answer.", cause="refused" if sum(slept) < 40 else "denied")

    with pytest.raises(GatehouseError, match=r"Gave up after 62 seconds .* No answer") as refusal:
        admit.wait_for_boot(attempt, "web", 62)
    assert refusal.value.fields == {"reason": "unreachable"}
    assert tries == [*range(0, 61, 5), 62]
    assert shown == [
        "waiting: [web] up to 62 more seconds: refused",
        "waiting: [web] up to 32 more seconds: refused",
        "waiting: [web] up to 22 more seconds: denied",
    ]
