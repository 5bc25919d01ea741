# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Installs the requirements that the running interpreter does not meet yet."""

from __future__ import annotations

import os
import re
import shlex
import subprocess
from collections.abc import Mapping, Sequence

from .._errors import GatehouseError
from . import explain
from .command import externally_managed, install_command
from .refresh import refresh
from .requirement import applies, is_met, parse
from .survey import survey

# The rest of a play's environment, such as PATH or HOME, is meant for its hosts and would misdirect the install.
_INSTALLER_SETTING = re.compile(r"(PIP|UV)_\w+|(?i:\w+_proxy)|SSL_CERT_(FILE|DIR)|REQUESTS_CA_BUNDLE")


def install(
    packages: Sequence[str], *, break_system_packages: bool, environment: Mapping[str, object], dry_run: bool
) -> list[str]:
    """Return the requirements that were not met, having installed them unless this is a dry run."""
    requirements = [requirement for requirement in map(parse, packages) if applies(requirement)]
    refresh()
    unmet = [str(requirement) for requirement in requirements if not is_met(requirement)]
    if not unmet:
        return []

    # The installer also learns of those that are met, so that it keeps them so.
    command = install_command([str(requirement) for requirement in requirements])
    problem = f"Cannot install {', '.join(unmet)} for {explain.CONTROLLER}."
    if externally_managed() and not break_system_packages:
        raise GatehouseError(
            f"{problem} {explain.MANAGED}, or set controller_deps_break_system_packages to true to go ahead regardless."
        )
    if not command:
        raise GatehouseError(f"{problem} {explain.NO_INSTALLER}")
    if dry_run:
        return unmet

    settings = {name: str(value) for name, value in environment.items() if _INSTALLER_SETTING.fullmatch(name)}
    done = subprocess.run(
        command,
        env=os.environ | settings,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    if done.returncode:
        raise GatehouseError(f"{problem} `{shlex.join(command)}` failed: {(done.stderr or done.stdout).strip()}")

    refresh()
    for requirement in requirements:
        if not is_met(requirement):
            reason = survey(requirement).reason or f"{requirement} is still not installed for {explain.CONTROLLER}."
            raise GatehouseError(f"The installer succeeded, but that was not enough. {reason}", changed=True)
    return unmet
