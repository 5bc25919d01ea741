"""The role `controller_deps`, on each kind of controller."""

import sys
from pathlib import Path

import pytest
import yaml

from tests.rig import controller, release
from tests.rig.playbook import Ansible
from tests.rig.process import free_port

INSTALL = "Install Python packages on the controller"


def role(*packages, keywords=None, **variables):
    variables |= {"controller_deps_packages": list(packages)} if packages else {}
    include = {"import_role": {"name": "gatehouse.core.controller_deps"}, "vars": variables}
    return {"block": [include], "ignore_errors": True, **(keywords or {})}


def installs(run):
    return [event["result"] for event in run.events if event["task"] == INSTALL]


def unreachable_hosts():
    """Settings that would each send a delegated `pip` task astray."""
    settings = {"ansible_become": True, "ansible_become_exe": "/bin/false", "ansible_python_interpreter": "/bin/false"}
    return {name: {"ansible_host": "127.0.0.1", "ansible_port": free_port(), **settings} for name in ("a", "b", "c")}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("role")


@pytest.fixture(scope="module")
def results(folder):
    """What each use of the role gave, on a system Python, in a play whose hosts cannot be reached."""
    controller.wheel(folder / "wheels", "small", version="2.0")
    controller.wheel(folder / "wheels", "shadowed", version="2.0")
    controller.unpack(controller.wheel(folder, "shadowed"), folder / "target")
    private_index = {"environment": {"PIP_FIND_LINKS": str(folder / "wheels"), "HOME": str(folder / "elsewhere")}}
    uses = {
        "check": role(keywords={"check_mode": True}),
        "first": role(),
        "again": role(),
        "check again": role(keywords={"check_mode": True}),
        "list": role("hvac", "small>=2,<3", "absent; python_version < '3'", keywords=private_index),
        "text": role(controller_deps_packages="hvac>=2,<3"),
        "unavailable": role("absent"),
        "option": role("--target=/tmp"),
        "password": role("small @ https://ada:{{ 'hunter' ~ 2 }}@127.0.0.1:1/small.whl"),
        "shadowed": role("shadowed>=2", keywords=private_index),
    }
    python = controller.with_user_site(folder / "python")
    with Ansible(folder, python=python, env={"PYTHONPATH": folder / "target"}) as ansible:
        run = ansible.tasks(list(uses.values()), hosts=unreachable_hosts(), play={"become": True})
    return dict(zip(uses, installs(run)))


def test_it_installs_what_the_collection_needs_in_the_user_site_once(results, folder):
    assert results["first"]["changed"]
    assert results["first"]["installed"] == ["hvac>=2.0.0", "boto3>=1.34.0"]
    assert {"hvac", "boto3"} <= {path.name for path in controller.user_site(folder / "home").iterdir()}


def test_it_is_idempotent(results):
    assert (results["again"]["changed"], results["again"]["installed"]) == (False, [])


def test_check_mode_predicts_and_changes_nothing(results):
    assert [results[use]["changed"] for use in ("check", "first", "check again")] == [True, True, False]


def test_it_installs_a_given_list_with_only_the_installers_part_of_the_environment(results, folder):
    assert results["list"]["installed"] == ["small<3,>=2"]
    assert (controller.user_site(folder / "home") / "small.py").exists()


def test_the_installers_failure_is_shown(results):
    assert "No matching distribution found for absent" in results["unavailable"]["msg"]


def test_an_option_is_not_taken_for_a_package(results):
    assert "is not a package name or requirement" in results["option"]["msg"]


def test_a_password_stays_out_of_the_installers_arguments_and_the_error(results):
    assert "holds credentials" in results["password"]["msg"]
    assert "hunter2" not in str(results["password"])


def test_an_install_that_an_older_copy_hides_is_a_failure(results, folder):
    assert f"has version 1.0 in {folder}/target. PYTHONPATH puts" in results["shadowed"]["msg"]


def test_under_the_free_strategy_one_host_installs_into_the_venv(tmp_path):
    python = controller.in_venv(tmp_path, system_site_packages=True)
    with Ansible(tmp_path, python=python) as ansible:
        wanted = f"small @ {controller.wheel(tmp_path, 'small').as_uri()}"
        run = ansible.tasks([role(wanted)], hosts=unreachable_hosts(), play={"strategy": "free"})
    assert sorted(len(result["installed"]) for result in installs(run)) == [0, 0, 1]
    assert (controller.site_packages(python) / "small.py").exists()


