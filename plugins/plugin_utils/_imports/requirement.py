# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Requirements as pip reads them, judged against the metadata of what is installed."""

from __future__ import annotations

import re
from importlib import metadata

from packaging.requirements import InvalidRequirement, Requirement

from .._errors import GatehouseError
from .locate import record_in


def parse(text: object) -> Requirement:
    """Read a requirement, whose name may also be an import name that pip would refuse, such as `_cffi_backend`."""
    if re.search(r"https?://[^/\s]*@|://[^/\s]*:[^/\s]*@", str(text), re.IGNORECASE):
        raise GatehouseError(
            "A requirement's URL holds credentials, which would show in the installer's arguments. "
            "Put them in ~/.netrc instead."
        )
    if isinstance(text, str) and (match := re.fullmatch(r"(\w+(?:[-.]\w+)*)(?![\w.-])(.*)", text.strip())):
        try:
            requirement = Requirement(f"name{match[2]}")
        except InvalidRequirement:
            pass
        else:
            requirement.name = match[1]
            return requirement
    raise GatehouseError(
        f"{text!r} is not a package name or requirement. "
        "Give each as an item of its own, written like hvac, boto3>=1.34 or NAME @ URL."
    )


def installed(name: str) -> metadata.Distribution | None:
    first = next(iter(metadata.distributions(name=name)), None)
    return first and (record_in(str(first.locate_file("")), name) or first)


def allows(requirement: Requirement, version: str | None) -> bool:
    return not requirement.specifier or bool(version and requirement.specifier.contains(version, prereleases=True))


def applies(requirement: Requirement, extra: str = "") -> bool:
    return not requirement.marker or requirement.marker.evaluate({"extra": extra})


def is_met(requirement: Requirement, _trail: tuple[Requirement, ...] = ()) -> bool:
    """Whether the distribution is installed in an allowed version, along with what its extras add."""
    distribution = installed(requirement.name)
    if not distribution or not allows(requirement, distribution.version):
        return False
    return all(
        need in _trail or is_met(need, (*_trail, need))
        for extra in requirement.extras
        for need in map(Requirement, distribution.requires or [])
        if applies(need, extra) and not applies(need)
    )
