# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Looks for a missing package in the places where it is often installed by mistake. Nothing is imported from them."""

from __future__ import annotations

import glob
import os
import site
import sys
from collections.abc import Iterator

from .command import in_venv
from .locate import find_in, record_in

_BECOME = "as happens when the task that installs it has `become`"


def copies_out_of_reach(module: str, distribution: str) -> list[str]:
    """Return a sentence for each copy that this interpreter cannot import, saying where it is and why."""
    found = {}
    for directory in sys.path:
        for path in (directory, os.path.join(directory, *module.split("."))):
            if os.path.isdir(path) and not os.access(path, os.R_OK | os.X_OK):
                found[path] = f"This user may not read {path}; an install with `become` and a strict umask does that."
    reachable = set(map(os.path.realpath, sys.path))
    for directories, why in _other_sites():
        for directory in directories:
            if (real := os.path.realpath(directory)) not in reachable and _holds(directory, module, distribution):
                found.setdefault(real, f"There is a copy in {directory}, {why}.")
    if not found and os.path.isdir(root := os.path.expanduser("~root")) and not os.access(root, os.X_OK):
        return [f"If a task installed it with `become` and --user, it is under {root}, which this user may not read."]
    return list(found.values())


def _holds(directory: str, module: str, distribution: str) -> bool:
    """Tell whether a directory has the module, or the distribution's metadata."""
    spec = find_in(module, [directory])
    return bool(spec and spec.origin) or record_in(directory, distribution) is not None


def _other_sites() -> Iterator[tuple[list[str], str]]:
    """Yield directories, with the reason why this interpreter does not search them. The best reasons come first."""
    version = f"{sys.version_info.major}.{sys.version_info.minor}"
    yield [site.getusersitepackages()], f"the user site, which {_why_no_user_site()}"
    yield _sites_under(site.getuserbase()), f"the user site of another Python version (this is {version})"
    if "PYTHONUSERBASE" in os.environ:
        yield _user_sites(), "the default user site, which PYTHONUSERBASE replaces"
    yield _user_sites(), "the user site of another Python"
    yield _user_sites("root"), f"the user site of root, {_BECOME}"
    if user := os.environ.get("SUDO_USER"):
        yield _user_sites(user), f"the user site of {user}, while Ansible runs under sudo as another user"
    if in_venv():
        system = site.getsitepackages([sys.base_prefix])
        yield system, "among the system's packages, which this virtual environment leaves out"
    for prefix in ("/usr/local", "/usr", "/opt/homebrew"):
        yield _sites_under(prefix), "which belongs to another Python"


def _why_no_user_site() -> str:
    """Return the end of the sentence "... the user site, which"."""
    if in_venv() and sys.base_prefix not in site.PREFIXES:
        return "a virtual environment without system packages does not use"
    if os.environ.get("PYTHONNOUSERSITE") and not sys.flags.ignore_environment:
        return "PYTHONNOUSERSITE turns off"
    if sys.flags.no_user_site:
        return "the interpreter's -s or -I option turns off (see the first line of ansible-playbook)"
    return "Python does not use when the real and effective user or group differ"


def _user_sites(user: str = "") -> list[str]:
    """Return a user's site directories for every version of Python, on Linux and on macOS."""
    home = os.path.expanduser(f"~{user}")
    return _sites_under(os.path.join(home, ".local")) + _sites_under(home, "Library/Python/*/lib")


def _sites_under(prefix: str, libraries: str = "lib*") -> list[str]:
    return sorted(glob.glob(os.path.join(glob.escape(prefix), libraries, "python*", "*-packages")))