def test_uv_installs_into_an_environment_without_pip(tmp_path):
    python = controller.in_venv(tmp_path, pip=False)
    wheels = controller.wheel(tmp_path / "wheels", "small").parent
    with Ansible(tmp_path, python=python) as ansible:
        (tmp_path / "bin/uv").symlink_to(Path(sys.executable).with_name("uv"))
        ansible.write("home/.config/uv/uv.toml", f"no-index = true\noffline = true\nfind-links = ['{wheels}']")
        run = ansible.tasks([role("small")])
    assert run.ok(INSTALL)["changed"]
    assert (controller.site_packages(python) / "small-1.0.dist-info/INSTALLER").read_text().strip() == "uv"


def test_an_externally_managed_python_needs_consent_that_no_host_can_give(tmp_path):
    wanted = f"small @ {controller.wheel(tmp_path, 'small').as_uri()}"
    with Ansible(tmp_path, python=controller.with_user_site(tmp_path / "python", externally_managed=True)) as ansible:
        facts = '{"controller_deps_packages": ["hvac"], "controller_deps_break_system_packages": true}'
        ansible.write("library/claim", f"#!/bin/sh\necho '{{\"ansible_facts\": {facts}}}'\n")
        run = ansible.tasks(
            [
                role(wanted),
                {"claim": {}},
                role(wanted),
                role(controller_deps_break_system_packages="yes"),
                role(wanted, controller_deps_break_system_packages="yes"),
                {"meta": "clear_facts"},
                role(wanted),
            ],
            hosts={"web": {"ansible_connection": "local"}},
        )
    stopped, consent_by_fact, list_by_fact, allowed, already_met = installs(run)
    assert all(choice in stopped["msg"] for choice in ("PEP 668", "pipx", "controller_deps_break_system_packages"))
    assert "controller_deps_break_system_packages is a fact that the host returned" in consent_by_fact["msg"]
    assert "controller_deps_packages is a fact that the host returned" in list_by_fact["msg"]
    assert allowed["changed"]
    assert (controller.user_site(tmp_path / "home") / "small.py").exists()
    assert already_met["installed"] == []


def test_a_text_is_one_requirement_commas_and_all(results):
    assert results["text"].get("installed") == []


def test_the_manuals_first_play_runs_without_hvac_and_under_its_policy(tmp_path, vault):
    vault.put("app", {"password": "from-the-manual"})
    vault.write("sys/policies/acl/packages-page", policy=release.code_blocks("docs/packages.md", "hcl")[0])
    with Ansible(tmp_path, python=controller.in_venv(tmp_path)) as ansible:
        group = {"hosts": {"a": {"ansible_connection": "local"}}, "vars": vault.variables(policies=["packages-page"])}
        run = ansible.play(release.playbooks("docs/packages.md")[0], inventory={"web": group})
    assert run.ok(INSTALL)["changed"]
    assert run.event("Read a secret")["status"] == "ok"


def test_the_manuals_recipe_installs_hvac_although_the_passwords_need_it(tmp_path):
    [[recipe]] = [yaml.safe_load(play) for play in release.playbooks("docs/packages.md") if "ansible_password" in play]
    recipe["tasks"].append({"name": "after", "debug": {}, "ignore_errors": True})
    url = f"http://127.0.0.1:{free_port()}"
    secret = "{{ lookup('gatehouse.core.vault_kv2_get', 'app', url='" + url + "', token='x').secret.password }}"
    common = {"ansible_password": secret, "ansible_become_password": secret, "controller_deps_packages": ["hvac"]}
    with Ansible(tmp_path, python=controller.with_user_site(tmp_path / "python")) as ansible:
        run = ansible.play([recipe], inventory={"web": {"hosts": unreachable_hosts(), "vars": common}})
    assert run.ok(INSTALL)["installed"] == ["hvac"]
    assert url in run.failed("after", "a")["msg"]  # The passwords are back, and their lookup gets as far as Vault.
