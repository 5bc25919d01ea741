# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Builds the command that installs packages into this Python. Errors quote it, and `controller_deps` runs it."""

from __future__ import annotations

import os
import shutil
import site
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path

from .locate import find_module


def in_venv() -> bool:
    """Tell whether Ansible runs in a virtual environment."""
    return sys.prefix != sys.base_prefix


def externally_managed() -> bool:
    """Tell whether PEP 668 reserves this Python, its user site included, for the system's package manager."""
    return not in_venv() and os.path.isfile(os.path.join(sysconfig.get_path("stdlib"), "EXTERNALLY-MANAGED"))


def install_command(arguments: Sequence[str]) -> list[str] | None:
    """Return the words of the command, or None if the machine has no installer that can serve this interpreter."""
    options = ["--break-system-packages"] if externally_managed() else []
    user = ["--user"] if _prefers_user_site() and "--target" not in arguments else []
    # Pip must not count a copy in a user site that Ansible was told to ignore.
    python = [sys.executable, "-s"] if sys.flags.no_user_site else [sys.executable]

    if (pip := find_module("pip")) and pip.origin:
        program = [*python, "-m", "pip", "install"]
    elif not user and (uv := shutil.which("uv") or shutil.which("uv", path=os.path.expanduser("~/.local/bin"))):
        program = [uv, "pip", "install", "--python", sys.executable]
    elif wheel := _bundled_pip():
        program = [*python, str(wheel / "pip"), "install"]
    elif other := shutil.which("pip3") or shutil.which("pip"):
        program = [other, "--python", sys.executable, "install"]
    else:
        return None
    return [*program, *user, *options, *arguments]


def _prefers_user_site() -> bool:
    """Tell whether packages should go to the user site: it is enabled, and there is no writable environment."""
    own_environment = in_venv() or os.path.isdir(os.path.join(sys.prefix, "conda-meta"))
    return bool(site.ENABLE_USER_SITE) and not (own_environment and os.access(sysconfig.get_path("purelib"), os.W_OK))


def _bundled_pip() -> Path | None:
    """Return the wheel of pip that comes with Python, or None. Pip can run from it without being installed."""
    folders = [sysconfig.get_config_var("WHEEL_PKG_DIR"), Path(sysconfig.get_path("stdlib"), "ensurepip", "_bundled")]
    return next((wheel for folder in folders if folder for wheel in Path(folder).glob("pip-*.whl")), None)
