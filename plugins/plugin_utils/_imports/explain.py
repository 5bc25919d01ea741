# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Says why a package cannot be used, and what to do. Loaded only after a failure."""

from __future__ import annotations

import os
import shlex
import sys

from .command import externally_managed, install_command
from .elsewhere import sightings
from .locate import record_in

CONTROLLER = f"the controller's Python ({sys.executable})"
MANAGED = (
    "That Python is externally managed (PEP 668). Use the system's package manager, "
    "or run Ansible from a virtual environment, pipx or `uv tool`"
)
NO_INSTALLER = "That Python has no pip, and neither uv nor pip is on PATH. Install one of them, and run again."


def missing(module: str, distribution: str, requirement: str, *, guessed: bool = False) -> str:
    problem = f"The Python package {distribution} is not installed for {CONTROLLER}."
    if guessed:
        problem += " If that is an import name, check the name that pip knows it by: it can differ."
    # An installer believes metadata that has outlived its files.
    force = ["--force-reinstall"] if any(record_in(directory, distribution) for directory in sys.path) else []
    return " ".join([problem, *sightings(module, distribution), remedy(*force, requirement)])


def wrong_version(requirement: str, version: str | None, directory: str) -> str:
    has = f"version {version}" if version else "a copy of unknown version"
    problem = f"{requirement} is needed, but {CONTROLLER} has {has} in {directory}."
    if _on_pythonpath(directory):
        problem += " PYTHONPATH puts that directory before all others."
    return f"{problem} {remedy(*_replacing(directory), requirement)}"


def broken(module: str, requirement: str, directory: str, error: Exception) -> str:
    return (
        f"The Python package {module} is installed in {directory}, but {CONTROLLER} fails to import it: "
        f"{type(error).__name__}: {str(error).rstrip('.')}. "
        + remedy(*_replacing(directory), "--force-reinstall", requirement)
    )


def remedy(*arguments: str) -> str:
    """The command comes last, so that it can be copied to the end of the message."""
    command = install_command(arguments)
    if not command:
        return NO_INSTALLER
    if externally_managed():
        return f"{MANAGED}, or go ahead regardless with: {shlex.join(command)}"
    return f"Install with: {shlex.join(command)}"


def _replacing(directory: str) -> list[str]:
    return ["--upgrade", "--target", directory] if _on_pythonpath(directory) else []


def _on_pythonpath(directory: str) -> bool:
    return directory in map(os.path.abspath, filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)))
