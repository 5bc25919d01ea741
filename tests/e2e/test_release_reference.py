"""What `ansible-doc` shows for each plugin and role."""

import json

import pytest
import yaml

from tests.rig import release
from tests.rig.downloads import CHECKOUT

FOLDERS = {"module": "modules", "lookup": "lookup", "filter": "filter", "callback": "callback"}
PLUGINS = [(kind, name) for kind, folder in FOLDERS.items() for name in release.plugins(folder)]


@pytest.fixture(scope="module")
def pages(module_ansible):
    """Map a kind and a name to what ansible-doc knows of it."""
    wanted = {kind: release.plugins(folder) for kind, folder in FOLDERS.items()} | {"role": release.roles()}
    found = {}
    for kind, names in wanted.items():
        command = ["ansible-doc", "--json", "--type", kind, *(f"gatehouse.core.{name}" for name in names)]
        shown = json.loads(release.call(*command, cwd=module_ansible.folder, env=module_ansible.env))
        found |= {(kind, name.removeprefix("gatehouse.core.")): page for name, page in shown.items()}
    return found


def incomplete(entries):
    """Return the options or return values, at any depth, that lack a description or a type."""
    names = []
    for name, entry in entries.items():
        if not (entry.get("description") and entry.get("type")):
            names.append(name)
        names += incomplete(entry.get("suboptions") or entry.get("options") or entry.get("contains") or {})
    return names


def faults(doc, examples):
    missing = [key for key in ("short_description", "description", "author", "version_added") if not doc.get(key)]
    return (
        missing + incomplete(doc.get("options") or {}) + ([] if any(yaml.compose_all(examples or "")) else ["examples"])
    )


def test_every_plugin_has_a_description_typed_options_and_examples(pages):
    found = {plugin: faults(pages[plugin]["doc"], pages[plugin]["examples"]) for plugin in PLUGINS}
    assert {plugin: lacks for plugin, lacks in found.items() if lacks} == {}


def test_every_plugin_that_returns_something_says_what(pages):
    returned = {plugin: pages[plugin]["return"] for plugin in PLUGINS if plugin[0] != "callback"}
    assert [plugin for plugin, values in returned.items() if not values or incomplete(values)] == []


@pytest.mark.parametrize("role", release.roles())
def test_a_role_has_argument_specs_with_examples(pages, role):
    spec = pages["role", role]["entry_points"]["main"]
    assert spec["options"]
    assert faults(spec, spec.get("examples")) == []


def test_each_action_group_lists_the_tasks_that_say_they_belong_to_it(pages):
    claimed = {}
    for name in release.plugins("modules"):
        attribute = pages["module", name]["doc"].get("attributes", {}).get("action_group", {})
        for group in attribute.get("membership", ()):
            claimed.setdefault(group.removeprefix("gatehouse.core."), set()).add(name)
    listed = yaml.safe_load((CHECKOUT / "meta/runtime.yml").read_text())["action_groups"]
    assert claimed == {group: set(names) for group, names in listed.items()}
