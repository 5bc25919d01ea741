"""The refresher against its oracle: a new interpreter must agree on sys.path and on each module's file."""

import ast
import os
import subprocess
import sysconfig
import time

import pytest

from tests.rig import controller, downloads
from tests.rig.process import wait_until

# Like Ansible, it loads `logging` as it starts. It evaluates each line that it reads.
DRIVER = """
import sys
sys.path.remove("")
import importlib, logging, os, types

def refresh():
    sys.modules.setdefault("ours", types.ModuleType("ours")).__path__ = [os.environ["OURS"]]
    importlib.import_module("ours.refresh").refresh()

def file_of(name):
    try:
        return importlib.import_module(name).__file__
    except ImportError:
        return None

for line in sys.stdin:
    print(repr(eval(line)), flush=True)
"""
COUNTING_LINE = "import sys; sys.runs = getattr(sys, 'runs', 0) + 1\n"


class Interpreter:
    def __init__(self, command, env):
        self.process = subprocess.Popen(
            [*command, "-Bc", DRIVER], env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self("'started'")

    def __call__(self, expression):
        print(expression, file=self.process.stdin, flush=True)
        return ast.literal_eval(self.process.stdout.readline())


class Machine:
    def __init__(self, folder, refresher_loaded):
        self.folder, self.refresher_loaded = folder, refresher_loaded
        self.user_site = controller.user_site(folder)
        self.env = {"HOME": str(folder), "OURS": str(downloads.CHECKOUT / "plugins/plugin_utils/_imports")}
        self.options, self.started = [], []

    def make(self, kind=controller.with_user_site, **options):
        self.python = kind(self.folder / "python", **options)
        self.site = controller.site_packages(self.python)

    def new_interpreter(self):
        self.started.append(Interpreter([self.python, *self.options], self.env))
        return self.started[-1]

    def start(self):
        self.running = self.new_interpreter()
        # The file system's clock lags by some milliseconds, and could date the next install before this start.
        started = time.time()
        wait_until(lambda: os.path.getctime(self.write("clock", "tick")) > started, "the file system's clock")
        if self.refresher_loaded:
            self.running("refresh()")

    def write(self, path, text=""):
        path = self.folder / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return str(path)

    def pip(self, *arguments):
        # The build backend is lent to pip alone.
        env = {**self.env, "PYTHONPATH": sysconfig.get_path("purelib")}
        subprocess.run([self.python, "-m", "pip", "-q", "install", *arguments], env=env, check=True)

    def agreed(self, module):
        """Refresh, and return the module's file, once a new interpreter has confirmed it and all of sys.path."""
        self.running("refresh()")
        oracle = self.new_interpreter()
        assert self.running("sys.path") == oracle("sys.path")
        file = self.running(f"file_of({module!r})")
        assert file == oracle(f"file_of({module!r})")
        return file


@pytest.fixture(params=["loaded before the install", "loaded after the install"])
def machine(request, tmp_path):
    machine = Machine(tmp_path, "before" in request.param)
    yield machine
    for interpreter in machine.started:
        interpreter.process.communicate()


only_loaded_before = pytest.mark.parametrize("machine", ["loaded before the install"], indirect=True)


def test_a_new_user_site_comes_before_the_system_site(machine):
    machine.make()
    machine.write(machine.site / "thing.py")
    machine.start()
    file = machine.write(machine.user_site / "thing.py")
    assert machine.agreed("thing") == file


def test_a_new_user_site_comes_between_a_venv_and_its_system(machine):
    machine.make(controller.in_venv, system_site_packages=True)
    in_venv = machine.write(machine.site / "first.py")
    machine.write(controller.site_packages(machine.folder / "python/base/bin/python") / "second.py")
    machine.start()
    machine.write(machine.user_site / "first.py")
    in_user_site = machine.write(machine.user_site / "second.py")
    assert (machine.agreed("first"), machine.agreed("second")) == (in_venv, in_user_site)


@pytest.mark.parametrize("refusal", ["PYTHONNOUSERSITE", "-s", "venv"])
def test_a_user_site_that_python_refuses_stays_out(machine, refusal):
    machine.make(controller.in_venv if refusal == "venv" else controller.with_user_site)
    machine.env |= {refusal: "1"} if refusal == "PYTHONNOUSERSITE" else {}
    machine.options += [refusal] if refusal == "-s" else []
    machine.start()
    machine.write(machine.user_site / "thing.py")
    assert machine.agreed("thing") is None


def test_another_users_site_stays_out_when_the_environment_changes(machine):
    machine.make()
    machine.start()
    other = machine.folder / "other"
    machine.running(f"os.environ.update(HOME='{other}', PYTHONUSERBASE='{other}/.local')")
    machine.write(controller.user_site(other) / "thing.py")
    assert machine.agreed("thing") is None


def test_a_new_pythonpath_directory_is_found_but_its_pth_files_are_not_read(machine):
    machine.make()
    machine.env["PYTHONPATH"] = str(machine.folder / "target")
    machine.start()
    assert machine.running("file_of('thing')") is None
    file = machine.write("target/thing.py")
    machine.write("target/more.pth", os.path.dirname(machine.write("more/more.py")))
    assert (machine.agreed("thing"), machine.agreed("more")) == (file, None)


def test_a_package_is_found_though_its_directory_kept_its_modification_time(machine):
    machine.make()
    machine.start()
    assert machine.running("file_of('thing')") is None
    before = machine.site.stat()
    file = machine.write(machine.site / "thing.py")
    os.utime(machine.site, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert machine.running("file_of('thing')") is None
    assert machine.agreed("thing") == file


@only_loaded_before
def test_a_package_is_found_on_a_file_system_whose_clock_has_not_ticked(machine):
    machine.make()
    machine.start()
    coarse_clock = f"_TIME_STAMP_STEP=3600, _stamp=lambda path: ({time.time()}, 0)"
    machine.running(f"vars(sys.modules['ours.refresh']).update({coarse_clock})")
    assert machine.running("refresh() or file_of('thing')") is None
    file = machine.write(machine.user_site / "thing.py")
    machine.running("refresh()")
    assert machine.running("file_of('thing')") == file


def test_pth_entries_take_their_places_by_site_and_name(machine):
    machine.make()
    for name in "abcd":
        machine.write(f"{name}/thing.py")
    machine.write(machine.site / "m.pth", f"{machine.folder}/c\n{machine.folder}/a")
    machine.start()
    machine.write(machine.site / "z.pth", f"{machine.folder}/d")
    machine.write(machine.site / "b.pth", f"# comment\r\n\r\n{machine.folder}/b  \r\n{machine.folder}/absent\r\n")
    machine.write(machine.user_site / "z.pth", os.path.relpath(machine.folder / "a", machine.user_site))
    assert machine.agreed("thing") == str(machine.folder / "a/thing.py")


def test_an_entry_that_a_pth_line_appends_takes_that_lines_place(machine):
    machine.make()
    machine.write(machine.site / "thing.py")
    machine.start()
    file = machine.write("extra/thing.py")
    machine.write(machine.user_site / "extra.pth", f"import sys; sys.path.append('{machine.folder}/extra')")
    assert machine.agreed("thing") == file


def test_a_pth_line_can_read_its_site_as_those_of_setuptools_do(machine):
    machine.make()
    machine.start()
    file = machine.write(machine.site / "inner/thing.py")
    machine.write(
        machine.site / "a.pth", "import sys; sys.path.append(sys._getframe(1).f_locals['sitedir'] + '/inner')"
    )
    assert machine.agreed("thing") == file


def test_a_pth_line_that_fails_stops_only_its_own_file(machine):
    machine.make()
    machine.start()
    machine.write(machine.site / "a.pth", f"import no_such_module\n{COUNTING_LINE}{machine.folder}")
    machine.write(machine.site / "b.pth", COUNTING_LINE)
    for _attempt in range(2):
        machine.agreed("json")
    assert machine.running("sys.runs") == 1


def test_no_pth_line_runs_twice(machine):
    machine.make()
    machine.write(machine.site / "old.pth", COUNTING_LINE)
    machine.start()
    machine.write(machine.site / "new.pth", COUNTING_LINE)
    for name in ("one", "two"):
        file = machine.write(machine.site / f"{name}.py")
        assert machine.agreed(name) == file
    assert machine.running("sys.runs") == 2


def test_a_reinstalled_pth_line_does_not_run_again(machine):
    machine.make()
    machine.write(machine.site / "hook.py", "runs = []")
    machine.write(machine.site / "hook.pth", "import hook; hook.runs.append(1)")
    machine.start()
    machine.write(machine.site / "hook.pth", "import hook; hook.runs.append(1)")
    machine.running("refresh()")
    assert machine.running("sys.modules['hook'].runs") == [1]


@only_loaded_before
def test_the_entry_of_an_uninstalled_pth_file_goes(machine):
    machine.make()
    pth = machine.write(machine.site / "thing.pth", os.path.dirname(machine.write("source/thing.py")))
    machine.start()
    os.unlink(pth)
    assert machine.agreed("thing") is None


@pytest.mark.parametrize("machine", ["loaded after the install"], indirect=True)
def test_editable_installs_are_found_one_after_another(machine):
    machine.make()
    machine.start()
    # Setuptools serves a src layout with a path in a .pth file, and a flat one with an import hook.
    for name, folder, setting in [("one", "src/one", ""), ("two", "two", "[tool.setuptools]\npackages = ['two']")]:
        machine.write(f"{name}/pyproject.toml", f"[project]\nname = '{name}'\nversion = '1'\n{setting}")
        file = machine.write(f"{name}/{folder}/__init__.py")
        machine.pip("--user", "--no-build-isolation", "--editable", machine.folder / name)
        assert machine.agreed(name) == file


def test_an_imported_namespace_package_gains_new_portions(machine):
    machine.make()
    machine.env["PYTHONPATH"] = str(machine.folder / "target")
    machine.write(machine.site / "space/inner/old.py")
    machine.start()
    assert machine.running("file_of('space.inner.old')")
    for name, site in [("beside", machine.site), ("target", machine.folder / "target"), ("user", machine.user_site)]:
        file = machine.write(site / f"space/inner/{name}.py")
        assert machine.agreed(f"space.inner.{name}") == file


@only_loaded_before
def test_a_quiet_refresh_reads_nothing_and_still_sees_the_next_change(machine):
    machine.make()
    machine.write(machine.site / "later.pth", str(machine.folder / "later"))
    machine.start()
    machine.running("setattr(sys.modules['ours.refresh'], '_TIME_STAMP_STEP', 0), refresh()")
    machine.running("exec('calls = []'), sys.setprofile(lambda _, e, f: e == 'c_call' and calls.append(f.__name__))")
    calls = machine.running("calls.clear() or refresh() or sys.setprofile(None) or calls")
    assert 0 < calls.count("stat") <= len(machine.running("sys.path")) + 6
    assert not {"listdir", "open"} & set(calls)
    file = machine.write("later/thing.py")
    assert machine.agreed("thing") == file
