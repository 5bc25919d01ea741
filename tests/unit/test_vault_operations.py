"""The table of operations: mypy checks a function against its TypedDict, and this checks that against the task."""

import importlib
import inspect
import typing

import pytest
import yaml
from ansible_collections.gatehouse.core.plugins.plugin_utils._vault import operations

from tests.rig import release

OPERATIONS = operations.compat_operations() | operations.secret_operations() | operations.other_operations()
PLUGINS = "ansible_collections.gatehouse.core.plugins"


def declared_options(operation):
    function = operation.function
    annotation = list(inspect.signature(function).parameters.values())[1].annotation
    return eval(annotation, vars(inspect.getmodule(function)))


def documented_options(task):
    documentation = yaml.safe_load(importlib.import_module(f"{PLUGINS}.modules.{task}").DOCUMENTATION)
    names = set(documentation.get("options") or ())
    for fragment in documentation["extends_documentation_fragment"]:
        module, _, section = fragment.removeprefix("gatehouse.core.").partition(".")
        sections = importlib.import_module(f"{PLUGINS}.doc_fragments.{module}").ModuleDocFragment
        names |= set(yaml.safe_load(getattr(sections, section.upper() or "DOCUMENTATION")).get("options") or ())
    return names


@pytest.mark.parametrize("name", OPERATIONS)
def test_an_operation_declares_its_options(name):
    assert typing.get_origin(options := declared_options(OPERATIONS[name])) is None
    assert hasattr(options, "__required_keys__")


@pytest.mark.parametrize("task", sorted(OPERATIONS.keys() & set(release.plugins("modules"))))
def test_a_task_documents_each_option_that_its_function_needs(task):
    assert declared_options(OPERATIONS[task]).__required_keys__ - documented_options(task) == set()
