# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Writes the messages that say why a package cannot be used, and what to do. It is loaded only after a failure."""

from __future__ import annotations

import os
import shlex
import sys

from .command import externally_managed, install_command
from .elsewhere import copies_out_of_reach
from .locate import record_in

CONTROLLER = f"the controller's Python ({sys.executable})"
MANAGED = (
    "That Python is externally managed (PEP 668). Use the system's package manager, "
    "or run Ansible from a virtual environment, pipx or `uv tool`"
)
NO_INSTALLER = "That Python has no pip, and neither uv nor pip is on PATH. Install one of them, and run again."


def missing(module: str, distribution: str, requirement: str, *, guessed: bool = False) -> str:
    """Explain a package that is not installed. `guessed` says that its distribution's name may be another."""
    problem = f"The Python package {distribution} is not installed for {CONTROLLER}."
    if guessed:
        problem += " If that is an import name, check the name that pip knows it by: it can differ."
    # If the files are gone and their metadata is left, an installer would see nothing to do.
    force = ["--force-reinstall"] if any(record_in(directory, distribution) for directory in sys.path) else []
    return " ".join([problem, *copies_out_of_reach(module, distribution), remedy(*force, requirement)])


def wrong_version(requirement: str, version: str | None, directory: str) -> str:
    """Explain a package whose installed version does not meet the requirement."""
    has = f"version {version}" if version else "a copy of unknown version"
    problem = f"{requirement} is needed, but {CONTROLLER} has {has} in {directory}."
    if _on_pythonpath(directory):
        problem += " PYTHONPATH puts that directory before all others."
    return f"{problem} {remedy(*_replacing(directory), requirement)}"


def broken(module: str, requirement: str, directory: str, error: Exception) -> str:
    """Explain a package that raises an error when it is imported."""
    return (
        f"The Python package {module} is installed in {directory}, but {CONTROLLER} fails to import it: "
        f"{type(error).__name__}: {str(error).rstrip('.')}. "
        + remedy(*_replacing(directory), "--force-reinstall", requirement)
    )


def remedy(*arguments: str) -> str:
    """Return a sentence with the command that installs a package. The command comes last, so it is easy to copy."""
    command = install_command(arguments)
    if not command:
        return NO_INSTALLER
    if externally_managed():
        return f"{MANAGED}, or go ahead regardless with: {shlex.join(command)}"
    return f"Install with: {shlex.join(command)}"


def _replacing(directory: str) -> list[str]:
    """Return the installer's options for replacing a copy. One on PYTHONPATH would hide a copy anywhere else."""
    return ["--upgrade", "--target", directory] if _on_pythonpath(directory) else []


def _on_pythonpath(directory: str) -> bool:
    return directory in map(os.path.abspath, filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)))
