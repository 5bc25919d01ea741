"""Rules for the source that keep a new ansible-core, or a missing package, from breaking unrelated plugins."""

import ast
import re
import subprocess
import sys

import pytest

from tests.rig.downloads import CHECKOUT

pytestmark = pytest.mark.any_core

PLUGINS = CHECKOUT / "plugins"
INTERNALS = PLUGINS / "plugin_utils/_ansible/internals"
# Core's own plugins and its developer guide use these, so they are as stable as public names.
ORDINARY = {
    *("_connection", "_display", "_load_name", "_loader", "_play_context", "_shell", "_task", "_templar"),
    *("_execute_module", "_low_level_execute_command", "_remove_tmp_path"),
}
OF_PYTHON = {"_args_from_interpreter_flags", "_asdict", "_exit", "_field_defaults", "_fields", "_make", "_replace"}


def is_private(name):
    return re.fullmatch(r"_[a-zA-Z]\w*", name) is not None


def uses(tree):
    """Yield each private attribute that code uses, with its line, and whether it is the object's own."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and is_private(node.attr):
            yield node.attr, node.lineno, ast.unparse(node.value) in ("self", "cls", "super()", "type(self)")
        elif isinstance(node, ast.Call) and re.search(r"(attr|private|_wraps|_replaced)$", ast.unparse(node.func)):
            for name in node.args[1:2]:
                if isinstance(name, ast.Constant) and is_private(str(name.value)):
                    yield name.value, node.lineno, ast.unparse(node.args[0]) == "self"


def definitions(tree):
    """Yield the names of the attributes that classes define."""
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            yield node.name
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            if ast.unparse(node.value) in ("self", "cls"):
                yield node.attr
        elif isinstance(node, ast.ClassDef):
            for statement in node.body:
                targets = getattr(statement, "targets", [getattr(statement, "target", None)])
                yield from (target.id for target in targets if isinstance(target, ast.Name))


def private_modules(tree):
    """Yield each private module of Ansible that code imports or names, and each private name that it imports."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and not node.level:
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        else:
            names = [str(node.value)] if isinstance(node, ast.Constant) else []
        yield from ((name, node.lineno) for name in names if re.fullmatch(r"ansible(\.\w+)*\._[a-zA-Z][\w.]*", name))


@pytest.fixture(scope="module")
def trees():
    return {path: ast.parse(path.read_text()) for path in PLUGINS.rglob("*.py")}


@pytest.fixture(scope="module")
def offences(trees):
    """Return a function that lists the unusual private names of ansible-core in a file's syntax tree."""
    ours = {name for tree in trees.values() for name in definitions(tree)}
    # A class of ours may have an attribute with such a name too, so these count on any object but `self`.
    known = {
        name
        for path, tree in trees.items()
        if INTERNALS in path.parents
        for name, _line, is_own in uses(tree)
        if not is_own
    }

    def find(tree):
        found = list(private_modules(tree))
        for name, line, is_own in uses(tree):
            is_ours = name in ours and (is_own or name not in known)
            if not (is_ours or name in ORDINARY or name in OF_PYTHON):
                found.append((name, line))
        return found

    return find


def test_unusual_private_names_of_ansible_core_stand_only_in_internals(trees, offences):
    # The broker's code cannot import Ansible, and subclasses urllib3's connections.
    seen = {
        path: tree
        for path, tree in trees.items()
        if INTERNALS not in path.parents and PLUGINS / "plugin_utils/_vault/http" not in path.parents
    }
    found = [f"{path.relative_to(PLUGINS)}:{line} {name}" for path in seen for name, line in offences(seen[path])]
    assert found == [], "Add a function to _ansible/internals/, and call that."


@pytest.mark.parametrize(
    "code",
    [
        "manager._inventory.hosts",
        "manager._fact_cache = {}",
        "C.config._parsers",
        "self._task._role",
        "self._is_pipelining_enabled('new')",
        "getattr(task, '_parent', None)",
        "task._never_seen_before",
        "class Ours:\n def __init__(self, manager): self._inventory = manager._inventory",
        "from ansible._internal._task import TaskContext",
        "from ansible.template import _ansible_finalize",
        "sys.modules.get('ansible._internal._display_utils')",
    ],
)
def test_the_scan_finds_a_private_name_however_it_is_written(offences, code):
    assert len(offences(ast.parse(code))) == 1


IMPORT_ALL = """
import importlib, sys

# Only these are installed for ansible-test's `import` check.
ALLOWED = {"ansible", "ansible_collections", "jinja2", "markupsafe", "yaml", "_yaml"}

class Absent:
    def find_spec(self, name, path, target=None):
        if not path and name not in ALLOWED and name not in sys.stdlib_module_names and "sysconfigdata" not in name:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)

sys.meta_path.insert(0, Absent())
from ansible.plugins.loader import init_plugin_loader
init_plugin_loader()
for name in sys.argv[1:]:
    try:
        importlib.import_module(f"ansible_collections.gatehouse.core.plugins.{name}")
    except Exception as error:
        print(name, repr(error))
"""


def test_every_file_can_be_imported_without_a_third_party_package(trees):
    files = [path.relative_to(PLUGINS).with_suffix("") for path in trees]
    names = sorted(".".join(file.parts) for file in files if file.name != "__init__")
    done = subprocess.run(
        [sys.executable, "-c", IMPORT_ALL, *names], stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert len(names) > 100
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
