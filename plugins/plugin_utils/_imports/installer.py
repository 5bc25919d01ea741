# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Runs pip or uv for the running interpreter, and tells what a requirements file makes it install."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import re
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from importlib import metadata

from .._util.errors import GatehouseError
from . import explain
from .command import install_command
from .locate import has_name
from .refresh import refresh

# ansible-core depends on this package, but its sanity tests import every file without it.
with contextlib.suppress(ImportError):
    from packaging.utils import canonicalize_name

# The installer gets these variables from a task's `environment:`. Others, such as PATH, are meant for the hosts.
SETTING = re.compile(r"(PIP|UV)_\w+|(?i:\w+_proxy)|SSL_CERT_(FILE|DIR)|REQUESTS_CA_BUNDLE")


def cannot_install(wanted: Sequence[str], why: str) -> GatehouseError:
    """Return the error for packages that could not be installed."""
    return GatehouseError(f"Cannot install {', '.join(wanted)} for {explain.CONTROLLER}. {why}")


@dataclasses.dataclass(frozen=True)
class Installer:
    """Runs pip or uv, with `settings` added to its environment."""

    settings: Mapping[str, str]

    def run(self, wanted: Sequence[str], arguments: Sequence[str], advice: str = "") -> str:
        """Run the installer with these arguments, and return its output. `wanted` and `advice` go into the error."""
        if not (command := install_command(arguments)):
            raise cannot_install(wanted, explain.NO_INSTALLER)
        done = subprocess.run(
            command,
            # A user's own choice of these would hide or colour the lines that `would_install` reads.
            env={**os.environ, **self.settings, "PIP_QUIET": "0", "NO_COLOR": "1"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )
        if done.returncode:
            output = (done.stderr or done.stdout).strip()
            raise cannot_install(wanted, f"{advice}`{shlex.join(command)}` failed: {output}")
        refresh()
        return done.stdout + done.stderr

    def install_file(self, file: str) -> list[str]:
        """Install a requirements file, and return the distributions that are new, as `NAME==VERSION`."""
        before = _installed_pins()
        self.run([file], ["--requirement", file])
        return sorted(_installed_pins() - before)

    def would_install(self, file: str) -> list[str]:
        """Predict what `install_file` would return. A pip before 22.2 cannot tell, so then return the file's name."""
        try:
            output = self.run([file], ["--dry-run", "--requirement", file])
        except GatehouseError as error:
            if "no such option: --dry-run" in str(error):
                return [file]
            raise
        by_pip = re.findall(r"(\S+)-(\S+)", " ".join(re.findall("(?m)^Would install (.*)", output)))
        by_uv = re.findall(r"(?m)^ \+ ([\w.-]+)(?:==(\S+))?", output)
        return sorted({_pin(*release) for release in [*by_pip, *by_uv]} - _installed_pins())


def _installed_pins() -> set[str]:
    """Return every installed distribution, as `NAME==VERSION`."""
    fields = (distribution.metadata for distribution in metadata.distributions() if has_name(distribution))
    return {_pin(each["Name"], each["Version"]) for each in fields}


def _pin(name: str, version: str) -> str:
    return f"{canonicalize_name(name)}=={version}" if version else canonicalize_name(name)
