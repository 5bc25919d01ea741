"""Every plugin loads, and has its documentation, on a controller with neither hvac nor boto3."""

import json
import subprocess

import pytest

from tests.rig import controller, downloads
from tests.rig.playbook import Ansible

PLUGINS = downloads.CHECKOUT / "plugins"
DOCUMENTED = {"callback": "callback", "filter": "filter", "lookup": "lookup", "modules": "module"}
LOAD = """
import importlib, importlib.util, sys
from ansible.plugins.loader import init_plugin_loader
init_plugin_loader()
for name in sys.argv[1:]:
    importlib.import_module(f"ansible_collections.gatehouse.core.plugins.{name}")
print([name for name in ("hvac", "boto3", "botocore", "requests") if importlib.util.find_spec(name)])
"""


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    folder = tmp_path_factory.mktemp("absent")
    with Ansible(folder, python=controller.in_venv(folder, pip=False)) as ansible:
        yield ansible


def test_every_plugin_loads(bare):
    names = [f"{path.parent.name}.{path.stem}" for path in PLUGINS.glob("*/*.py") if path.parent.name != "plugin_utils"]
    assert "lookup.vault_kv2_get" in names
    assert subprocess.check_output([bare.python, "-Ic", LOAD, *names], env=bare.env, text=True) == "[]\n"


def test_ansible_doc_reads_every_plugin_and_role(bare):
    output = bare.run("doc", "--metadata-dump", "gatehouse.core", record=False).output
    documented = json.JSONDecoder().raw_decode(output, output.index("{\n"))[0]["all"]
    for folder, kind in DOCUMENTED.items():
        # One file can hold several filters, each with a YAML file of documentation.
        files = PLUGINS.glob(f"{folder}/[a-z]*.{'yml' if kind == 'filter' else 'py'}")
        assert {f"gatehouse.core.{file.stem}" for file in files} <= documented[kind].keys()
        assert [name for name, entry in documented[kind].items() if not entry.get("doc")] == []
    assert documented["role"]["gatehouse.core.controller_deps"]["entry_points"]["main"]["options"]
