# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Looks for a missing package in the places where an install usually goes astray. It imports nothing from them."""

from __future__ import annotations

import glob
import os
import pwd
import site
import sys
from collections.abc import Iterator

from .command import in_venv
from .locate import find_in, record_in

_BECOME = "as happens when the task that installs it has `become`"


def sightings(module: str, distribution: str) -> list[str]:
    """Return a sentence for each copy that is out of this interpreter's reach: where it is, and why."""
    found = {}
    for directory in sys.path:
        for path in (directory, os.path.join(directory, *module.split("."))):
            if os.path.isdir(path) and not os.access(path, os.R_OK | os.X_OK):
                found[path] = f"This user may not read {path}; an install with `become` and a strict umask does that."
    reachable = set(map(os.path.realpath, sys.path))
    for directory, why in _other_sites():
        if (real := os.path.realpath(directory)) not in reachable and _holds(directory, module, distribution):
            found.setdefault(real, f"There is a copy in {directory}, {why}.")
    if not found and (root := _home("root")) and os.path.isdir(root) and not os.access(root, os.X_OK):
        return [f"If a task installed it with `become` and --user, it is under {root}, which this user may not read."]
    return list(found.values())


def _holds(directory: str, module: str, distribution: str) -> bool:
    spec = find_in(module, [directory])
    return bool(spec and spec.origin) or record_in(directory, distribution) is not None


def _other_sites() -> Iterator[tuple[str, str]]:
    """Yield directories, each with the reason that this interpreter does not search it. A first reason is the best."""
    version = f"{sys.version_info.major}.{sys.version_info.minor}"
    yield site.getusersitepackages(), f"the user site, which {_why_no_user_site()}"
    for directory in _sites_under(site.getuserbase()):
        yield directory, f"the user site of another Python version (this is {version})"
    if "PYTHONUSERBASE" in os.environ:
        for directory in _user_sites(os.path.expanduser("~")):
            yield directory, "the default user site, which PYTHONUSERBASE replaces"
    for directory in _user_sites(os.path.expanduser("~")):
        yield directory, "the user site of another Python"
    for directory in _user_sites(_home("root")):
        yield directory, f"the user site of root, {_BECOME}"
    if user := os.environ.get("SUDO_USER"):
        for directory in _user_sites(_home(user)):
            yield directory, f"the user site of {user}, while Ansible runs under sudo as another user"
    if in_venv():
        for directory in site.getsitepackages([sys.base_prefix]):
            yield directory, "among the system's packages, which this virtual environment leaves out"
    for prefix in ("/usr/local", "/usr", "/opt/homebrew"):
        for directory in _sites_under(prefix):
            yield directory, "which belongs to another Python"


def _why_no_user_site() -> str:
    if in_venv() and sys.base_prefix not in site.PREFIXES:
        return "a virtual environment without system packages does not use"
    if os.environ.get("PYTHONNOUSERSITE") and not sys.flags.ignore_environment:
        return "PYTHONNOUSERSITE turns off"
    if sys.flags.no_user_site:
        return "the interpreter's -s or -I option turns off (see the first line of ansible-playbook)"
    return "Python does not use when the real and effective user or group differ"


def _home(user: str) -> str:
    try:
        return pwd.getpwnam(user).pw_dir
    except KeyError:
        return ""


def _user_sites(home: str) -> list[str]:
    return _sites_under(os.path.join(home, ".local")) + _sites_under(home, "Library/Python/*/lib") if home else []


def _sites_under(prefix: str, libraries: str = "lib*") -> list[str]:
    return sorted(glob.glob(os.path.join(glob.escape(prefix), libraries, "python*", "*-packages")))
