"""Runs `ansible-test sanity` and antsibull's linter on the collection. Arguments go to ansible-test."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.rig.downloads import CHECKOUT

# ansible-test would install each checker in a venv of its own, pylint partly from GitHub. This venv has them all.
ANSIBLE_TEST = """
import os, sys
from ansible_test._internal import main
from ansible_test._internal.commands import sanity
from ansible_test._internal.host_configs import VirtualPythonConfig

sanity.create_sanity_virtualenv = lambda _, python, *rest: VirtualPythonConfig(python.version, os.environ["CHECKER"])
sanity.check_sanity_virtualenv_yaml = lambda _: True
sys.argv = sys.argv[1:]
main()
"""
# A checker fails on any output to stderr, where ansible-core's own import of DSA draws a warning from cryptography.
CHECKER = f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -W "ignore:DSA is deprecated" "$@"\n'
# Their work is done by test_release_reference.py, test_imports_absent.py and ruff.
SKIPPED = ("ansible-doc", "import", "pep8")
PARTS = ("COPYING", "README.md", "galaxy.yml", "docs", "meta", "playbooks", "plugins", "roles", "tests/sanity")


def copy_collection(folder):
    """ansible-test wants real files below `ansible_collections`, and writes beside them."""
    collection = Path(folder, "ansible_collections/gatehouse/core")
    collection.mkdir(parents=True)
    for part in PARTS:
        if (CHECKOUT / part).is_dir():
            shutil.copytree(CHECKOUT / part, collection / part, ignore=shutil.ignore_patterns("__pycache__", ".*"))
        else:
            shutil.copy(CHECKOUT / part, collection)
    return collection


def main(arguments):
    tools = Path(sys.executable).parent
    sanity = [sys.executable, "-c", ANSIBLE_TEST, tools / "ansible-test", "sanity", "--local"]
    sanity += ["--python", "{}.{}".format(*sys.version_info), *(f"--skip-test={name}" for name in SKIPPED)]
    docs = [tools / "antsibull-docs", "lint-collection-docs", "--plugin-docs", "--validate-collection-refs=self", "."]
    with tempfile.TemporaryDirectory() as folder:
        collection = copy_collection(folder)
        checker = Path(folder, "python")
        checker.write_text(CHECKER)
        checker.chmod(0o755)
        os.environ["CHECKER"] = str(checker)
        commands = [[*sanity, *arguments]] if arguments else [sanity, docs]
        return max(subprocess.call(command, cwd=collection, stdin=subprocess.DEVNULL) for command in commands)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
