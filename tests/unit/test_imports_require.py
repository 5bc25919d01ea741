"""What `require` accepts, and whether its errors lead to the fix. Each case has an interpreter of its own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import tomli
import yaml
from ansible_collections.gatehouse.core.plugins.plugin_utils._imports.require import PACKAGES

from tests.rig import controller, downloads

PRELUDE = f"""
import subprocess, sys, types
sys.path.remove("")
sys.modules["ours"] = types.ModuleType("ours")
sys.modules["ours"].__path__ = [{str(downloads.CHECKOUT / "plugins/plugin_utils")!r}]
from ours._util.errors import GatehouseError
from ours._imports.require import require

def attempt(name="hvac"):
    try:
        return require(name).__file__
    except GatehouseError as error:
        return str(error)
"""
FOLLOW_THE_ADVICE = """
print(message := attempt())
subprocess.run(message.rpartition(" with: ")[2], shell=True, check=True, stdout=sys.stderr)
print(attempt())
"""


@pytest.fixture
def run(tmp_path):
    """Run code after PRELUDE, and return the lines that it prints. Installers find a small hvac 2.1."""
    wheels = controller.wheel(tmp_path / "wheels", "hvac", {"hvac/__init__.py": ""}, version="2.1").parent

    def run(python, code="print(attempt())", options=(), wrapper=(), **env):
        env = {"HOME": tmp_path, "PATH": tmp_path / "bin", "PIP_FIND_LINKS": wheels, **env}
        command = [*wrapper, python, *options, "-Bc", PRELUDE + code]
        return subprocess.check_output(command, env=env, text=True).splitlines()

    return run


@pytest.fixture
def python(tmp_path):
    return controller.with_user_site(tmp_path / "a python")


def put_hvac(site, version="2.0.0", files=None):
    controller.unpack(controller.wheel(site, "hvac", files or {"hvac/__init__.py": ""}, version=version), site)
    return site


def test_the_minimum_versions_agree_everywhere():
    def read(name):
        return (downloads.CHECKOUT / name).read_text()

    # Either of the others brings urllib3.
    expected = {f"{name}>={minimum}" for name, minimum in PACKAGES.values() if minimum and name != "urllib3"}
    role = yaml.safe_load(read("roles/controller_deps/meta/argument_specs.yml"))["argument_specs"]["main"]
    dependencies = tomli.loads(read("pyproject.toml"))["project"]["dependencies"]
    assert set(read("meta/requirements.txt").split()) == expected
    assert {line for line in dependencies if not line.startswith("ansible-core")} == expected
    assert set(yaml.safe_load(read("roles/controller_deps/defaults/main.yml"))["controller_deps_packages"]) == expected
    assert set(role["options"]["controller_deps_packages"]["default"]) == expected


def test_threads_get_every_package_without_loading_ansible_or_the_diagnosis(run):
    code = f"""
