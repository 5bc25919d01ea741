# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Installs the requirements that the running interpreter does not meet yet."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from .._util.errors import GatehouseError
from . import explain
from .command import externally_managed, install_command
from .installer import Installer, cannot_install
from .refresh import refresh
from .requirement import applies, is_met, parse
from .survey import survey

if TYPE_CHECKING:
    from packaging.requirements import Requirement

_NEEDS_CONSENT = f"{explain.MANAGED}, or set controller_deps_break_system_packages to true to go ahead regardless."
_FILE_BINDS_LIST = (
    "The file's pins and hashes also bind the list. Set controller_deps_packages to [] to install the file alone. "
)


def install(
    installer: Installer, packages: Sequence[str], file: str | None, *, break_system_packages: bool, dry_run: bool
) -> list[str]:
    """Install a requirements file, and then the packages that are still missing. Return what was installed.

    A dry run installs nothing, and returns what would be installed.
    """
    requirements = [requirement for requirement in map(_parse, packages) if applies(requirement)]
    forbidden = externally_managed() and not break_system_packages
    refresh()

    if dry_run or forbidden:
        wanted = [*(installer.would_install(file) if file else []), *_unmet(requirements)]
        if wanted and forbidden:
            raise cannot_install(wanted, _NEEDS_CONSENT)
        if wanted and not install_command([]):
            raise cannot_install(wanted, explain.NO_INSTALLER)
        return wanted

    added = installer.install_file(file) if file else []
    try:
        if unmet := _unmet(requirements):
            # The installer also gets the requirements that are met, so that it does not break them.
            arguments = [*map(str, requirements), *(["--requirement", file] if file else [])]
            installer.run(unmet, arguments, advice=_FILE_BINDS_LIST if file else "")
        _confirm([*requirements, *map(parse, added)])
    except GatehouseError as error:
        raise GatehouseError(str(error), **{"changed": bool(added), **error.fields}) from None
    return added + unmet


def _parse(text: str) -> Requirement:
    return parse(text, advice=" A requirements file goes in controller_deps_requirements.")


def _unmet(requirements: Sequence[Requirement]) -> list[str]:
    return [str(requirement) for requirement in requirements if not is_met(requirement)]


def _confirm(requirements: Sequence[Requirement]) -> None:
    """Raise an error if a requirement is still not met, as when an older copy hides the new one."""
    for requirement in requirements:
        if not is_met(requirement):
            reason = survey(requirement).reason or f"{requirement} is still not installed for {explain.CONTROLLER}."
            raise GatehouseError(f"The installer succeeded, but that was not enough. {reason}", changed=True)
