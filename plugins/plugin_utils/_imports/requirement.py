# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Parses requirements as pip does, and tells whether the installed distributions meet them."""

from __future__ import annotations

import contextlib
import itertools
import re
import sys
from collections.abc import Iterator
from importlib import metadata

from .._util.errors import GatehouseError
from .locate import has_name, record_in

# ansible-core depends on this package, but its sanity tests import every file without it.
with contextlib.suppress(ImportError):
    from packaging.requirements import InvalidRequirement, Requirement
    from packaging.version import InvalidVersion, Version


def parse(text: object, advice: str = "") -> Requirement:
    """Parse a requirement. Its name may also be an import name that pip would refuse, such as `_cffi_backend`."""
    if re.search(r"https?://[^/\s]*@|://[^/\s]*:[^/\s]*@", str(text), re.IGNORECASE):
        raise GatehouseError(
            "A requirement's URL holds credentials, which would show in the installer's arguments. "
            "Put them in ~/.netrc instead."
        )
    if isinstance(text, str) and (match := re.fullmatch(r"(\w+(?:[-.]\w+)*)(?![\w.-])(.*)", text.strip())):
        with contextlib.suppress(InvalidRequirement):
            requirement = Requirement(f"name{match[2]}")
            requirement.name = match[1]
            return requirement
    raise GatehouseError(
        f"{text!r} is not a package name or requirement. "
        f"Give each as an item of its own, written like hvac, boto3>=1.34 or NAME @ URL.{advice}"
    )


def installed(name: str) -> metadata.Distribution | None:
    """Return the installed distribution of that name, or None.

    Both searches are needed. On Python 3.9, `metadata` misses a name with other separators, but only it finds eggs.
    """
    records = itertools.chain((record_in(entry, name) for entry in sys.path), metadata.distributions(name=name))
    return next((record for record in records if record and has_name(record)), None)


def allows(requirement: Requirement, version: str | None) -> bool:
    """Tell whether a version, which may be a pre-release, is within a requirement's range."""
    try:
        return not requirement.specifier or requirement.specifier.contains(Version(version or ""), prereleases=True)
    except InvalidVersion:
        return False


def applies(requirement: Requirement, extra: str = "") -> bool:
    """Tell whether a requirement's marker, such as `python_version < '3.11'`, holds here."""
    return not requirement.marker or requirement.marker.evaluate({"extra": extra})


def is_met(requirement: Requirement, _trail: tuple[Requirement, ...] = ()) -> bool:
    """Tell whether the distribution is installed in an allowed version, along with what its extras add."""
    distribution = installed(requirement.name)
    if not distribution or not allows(requirement, distribution.version):
        return False
    return all(
        need in _trail or is_met(need, (*_trail, need))
        for extra in requirement.extras
        for need in _needs(distribution)
        if applies(need, extra) and not applies(need)
    )


def _needs(distribution: metadata.Distribution) -> Iterator[Requirement]:
    """Yield a distribution's own requirements. Old releases have some that no longer parse, and those are skipped."""
    for line in distribution.requires or []:
        with contextlib.suppress(InvalidRequirement):
            yield Requirement(line)
