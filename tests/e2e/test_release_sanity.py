"""Ansible's own linters, as far as they work without the internet."""

import sys

import pytest

from tests.rig import release

# Each of these installs tools of its own from the internet.
ONLINE = ("ansible-doc", "changelog", "import", "pep8", "pylint", "runtime-metadata", "validate-modules", "yamllint")


@pytest.fixture(scope="module")
def collection(tmp_path_factory):
    """ansible-test wants real files below `ansible_collections`, and writes beside them."""
    return release.clone(tmp_path_factory.mktemp("sanity") / "ansible_collections/gatehouse/core")


def test_ansible_test_sanity_finds_nothing(collection):
    python = "{}.{}".format(*sys.version_info)
    skips = [f"--skip-test={name}" for name in ONLINE]
    output = release.call("ansible-test", "sanity", "--local", "--python", python, *skips, cwd=collection)
    assert 'Running sanity test "compile"' in output


def test_antsibull_finds_nothing_in_the_plugins_documentation(collection):
    checks = ["--plugin-docs", "--validate-collection-refs=self"]
    assert release.call("antsibull-docs", "lint-collection-docs", *checks, ".", cwd=collection) == ""
