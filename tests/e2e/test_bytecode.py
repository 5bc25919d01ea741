"""Nothing is written into the installed collection. Bytecode goes to a private folder of the user's."""

import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from tests.rig import release
from tests.rig.downloads import CHECKOUT
from tests.rig.playbook import LOCALHOST
from tests.rig.steps import call, do, evaluate, value

READ = call("vault_secret", "secret/bytecode", field="word")


def test_an_installed_collection_still_verifies_after_a_run(ansible, vault, tmp_path):
    vault.put("bytecode", {"word": "compiled"})
    installed = tmp_path / "collections"
    ansible.run("galaxy", "collection", "build", release.clone(tmp_path / "clone"), "--output-path", tmp_path / "dist")
    ansible.env |= {"ANSIBLE_COLLECTIONS_PATH": installed, "XDG_CACHE_HOME": None}
    ansible.run("galaxy", "collection", "install", "--offline", *(tmp_path / "dist").iterdir())
    before = set(installed.rglob("*"))

    tasks = [
        evaluate("lookup", READ),
        do("task", "vault_kv2_get", {"path": "bytecode"}),
        do("connection", "connection_spec"),
        evaluate(f"main process {{{{ {READ} }}}}", "1"),
    ]
    hosts = {"localhost": {**LOCALHOST["localhost"], **vault.variables()}}
    run = ansible.tasks(tasks, hosts=hosts, cfg="[defaults]\ncallbacks_enabled = gatehouse.core.controller")

    assert value(run, "lookup") == "compiled"
    assert [event["status"] for event in run.events] == ["ok"] * 4
    assert set(installed.rglob("*")) == before
    ansible.run("galaxy", "collection", "verify", "--offline", "gatehouse.core")
    cache = ansible.home / ".cache/gatehouse.core"
    assert {stat.S_IMODE(path.stat().st_mode) for path in cache.iterdir()} == {0o600}
    assert stat.S_IMODE(cache.stat().st_mode) == 0o700


class Package:
    """A package with the collection's loader and one module, which says whether it had to be compiled."""

    def __init__(self, folder):
        self.folder, self.cache = folder, folder / "cache/gatehouse.core"
        self.module = folder / "ours/module.py"
        (folder / "ours/_ansible/internals").mkdir(parents=True)
        for name in ("__init__.py", "_ansible/internals/bytecode.py"):
            (folder / "ours" / name).write_text((CHECKOUT / "plugins/plugin_utils" / name).read_text())
        self.module.write_text("print(1)")

    def run(self, **env):
        """Return the module's output, after the word `compiled` if it was."""
        script = (
            "import sys; setting, sys.dont_write_bytecode = sys.dont_write_bytecode, True; import ours;"
            "sys.dont_write_bytecode = setting;"
            "sys.addaudithook(lambda event, args: event == 'compile' and print('compiled'));"
            "import ours.module"
        )
        env = {"XDG_CACHE_HOME": str(self.cache.parent), **env}
        output = subprocess.check_output([sys.executable, "-Sc", script], cwd=self.folder, env=env, text=True)
        assert not list(self.folder.rglob("__pycache__"))
        return output.split()


@pytest.fixture
def package(tmp_path):
    return Package(tmp_path)


def test_a_file_is_compiled_once_and_again_after_a_change_that_keeps_its_size_and_time(package):
    assert [package.run(), package.run()] == [["compiled", "1"], ["1"]]
    before = package.module.stat()
    package.module.write_text("print(2)")
    os.utime(package.module, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert [package.run(), package.run()] == [["compiled", "2"], ["2"]]
    assert len(list(package.cache.iterdir())) == 1


def test_a_damaged_file_in_the_cache_is_replaced(package):
    package.run()
    [file] = package.cache.iterdir()
    file.write_bytes(file.read_bytes()[:-20])
    assert [package.run(), package.run()] == [["compiled", "1"], ["1"]]


def give_away(path):
    if os.geteuid() != 0:
        pytest.skip("Only root can give a file to another user.")
    os.chown(path, 12345, -1)


def replace_by_a_link(path):
    path.symlink_to(path.rename(path.with_name("elsewhere")))


@pytest.mark.parametrize("spoil", [lambda path: path.chmod(0o770), give_away, replace_by_a_link])
def test_a_folder_that_is_not_the_users_alone_is_neither_read_nor_written(package, spoil):
    package.run()
    [file] = package.cache.iterdir()
    inode = file.stat().st_ino
    spoil(package.cache)
    assert package.run() == ["compiled", "1"]
    assert [path.stat().st_ino for path in package.cache.iterdir()] == [inode]


@pytest.mark.parametrize("spoil", [lambda path: path.chmod(0o666), give_away])
def test_a_file_that_is_not_the_users_alone_is_not_run(package, spoil):
    package.run()
    spoil(*package.cache.iterdir())
    assert package.run() == ["compiled", "1"]


@pytest.mark.parametrize(
    "env", [{"XDG_CACHE_HOME": os.devnull}, {"XDG_CACHE_HOME": "relative"}, {"PYTHONDONTWRITEBYTECODE": "1"}]
)
def test_the_code_runs_where_no_bytecode_can_be_kept(package, env):
    assert package.run(**env) == package.run(**env) == ["compiled", "1"]
    assert not Path(package.folder, "relative").exists()
