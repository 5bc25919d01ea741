# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Describes the copy of a package that an import would get, from files and metadata alone."""

from __future__ import annotations

import dataclasses
import sys
from importlib import metadata
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import TYPE_CHECKING

from . import explain
from .locate import find_module, has_name, is_editable, site_of, version_of
from .refresh import refresh
from .require import PACKAGES
from .requirement import allows, installed, is_met, parse

if TYPE_CHECKING:
    from packaging.requirements import Requirement

# As in google/cloud/storage/__init__.py. Anything deeper in a distribution is its data.
_DEEPEST_PACKAGE = 4


@dataclasses.dataclass(frozen=True)
class Package:
    """Holds an entry of the lookup `python_package`, whose documentation describes the fields."""

    name: str
    found: bool
    version: str | None = None
    path: str | None = None
    reason: str = ""


def survey(asked: Requirement) -> Package:
    """Describe a package. The requirement's name is that of an installed distribution, or else an import name."""
    refresh()
    distribution = installed(asked.name)
    module = _main_module(distribution) if distribution else asked.name
    spec = _find(module) if module else None
    if spec and module and not distribution:
        distribution = _provider(module, spec)

    known = distribution.metadata["Name"] if distribution else PACKAGES.get(asked.name, [None])[0]
    project = known or asked.name
    wanted = project + str(asked).removeprefix(asked.name)
    if spec and module:
        version = version_of(project, module, spec) if distribution else None
        path, directory = _path(spec), site_of(module, spec)
    elif distribution and not module:
        version = distribution.version
        path = directory = str(distribution.locate_file(""))
    else:
        return Package(asked.name, False, reason=explain.missing(module or project, project, wanted, guessed=not known))

    reason = ""
    if not allows(asked, version):
        reason = explain.wrong_version(wanted, version, directory)
        if module in sys.modules:
            reason = f"{module} is already imported, so another version takes effect in the next run. {reason}"
    elif distribution and asked.extras and not is_met(parse(wanted)):
        reason = f"{wanted} needs further packages in {explain.CONTROLLER}. {explain.remedy(wanted)}"
    return Package(asked.name, not reason, version, path, reason)


def _path(spec: ModuleSpec) -> str | None:
    """Return a module's file, or a namespace package's first directory."""
    return spec.origin if spec.has_location else next(iter(spec.submodule_search_locations or []), None)


def _find(module: str) -> ModuleSpec | None:
    """Return a module's spec, or None. A directory without code, such as an uninstall leaves, does not count."""
    spec = find_module(module)
    if spec and (spec.origin or any(any(Path(part).rglob("*.py")) for part in spec.submodule_search_locations or [])):
        return spec
    return None


def _main_module(distribution: metadata.Distribution) -> str | None:
    """Return the import name that stands for a distribution, or None if it has only programs, data or dependencies."""
    own_name = distribution.metadata["Name"].lower().replace("-", "_").replace(".", "_")
    names = [
        ".".join(file.parts[:-1]) or file.stem
        for file in distribution.files or []
        if (file.name == "__init__.py" and len(file.parts) <= _DEEPEST_PACKAGE)
        or (file.suffix == ".py" and len(file.parts) == 1)
    ]
    if is_editable(distribution) or not distribution.read_text("RECORD"):
        names = _top_level(distribution) or ([own_name] if _find(own_name) else [])
    # Prefer the distribution's own name, then a public name, then the least nested.
    return min(
        (name for name in names if all(part.isidentifier() for part in name.split("."))),
        key=lambda name: (name.lower().replace(".", "_") != own_name, name.startswith("_"), name.count("."), name),
        default=None,
    )


def _provider(module: str, spec: ModuleSpec) -> metadata.Distribution | None:
    """Return the distribution that installed a module. A namespace package belongs to none."""
    if not (spec.has_location and spec.origin):
        return None
    directory = site_of(module, spec)
    line = f"\n{spec.origin.removeprefix(directory + '/')},"
    for distribution in filter(has_name, metadata.distributions(path=[directory])):
        if line in f"\n{distribution.read_text('RECORD')}":
            return distribution
    # Editable installs, and the packages of some operating systems, do not list their files.
    top = module.partition(".")[0]
    return next((each for each in metadata.distributions() if top in _top_level(each) and has_name(each)), None)


def _top_level(distribution: metadata.Distribution) -> list[str]:
    """Return the top-level import names that setuptools has recorded for a distribution."""
    return (distribution.read_text("top_level.txt") or "").split()
