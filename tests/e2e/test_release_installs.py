"""Each way to install, into a new venv outside the checkout and with no package index.

ansible-galaxy installs beside ansible-core alone, so there the README's first play must bring hvac.
"""

import json
import os
import shutil
import sys
import tarfile
from pathlib import Path

import pytest
import tomli
import yaml

from tests.rig import controller, release
from tests.rig.downloads import CHECKOUT
from tests.rig.playbook import Ansible

COLLECTION = "ansible_collections/gatehouse/core"
SHIPPED = ("COPYING", "README.md", "docs/", "meta/", "playbooks/", "plugins/", "roles/")
METADATA = {"FILES.json", "MANIFEST.json", "galaxy.yml"}
LITTER = (
    ".ansible/tmp/file",
    ".mypy_cache/3.11/cache.json",
    ".rig/vault/bin/vault",
    ".venv-2.22/pyvenv.cfg",
    ".venv/pyvenv.cfg",
    "dist/older.whl",
    "plugins/.ruff_cache/CACHEDIR.TAG",
    "plugins/plugin_utils/__pycache__/__init__.cpython-311.pyc",
    "venv/pyvenv.cfg",
)
INSTALL = "Install Python packages on the controller"
TASKS = """
    - ansible.builtin.import_role:
        name: gatehouse.core.controller_deps
    - name: vault
      ansible.builtin.debug:
        msg: "{{ lookup('gatehouse.core.vault_secret', 'secret/installs', field='word') == 'open-sesame' }}"
    - name: packages
      ansible.builtin.debug:
        msg: "{{ query('gatehouse.core.python_package', 'hvac', 'boto3') | map(attribute='path') }}"
    - name: spec
      gatehouse.core.connection_spec:
    - name: verify
      gatehouse.core.aws_node_verify:
        node_roles: [web-node]
"""


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A clone in which somebody has run `make test`."""
    folder = release.clone(tmp_path_factory.mktemp("source"))
    for name in LITTER:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("litter")
    (folder / ".venv/python").symlink_to(sys.executable)
    (folder / ".rig/plugins").symlink_to("../plugins")
    return folder


@pytest.fixture(scope="module")
def tarball(source):
    return release.make_dist(source)


@pytest.fixture(scope="module")
def web(tmp_path_factory, aws, vault):
    vault.put("installs", {"word": "open-sesame"})
    with release.web_servers(tmp_path_factory.mktemp("nodes"), aws, "web1") as servers:
        yield servers


def with_galaxy(folder, *arguments, cwd=None):
    python = release.new_venv(folder / "venv", "ansible-core")
    command = [python.with_name("ansible-galaxy"), "collection", "install", "--offline", *arguments]
    release.call(*command, cwd=cwd or folder, env={"HOME": str(folder / "home")})
    return python, folder / "home/.ansible/collections" / COLLECTION


def with_pip(folder, requirement):
    python = release.new_venv(folder / "venv")
    release.call(sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", requirement, cwd=folder)
    return python, controller.site_packages(python) / COLLECTION


def galaxy_tarball(folder, source, tarball):
    return with_galaxy(folder, tarball)


def galaxy_git(folder, source, tarball):
    return with_galaxy(folder, f"git+{source.as_uri()}")


def galaxy_requirements(folder, source, tarball):
    wanted = {"collections": [{"name": f"git+{source.as_uri()}", "type": "git"}]}
    (folder / "requirements.yml").write_text(yaml.safe_dump(wanted))
    return with_galaxy(folder, "-r", "requirements.yml")


def galaxy_used_checkout(folder, source, tarball):
    return with_galaxy(folder, ".", cwd=source)


def pip_wheel_of_used_checkout(folder, source, tarball):
    release.call(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, ".", cwd=source)
    [wheel] = folder.glob("*.whl")
    return with_pip(folder, wheel)


def pip_git(folder, source, tarball):
    return with_pip(folder, f"git+{source.as_uri()}")


def files(folder, names):
    """Map each of the names to its content, and to whether it is a program."""
    return {name: ((folder / name).read_bytes(), os.access(folder / name, os.X_OK)) for name in names}


def shipped(source):
    return {name for name in release.call("git", "ls-files", cwd=source).splitlines() if name.startswith(SHIPPED)}


def run_first_play(ansible, vault):
    """Run it as printed: with no inventory, and a token that may read that one secret."""
    vault.put("app", {"password": "from-the-readme"})
    token = vault.variables(policies=[vault.policy({"secret/data/app": ["read"]})])["ansible_hashi_vault_token"]
    audit = vault.watch()
    playbook = ansible.write("first.yml", release.playbooks("README.md")[0])
    run = ansible.run("playbook", playbook, env={"VAULT_ADDR": vault.url, "VAULT_TOKEN": token})
    assert {event["status"] for event in run.events} == {"ok"}, run.output
    assert "secret/data/app" in audit.paths()
    return run


def test_the_tarball_holds_the_collection_and_no_venv_server_or_cache(source, tarball):
    with tarfile.open(tarball) as archive:
        assert {member.name for member in archive if not member.isdir()} - METADATA == shipped(source)


def test_the_collection_depends_on_no_other(tarball):
    with tarfile.open(tarball) as archive:
        assert json.load(archive.extractfile("MANIFEST.json"))["collection_info"]["dependencies"] == {}


def test_pip_and_ansible_are_given_the_same_requirements():
    core = "ansible-core" + yaml.safe_load((CHECKOUT / "meta/runtime.yml").read_text())["requires_ansible"]
    for_pip = tomli.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert for_pip == [core.removesuffix(".0"), *(CHECKOUT / "meta/requirements.txt").read_text().split()]


@pytest.mark.parametrize("role", release.roles())
def test_a_role_names_the_same_oldest_core(role):
    oldest = yaml.safe_load((CHECKOUT / f"roles/{role}/meta/main.yml").read_text())["galaxy_info"][
        "min_ansible_version"
    ]
    assert f">={oldest}.0" == yaml.safe_load((CHECKOUT / "meta/runtime.yml").read_text())["requires_ansible"]


@pytest.mark.parametrize(
    "install",
    [
        galaxy_tarball,
        galaxy_git,
        pytest.param(galaxy_requirements, marks=pytest.mark.any_core),
        galaxy_used_checkout,
        pip_wheel_of_used_checkout,
        pytest.param(pip_git, marks=pytest.mark.any_core),
    ],
)
def test_an_installed_copy_is_whole_runs_the_readmes_first_play_and_verifies(
    install, tmp_path, source, tarball, web, aws, vault
):
    python, installed = install(tmp_path, source, tarball)
    found = {str(path.relative_to(installed)) for path in installed.rglob("*") if not path.is_dir()}
    by_galaxy = install.__name__.startswith("galaxy")
    expected = {name for name in shipped(source) if by_galaxy or not name.endswith("/__pycache__")}
    assert files(installed, found - METADATA) == files(source, expected)

    [node], inventory = web
    with Ansible(tmp_path, python=python, env={**release.offline_pip(), "ANSIBLE_COLLECTIONS_PATH": None}) as ansible:
        first = run_first_play(ansible, vault)
        ansible.trust(node)
        run = ansible.tasks(TASKS, inventory=inventory, variables=vault.variables(), env=aws.env)
    assert bool(first.ok(INSTALL)["installed"]) == by_galaxy
    assert run.ok("vault")["msg"] is True
    assert [Path(path).is_relative_to(tmp_path / "venv") for path in run.ok("packages")["msg"]] == [True, True]
    assert run.ok("spec")["spec"]["port"] == node.port
    assert run.ok("verify")["node"]["instance_id"] == inventory["web"]["hosts"]["web1"]["instance_id"]
    if by_galaxy:
        verify = [python.with_name("ansible-galaxy"), "collection", "verify", "--offline", "gatehouse.core"]
        assert "Successfully verified" in release.call(*verify, cwd=tmp_path, env={"HOME": str(tmp_path / "home")})
    # pytest keeps the folders of its last runs, and a venv is large.
    shutil.rmtree(tmp_path / "venv")
