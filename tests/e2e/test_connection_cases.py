"""Observed cases of Ansible's precedence. Each holds for the spec, and still holds for Ansible."""

import json
from pathlib import Path

import pytest

from tests.rig.connection import handed_to_ssh, install_recording_ssh, some, spec_task

CASES = json.loads((Path(__file__).parents[1] / "data/connection-cases.json").read_text())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_the_spec_is_what_ansible_was_seen_to_use(ansible, case):
    install_recording_ssh(ansible, "ssh", "ssh-a", "ssh-b")
    keywords, expected = case.get("task", {}), case["expect"]
    tasks = [
        spec_task("own", keywords),
        spec_task("by name", keywords, host=case["host"]),
        {"name": "real", "raw": "true", **keywords},
    ]
    run = ansible.tasks(
        tasks,
        *case.get("cli", []),
        play={"hosts": case["host"], **case.get("play", {})},
        **some(case, case.keys() & {"inventory", "cfg", "env"}),
    )

    own = run.ok("own")
    assert some(own["spec"], expected) == expected
    assert "unknown" not in own["sources"].values()
    if "delegate_to" not in keywords:
        assert some(run.ok("by name"), ["spec", "sources"]) == some(own, ["spec", "sources"])
    if expected["transport"] == "ssh":
        assert some(handed_to_ssh(run.ok("real"))[0], expected) == expected
