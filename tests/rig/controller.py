"""Interpreters that have ansible-core but neither hvac nor boto3, made offline in a fraction of a second.

Each function returns the path for `Ansible(folder, python=...)`. Their pip installs from the rig's wheels alone.
"""

import shutil
import subprocess
import sys
import sysconfig
import zipfile
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from . import downloads


def with_user_site(folder, *, externally_managed=False):
    """A system Python. Its user site is enabled, lies in the run's HOME, and does not exist until pip makes it."""
    python = _bare_python(Path(folder))
    if externally_managed:
        marker = Path(ask(python, "sysconfig.get_path('stdlib')"), "EXTERNALLY-MANAGED")
        marker.write_text("[externally-managed]\n")
    return _equip(python, pip=True)


def in_venv(folder, *, pip=True, system_site_packages=False):
    """A virtual environment, `folder/venv`, over an empty Python, `folder/base`."""
    folder = Path(folder)
    options = ["--system-site-packages"] if system_site_packages else []
    subprocess.run(
        [_bare_python(folder / "base"), "-Im", "venv", "--without-pip", *options, folder / "venv"], check=True
    )
    return _equip(folder / "venv/bin/python", pip=pip)


def site_packages(python):
    return Path(ask(python, "sysconfig.get_path('purelib')"))


def ask(python, expression, env=None):
    """Return what a new interpreter prints for the expression."""
    command = [python, "-c", f"import site, sys, sysconfig; print({expression})"]
    return subprocess.check_output(
        command, cwd=Path(python).parent, env=env or {"PYTHONNOUSERSITE": "1"}, text=True
    ).strip()


def wheel(folder, name, files=None, *, version="1.0", headers=""):
    """Write a wheel for pip to install. `files` maps paths to text; by default there is one module, `name`."""
    stem = f"{name.replace('-', '_')}-{version}"
    files = {
        **({f"{name}.py": f"VERSION = {version!r}"} if files is None else files),
        f"{stem}.dist-info/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{headers}",
        f"{stem}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{stem}.dist-info/RECORD": "",
    }
    files[f"{stem}.dist-info/RECORD"] = "".join(f"{path},,\n" for path in files)
    path = Path(folder, f"{stem}-py3-none-any.whl")
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for member, text in files.items():
            archive.writestr(member, text)
    return path


def unpack(wheel, site):
    """Put a wheel's files where an installer would, without the second that pip takes to start."""
    shutil.unpack_archive(wheel, site, "zip")


def user_site(home):
    return Path(sysconfig.get_path("purelib", "posix_user", {"userbase": f"{home}/.local"}))


def _bare_python(prefix):
    """Python takes its prefix from where its executable really is, so a copy has none of the machine's packages."""
    python = prefix / "bin/python"
    python.parent.mkdir(parents=True)
    shutil.copy(sys._base_executable, python)

    original = Path(sysconfig.get_path("stdlib"))
    library = prefix / sys.platlibdir / original.name
    library.mkdir(parents=True)
    for entry in original.iterdir():
        if entry.name not in ("site-packages", "dist-packages", "EXTERNALLY-MANAGED"):
            (library / entry.name).symlink_to(entry)
    # A relocatable build looks for these relative to its executable.
    for shared in original.parent.glob("libpython*"):
        (library.parent / shared.name).symlink_to(shared)
    return python


def _equip(python, *, pip):
    site = site_packages(python)
    site.mkdir(parents=True, exist_ok=True)
    # Python 3.9 brings setuptools with pip, and the pip module of ansible-core 2.15 needs it.
    installers = ["pip", "setuptools"] if sys.version_info < (3, 10) else ["pip"]
    for name in ["ansible-core", *(installers if pip else [])]:
        _link(metadata.distribution(name), site)
    (python.parents[1] / "pip.conf").write_text(
        f"[global]\nno-index = true\nfind-links = {downloads.runtime_wheels().as_uri()}\n"
        "disable-pip-version-check = true\nroot-user-action = ignore\ncompile = false\n"
    )
    return python


def _link(distribution, site):
    """Lend `site` one of this interpreter's distributions, and those that it requires."""
    for name in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
        source, target = distribution.locate_file(name), site / name
        if target.exists():
            continue
        if name.endswith(".dist-info"):
            # Without a RECORD no installer can uninstall, which would reach through the links.
            shutil.copytree(source, target, ignore=shutil.ignore_patterns("RECORD"))
        else:
            target.symlink_to(source)
    for requirement in map(Requirement, distribution.requires or []):
        if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            _link(metadata.distribution(requirement.name), site)
