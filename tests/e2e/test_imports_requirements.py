"""`controller_deps_requirements`: a requirements file, which the installer reads by itself."""

import hashlib
import sys
from pathlib import Path

import pytest

from tests.rig import controller
from tests.rig.playbook import Ansible

INSTALL = "Install Python packages on the controller"
UNTIDY = "\ufeff# Für den Controller\r\n\r\nsmall>=1,<2  # why\r\n-r more.txt\r\nabsent; python_version < '3'\r\n"
CHECK = {"check_mode": True}


def role(file, *packages, keywords=None, **variables):
    variables |= {"controller_deps_requirements": file, "controller_deps_packages": list(packages)}
    include = {"import_role": {"name": "gatehouse.core.controller_deps"}, "vars": variables}
    return {"block": [include], "ignore_errors": True, **(keywords or {})}


def use(ansible, uses):
    """Return the role's result for each use. `small` has two versions, and `needy` brings `needed`."""
    wheels = ansible.folder / "wheels"
    for name in ("small", "needed", "beside"):
        controller.wheel(wheels, name)
    controller.wheel(wheels, "small", version="2.0")
    controller.wheel(wheels, "Needy-One", {}, headers="Requires-Dist: needed\n")
    ansible.write("files/untidy.txt", "").write_bytes(UNTIDY.encode())
    ansible.write("files/more.txt", "").write_text("needy.one\n", encoding="utf-16")
    run = ansible.tasks(list(uses.values()), env={"PIP_FIND_LINKS": wheels})
    return dict(zip(uses, (event["result"] for event in run.events if event["task"] == INSTALL)))


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("requirements")
    digest = hashlib.sha256(controller.wheel(folder / "wheels", "hashed").read_bytes()).hexdigest()
    with Ansible(folder, python=controller.with_user_site(folder / "python")) as ansible:
        ansible.write("hashed.txt", f"hashed==1.0 --hash=sha256:{digest}\n")
        ansible.write("home/empty.txt", "# Nothing yet\n")
        ansible.write("wrong.txt", "two words\n")
        uses = {
            "check": role("untidy.txt", keywords=CHECK),
            "first": role("untidy.txt", "beside"),
            "again": role("untidy.txt", "beside"),
            "check again": role("untidy.txt", keywords=CHECK),
            "conflict": role("untidy.txt", "small>=2"),
            "hashed": role(str(folder / "hashed.txt"), "hashed>=1"),
            "empty": role("~/empty.txt"),
            "wrong": role("wrong.txt"),
            "missing": role("missing.txt"),
            "lines": role("", "# A comment"),
        }
        return use(ansible, uses)


def test_a_file_with_a_bom_comments_and_an_include_is_installed_and_then_the_list(results):
    assert results["first"]["changed"]
    assert results["first"]["installed"] == ["needed==1.0", "needy-one==1.0", "small==1.0", "beside"]


def test_a_file_that_is_met_or_empty_changes_nothing(results):
    outcomes = [(results[name]["changed"], results[name]["installed"]) for name in ("again", "check again", "empty")]
    assert outcomes == [(False, [])] * 3


def test_check_mode_predicts_what_the_file_installs(results):
    assert results["check"]["changed"]
    assert results["check"]["installed"] == results["first"]["installed"][:-1]


def test_the_list_cannot_override_the_files_pins(results):
    assert "conflicting dependencies" in results["conflict"]["msg"]
    assert "Set controller_deps_packages to []" in results["conflict"]["msg"]


def test_a_file_with_hashes_can_meet_the_list(results):
    assert results["hashed"]["installed"] == ["hashed==1.0"]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("wrong", "Invalid requirement: 'two words'"),
        ("missing", "controller_deps_requirements names missing.txt, which is not on the controller"),
        ("lines", "A requirements file goes in controller_deps_requirements"),
    ],
)
def test_a_mistake_is_named(results, name, words):
    assert words in results[name]["msg"]


def test_uv_predicts_and_installs_a_file(tmp_path):
    with Ansible(tmp_path, python=controller.in_venv(tmp_path, pip=False)) as ansible:
        (tmp_path / "bin/uv").symlink_to(Path(sys.executable).with_name("uv"))
        ansible.write("home/.config/uv/uv.toml", f"no-index = true\noffline = true\nfind-links = ['{tmp_path}/wheels']")
        uses = {"check": role("untidy.txt", keywords=CHECK), "first": role("untidy.txt"), "again": role("untidy.txt")}
        installed = [result["installed"] for result in use(ansible, uses).values()]
    assert installed == [["needed==1.0", "needy-one==1.0", "small==1.0"]] * 2 + [[]]


def test_an_externally_managed_python_needs_consent_only_while_the_file_is_not_met(tmp_path):
    with Ansible(tmp_path, python=controller.with_user_site(tmp_path / "python", externally_managed=True)) as ansible:
        allowed = role("untidy.txt", controller_deps_break_system_packages=True)
        results = use(ansible, {"stopped": role("untidy.txt"), "allowed": allowed, "met": role("untidy.txt")})
    assert "PEP 668" in results["stopped"]["msg"]
    assert (len(results["allowed"]["installed"]), results["met"]["installed"]) == (3, [])


def test_check_mode_expects_a_change_where_pip_is_too_old_to_predict(tmp_path):
    python = controller.in_venv(tmp_path, pip=False)
    # Before 22.2, as on RHEL 9. Such a pip cannot run on the newest Python.
    old_pip = {"pip/__init__.py": "", "pip/__main__.py": "import optparse; optparse.OptionParser().parse_args()"}
    controller.unpack(controller.wheel(tmp_path, "pip", old_pip), controller.site_packages(python))
    with Ansible(tmp_path, python=python) as ansible:
        [result] = use(ansible, {"check": role("untidy.txt", keywords=CHECK)}).values()
    assert result["installed"] == [f"{tmp_path}/files/untidy.txt"]


def test_a_host_chooses_neither_the_file_nor_the_index(tmp_path):
    with Ansible(tmp_path, python=controller.with_user_site(tmp_path / "python")) as ansible:
        facts = f'{{"controller_deps_requirements": "untidy.txt", "links": "{tmp_path}/wheels"}}'
        ansible.write("library/claim", f"#!/bin/sh\necho '{{\"ansible_facts\": {facts}}}'\n")
        hosts = {"web": {"ansible_connection": "local", "links": "/nowhere"}}
        by_fact = {"import_role": {"name": "gatehouse.core.controller_deps"}, "ignore_errors": True}
        index = role("", "small", keywords={"environment": {"PIP_FIND_LINKS": "{{ links }}"}})
        run = ansible.tasks([{"claim": {}}, by_fact, index], hosts=hosts)
    file, links = (event["result"]["msg"] for event in run.events if event["task"] == INSTALL)
    assert "controller_deps_requirements" in file
    assert "PIP_FIND_LINKS" in links
    assert ["fact" in file, "fact" in links] == [True, True]
    assert not controller.user_site(tmp_path / "home").exists()
