"""A Vault plugin's description starts with its own options, which ansible-doc sorts among some 40 shared ones."""

import ast
import re

import pytest
import yaml

from tests.rig.downloads import CHECKOUT

PLUGINS = CHECKOUT / "plugins"
SHARED_FRAGMENTS = {"gatehouse.core._vault", "gatehouse.core._vault.task"}


def constant(path, name):
    """Return the YAML that a file assigns to a name, without importing the file."""
    [value] = [
        node.value.value
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == name
    ]
    return yaml.safe_load(value)


def options_of_fragment(fragment):
    file, _, part = fragment.removeprefix("gatehouse.core.").partition(".")
    return set(constant(PLUGINS / "doc_fragments" / f"{file}.py", part.upper() or "DOCUMENTATION")["options"])


def own_options(documentation):
    options = set(documentation.get("options", {}))
    for fragment in set(documentation.get("extends_documentation_fragment", [])) - SHARED_FRAGMENTS:
        if not fragment.endswith("sources"):  # These only add variables to the options of another fragment.
            options |= options_of_fragment(fragment)
    return options - SHARED_OPTIONS


def options_named_in(text):
    """Return the options that a text marks up. A lookup's option `_terms` is named in words."""
    named = set(re.findall(r"\bO\((\w+)", text))
    if re.search(r"\bterms?\b", text):
        named.add("_terms")
    return named


def vault_plugins():
    for path in sorted([*PLUGINS.glob("modules/[!_]*.py"), *PLUGINS.glob("lookup/[!_]*.py")]):
        if "vault" in path.name or "gatehouse.core._vault" in path.read_text():
            documentation = constant(path, "DOCUMENTATION")
            if options := own_options(documentation):
                yield pytest.param(documentation["description"], options, id=f"{path.parent.name}/{path.stem}")


SHARED_OPTIONS = options_of_fragment("gatehouse.core._vault")
VAULT_PLUGINS = list(vault_plugins())


def test_both_tasks_and_lookups_are_checked():
    assert {"modules/vault_secret", "lookup/hashi_vault"} <= {plugin.id for plugin in VAULT_PLUGINS}


@pytest.mark.parametrize(("description", "options"), VAULT_PLUGINS)
def test_a_description_names_each_of_the_plugins_own_options(description, options):
    assert options - options_named_in(" ".join(description)) == set()


@pytest.mark.parametrize(("description", "options"), VAULT_PLUGINS)
def test_a_description_starts_with_one_of_the_plugins_own_options(description, options):
    assert options & options_named_in(description[0]), description[0]
