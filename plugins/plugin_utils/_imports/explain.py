# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Says why a package cannot be used, and what to do."""

from __future__ import annotations

import sys
from importlib.machinery import ModuleSpec


def missing(module: str, distribution: str, requirement: str) -> str:
    return f"{requirement} is not installed for the controller's Python, {sys.executable}."


def wrong_version(module: str, distribution: str, requirement: str, spec: ModuleSpec, version: str) -> str:
    return f"{requirement} is needed, but the controller's Python, {sys.executable}, has {version}."


def broken(module: str, requirement: str, spec: ModuleSpec, error: Exception) -> str:
    return f"{module} fails on import in the controller's Python, {sys.executable}: {error!r}"
