# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Finds a module and its version without importing it, since an imported package cannot be upgraded in the run."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Sequence
from importlib import metadata
from importlib.machinery import ModuleSpec, PathFinder


def find_module(name: str) -> ModuleSpec | None:
    """Return the spec of a module, or None. `importlib.util.find_spec` would import the parents of a dotted name."""
    if spec := getattr(sys.modules.get(name), "__spec__", None):
        return spec  # type: ignore[no-any-return]
    parent, _dot, child = name.rpartition(".")
    within = None
    if parent and not (within := _search_path(parent)):
        return None
    for finder in sys.meta_path:
        if within and finder is PathFinder:
            # For a dotted namespace package, PathFinder itself would expect to find the parent in sys.modules.
            spec = find_in(child, within)
        elif hasattr(finder, "find_spec"):
            spec = finder.find_spec(name, within)
        if spec:
            return spec
    return None


def find_in(name: str, directories: Sequence[str]) -> ModuleSpec | None:
    """Return the spec of a module in just these directories, or None."""
    spec = None
    for part in name.split("."):
        if not (spec := PathFinder.find_spec(part, directories)):
            return None
        if spec.submodule_search_locations is not None:
            # A namespace package's list would otherwise follow sys.path from now on.
            spec.submodule_search_locations = list(spec.submodule_search_locations)
        directories = spec.submodule_search_locations or []
    return spec


def _search_path(package: str) -> list[str]:
    spec = find_module(package)
    return list(spec.submodule_search_locations or []) if spec else []


def version_of(distribution: str, module: str, spec: ModuleSpec) -> str | None:
    """Return the version of the copy that `spec` describes. Another copy's metadata may come first on sys.path."""
    found = record_in(site_of(module, spec), distribution)
    if not found:
        # An editable install keeps its code and its metadata apart.
        found = next(iter(metadata.distributions(name=distribution)), None)
        if found and not is_editable(found):
            return None
    if not found or not has_name(found):
        return None
    # `found.version` loads the parser for email, which would be a tenth of the broker's start.
    line = re.search(r"^Version: *(\S+)", found.read_text("METADATA") or "", re.MULTILINE)
    return line[1] if line else found.version


def has_name(distribution: metadata.Distribution) -> bool:
    """Tell whether a distribution has its metadata. An interrupted install or uninstall can leave it without."""
    return any(re.search("(?m)^Name:", distribution.read_text(file) or "") for file in ("METADATA", "PKG-INFO", ""))


def is_editable(distribution: metadata.Distribution) -> bool:
    """Tell whether a distribution was installed with `pip install --editable`."""
    return bool(re.search(r'"editable":\s*true', distribution.read_text("direct_url.json") or ""))


def site_of(module: str, spec: ModuleSpec) -> str:
    """Return the directory that holds the module's top-level package."""
    path = next(iter(spec.submodule_search_locations or []), spec.origin or "")
    return path.rsplit(os.sep, module.count(".") + 1)[0]


def record_in(directory: str, distribution: str) -> metadata.Distribution | None:
    """Return the distribution's metadata, if it is installed in that directory."""
    pattern = re.compile(
        "[-_.]+".join(re.findall(r"[^\W_]+", distribution)) + r"(-\d.*)?\.(dist|egg)-info", re.IGNORECASE
    )
    try:
        records = [os.path.join(directory, name) for name in os.listdir(directory) if pattern.fullmatch(name)]
        # `pip install --target --upgrade` leaves the old version's record beside the new one.
        return metadata.Distribution.at(max(records, key=os.path.getctime)) if records else None
    except OSError:
        return None