from concurrent.futures import ThreadPoolExecutor
print(*sorted({{module.__name__ for module in ThreadPoolExecutor(8).map(require, {list(PACKAGES) * 2})}}))
print(*sorted(name for name in sys.modules if name.startswith(("ansible", "ours._imports."))))
"""
    assert run(sys.executable, code) == [
        "azure.identity boto3 cryptography hvac socks urllib3",
        "ours._imports.locate ours._imports.refresh ours._imports.require",
    ]


@pytest.mark.parametrize(("version", "accepted"), [("1.2.1", False), ("2", True), ("2.0.0", True), ("10.1rc1", True)])
def test_versions_compare_as_numbers(run, python, tmp_path, version, accepted):
    site = put_hvac(controller.user_site(tmp_path), version)
    assert (run(python) == [f"{site}/hvac/__init__.py"]) == accepted


def test_the_version_is_that_of_the_copy_which_is_imported(run, python, tmp_path):
    put_hvac(controller.site_packages(python), "1.0")
    (tmp_path / "vendored").mkdir()
    (tmp_path / "vendored/hvac.py").touch()
    assert run(python, PYTHONPATH=tmp_path / "vendored") == [f"{tmp_path}/vendored/hvac.py"]


def test_the_command_for_a_missing_package_installs_it_in_the_user_site(run, python, tmp_path):
    message, file = run(python, FOLLOW_THE_ADVICE)
    assert f"hvac is not installed for the controller's Python ({python})" in message
    assert file == f"{controller.user_site(tmp_path)}/hvac/__init__.py"


def test_the_command_for_an_externally_managed_python_comes_with_the_choices(run, tmp_path):
    message, file = run(controller.with_user_site(tmp_path / "python", externally_managed=True), FOLLOW_THE_ADVICE)
    assert "PEP 668" in message
    assert file == f"{controller.user_site(tmp_path)}/hvac/__init__.py"


def test_the_command_for_a_conda_environment_installs_into_it(run, python):
    (python.parents[1] / "conda-meta").mkdir()
    assert run(python, FOLLOW_THE_ADVICE)[1] == f"{controller.site_packages(python)}/hvac/__init__.py"


def test_the_command_passes_over_a_copy_in_a_user_site_that_an_option_turns_off(run, python, tmp_path):
    site = put_hvac(controller.user_site(tmp_path))
    message, file = run(python, FOLLOW_THE_ADVICE, options=["-s"])
    assert f"{site}, the user site, which the interpreter's -s or -I option turns off" in message
    assert file == f"{controller.site_packages(python)}/hvac/__init__.py"


def test_the_command_for_an_old_copy_on_pythonpath_replaces_that_copy(run, python, tmp_path):
    target = put_hvac(tmp_path / "target", "1.2.1")
    message, file = run(python, FOLLOW_THE_ADVICE, PYTHONPATH=target)
    assert f"hvac>=2.0.0 is needed, but the controller's Python ({python}) has version 1.2.1 in {target}" in message
    assert file == f"{target}/hvac/__init__.py"


@pytest.mark.parametrize("installer", ["ensurepip's wheel", "pip on PATH", None])
def test_a_venv_without_pip_borrows_an_installer(run, tmp_path, installer):
    python = controller.in_venv(tmp_path, pip=False)
    # Builds differ in whether and where they bundle pip, so the test supplies the wheel.
    pip = Path(shutil.make_archive(tmp_path / "pip", "zip", controller.site_packages(sys.executable), "pip"))
    bundle = tmp_path / "bundle"
    bundle.mkdir()
    (Path(controller.ask(python, "sysconfig.get_path('stdlib')")) / "ensurepip").unlink(missing_ok=True)
    prepare = f"import sysconfig; sysconfig.get_config_vars()['WHEEL_PKG_DIR'] = {str(bundle)!r}\n"
    if installer == "ensurepip's wheel":
        pip.rename(bundle / "pip-1-py3-none-any.whl")
    elif installer:
        (tmp_path / "bin").mkdir()
        (tmp_path / "bin/pip").symlink_to(Path(sys.executable).with_name("pip"))

    if installer:
        assert run(python, prepare + FOLLOW_THE_ADVICE)[1] == f"{controller.site_packages(python)}/hvac/__init__.py"
    else:
        assert "has no pip, and neither uv nor pip is on PATH" in run(python, prepare + "print(attempt())")[0]


def test_a_failing_import_is_shown_and_can_be_mended_in_the_same_process(run, python, tmp_path):
    site = put_hvac(
        controller.user_site(tmp_path), files={"hvac/__init__.py": "import hvac.part, needed", "hvac/part.py": "X = 7"}
    )
    message, part = run(python, f"print(attempt()); open('{site}/needed.py', 'w'); print(require('hvac').part.X)")
    assert f"hvac is installed in {site}" in message
    assert "ModuleNotFoundError: No module named 'needed'" in message
    assert "not installed" not in message
    assert part == "7"


def test_an_emptied_package_is_missing_and_the_command_restores_it(run, python, tmp_path):
    code = put_hvac(controller.user_site(tmp_path)) / "hvac/__init__.py"
    code.unlink()
    message, file = run(python, FOLLOW_THE_ADVICE)
    assert "hvac is not installed" in message
    assert file == str(code)


def test_an_import_finder_without_find_spec_is_passed_over(run, python, tmp_path):
    site = put_hvac(controller.user_site(tmp_path))
    as_in_old_six = "sys.meta_path.insert(0, types.SimpleNamespace(find_module=lambda name, path=None: None))\n"
    found, missing = run(python, as_in_old_six + "print(attempt()); print(attempt('boto3'))")
    assert found == f"{site}/hvac/__init__.py"
    assert "boto3 is not installed" in missing


def test_a_dotted_name_is_missing_under_its_distributions_name(run, python):
    assert run(python, "print(attempt('azure.identity'))")[0].endswith("-m pip install --user azure-identity")


def test_a_copy_in_a_user_site_that_a_variable_turns_off_is_pointed_out(run, python, tmp_path):
    site = put_hvac(controller.user_site(tmp_path))
    assert f"{site}, the user site, which PYTHONNOUSERSITE turns off" in run(python, PYTHONNOUSERSITE="1")[0]
    assert f"{site}, the default user site, which PYTHONUSERBASE" in run(python, PYTHONUSERBASE=tmp_path / "other")[0]


def test_copies_that_a_venv_leaves_out_are_pointed_out(run, tmp_path):
    python = controller.in_venv(tmp_path)
    user = put_hvac(controller.user_site(tmp_path))
    system = put_hvac(controller.site_packages(tmp_path / "base/bin/python"))
    [message] = run(python)
    assert f"{user}, the user site, which a virtual environment without system packages does not use" in message
    assert f"{system}, among the system's packages" in message


def test_a_copy_for_another_python_version_is_pointed_out(run, python, tmp_path):
    site = put_hvac(tmp_path / ".local/lib/python3.8/site-packages")
    assert f"{site}, the user site of another Python version" in run(python)[0]


@pytest.fixture
def ordinary_user(tmp_path):
    """Options for `run` under which file modes apply, and root's and ada's homes are folders of the test."""
    (tmp_path / "passwd").write_text(f"root:x:0:0::{tmp_path}/root:/bin/sh\nada:x:7:7::{tmp_path}/ada:/bin/sh\n")
    (tmp_path / "group").write_text("root:x:0:\n")
    return {
        "wrapper": [shutil.which("unshare"), "--user", "--map-user=1000"] if os.geteuid() == 0 else [],
        "LD_PRELOAD": downloads.nss_wrapper(),
        "NSS_WRAPPER_PASSWD": tmp_path / "passwd",
        "NSS_WRAPPER_GROUP": tmp_path / "group",
    }


def test_a_copy_installed_for_root_is_pointed_out_or_suspected(run, python, tmp_path, ordinary_user):
    site = put_hvac(controller.user_site(tmp_path / "root"))
    [seen] = run(python, **ordinary_user)
    (tmp_path / "root").chmod(0)
    [suspected] = run(python, **ordinary_user)
    (tmp_path / "root").chmod(0o700)
    assert f"{site}, the user site of root, as happens when the task that installs it has `become`" in seen
    assert f"with `become` and --user, it is under {tmp_path}/root" in suspected


def test_a_copy_of_the_user_who_ran_sudo_is_pointed_out(run, python, tmp_path, ordinary_user):
    site = put_hvac(controller.user_site(tmp_path / "ada"))
    assert f"{site}, the user site of ada" in run(python, SUDO_USER="ada", **ordinary_user)[0]


def test_an_unreadable_copy_is_pointed_out(run, python, ordinary_user):
    package = put_hvac(controller.site_packages(python)) / "hvac"
    package.chmod(0)
    [message] = run(python, **ordinary_user)
    package.chmod(0o700)
    assert f"This user may not read {package}" in message
