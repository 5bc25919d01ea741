# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Imports a third-party package on the controller, even one that was installed earlier in the same play.

The collection calls `require` before it uses any such package, so that a missing or broken one gives a clear error.
"""

from __future__ import annotations

import importlib
import re
import sys
import threading
from types import ModuleType

from .._util.errors import GatehouseError
from .locate import find_module, site_of, version_of
from .refresh import refresh

# For each import name, the distribution that provides it and the oldest version that works.
PACKAGES = {
    "azure.identity": ("azure-identity", ""),
    "boto3": ("boto3", "1.34.0"),
    "cryptography": ("cryptography", ""),
    "hvac": ("hvac", "2.0.0"),
    "socks": ("PySocks", ""),
    "urllib3": ("urllib3", "1.26.0"),
}

# Two threads that import packages with common dependencies can each see the other's half-made modules.
_lock = threading.RLock()
_imported: dict[str, ModuleType] = {}


def require(name: str) -> ModuleType:
    """Import one of `PACKAGES`, or raise an error that says how to install it. After an error, it tries afresh."""
    if name not in _imported:
        with _lock:
            if name not in _imported:  # Another thread may have imported it while this one waited.
                _imported[name] = _import(name)
    return _imported[name]


def _locate(name: str) -> tuple[str, str]:
    """Return the package's requirement and its directory. Raise an error if it is missing or too old."""
    distribution, minimum = PACKAGES[name]
    requirement = f"{distribution}>={minimum}" if minimum else distribution
    refresh()

    spec = find_module(name)
    # A bare directory of that name, such as an uninstall leaves, would import as an empty namespace package.
    if not spec or not spec.origin:
        from .explain import missing

        raise GatehouseError(missing(name, distribution, requirement))

    version = version_of(distribution, name, spec) if minimum else None
    if version and _release(version) < _release(minimum):
        from .explain import wrong_version

        raise GatehouseError(wrong_version(requirement, version, site_of(name, spec)))
    return requirement, site_of(name, spec)


def _import(name: str) -> ModuleType:
    """Import a package, or raise an error that says where the broken copy is."""
    requirement, directory = _locate(name)
    before = set(sys.modules)
    try:
        return importlib.import_module(name)
    except Exception as error:
        from .explain import broken

        _forget_orphans(set(sys.modules) - before)
        raise GatehouseError(broken(name, requirement, directory, error)) from error


def _release(version: str) -> list[int]:
    """Return the first three numbers of a version, for comparing."""
    return [*map(int, re.findall(r"\d+", version)), 0, 0, 0][:3]


def _forget_orphans(names: set[str]) -> None:
    """Remove the submodules that a failed import has left. A second attempt would not bind them to their parent."""
    for name in sorted(names):
        if "." in name and name.rpartition(".")[0] not in sys.modules:
            sys.modules.pop(name, None)
