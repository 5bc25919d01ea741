"""What the rig needs from package registries, fetched once into the checkout's ignored `.rig` folder.

`python -m tests.rig.downloads` fetches everything ahead of time; `... python 3.13` prints the path of that Python.
"""

import fcntl
import functools
import hashlib
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
CACHE = CHECKOUT / ".rig"
CONSTRAINTS = CHECKOUT / "tests/requirements/constraints.txt"

CONDA_PACKAGES = {
    "nss_wrapper": "nss_wrapper=1.1",
    "postgres": "postgresql=17",
    "sshd": "openssh=10",
    "vault": "vault=2.0",
    "vault-oldest": "vault=1.19.0",
}
# One release for every core, so that the differential tests have one standard.
ANSIBLE_PACKAGE = "ansible==12.3.0"
OTHER_COLLECTIONS = (
    "amazon/aws",
    "community/aws",
    "community/docker",
    "community/general",
    "community/hashi_vault",
    "community/library_inventory_filtering_v1",
    "kubernetes/core",
)
COLLECTION_PARTS = ("galaxy.yml", "docs", "meta", "playbooks", "plugins", "roles")


def fingerprint(recipe):
    words = [word.read_text() if isinstance(word, Path) else word for word in recipe]
    return hashlib.sha256(repr(words).encode()).hexdigest()


def once(name, fill, recipe):
    """Return the folder `.rig/NAME`, after `fill(folder)` has completed in this or any other process.

    `recipe` lists the strings and files that decide what it holds. When they change, it is filled anew.
    """
    CACHE.mkdir(exist_ok=True)
    folder, done = CACHE / name, CACHE / f"{name}.done"
    with open(CACHE / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder.exists() and done.exists() and done.read_text() == fingerprint(recipe)):
            done.unlink(missing_ok=True)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            fill(folder)
            done.write_text(fingerprint(recipe))
    return folder


def conda(name, *specs):
    """Return the prefix of one of `CONDA_PACKAGES`, or of the given packages."""
    specs = specs or (CONDA_PACKAGES[name],)

    def fill(prefix):
        print(f"Installing {', '.join(specs)} from conda-forge", file=sys.stderr)
        command = [sys.executable, "-m", "tests.rig.conda", prefix, CACHE / "conda-packages", *specs]
        subprocess.run(command, cwd=CHECKOUT, check=True)

    return once(name, fill, specs)


@functools.cache
def program(name):
    """Return `vault` or one of OpenSSH's programs: from PATH if it is there, else from conda-forge."""
    if found := shutil.which(name):
        return Path(found)
    return conda("vault" if name == "vault" else "sshd") / "bin" / name


def nss_wrapper():
    return conda("nss_wrapper") / "lib/libnss_wrapper.so"


def python(version):
    """Return conda-forge's Python. A system's own has patched sites, which the rig's controllers would inherit."""
    return conda(f"python{version}", f"python={version}") / "bin/python"


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", "-qq", *map(str, arguments)], check=True)


def wheels(name, *requirements, pinned=True):
    """Return a folder of wheels for this interpreter, from which `pip --no-index` installs the requirements."""
    pins = ["--constraint", CONSTRAINTS] if pinned else []
    return once(
        f"wheels-{name}-{sys.implementation.cache_tag}",
        lambda folder: pip("wheel", "--wheel-dir", folder, *pins, *requirements),
        [*pins, *requirements],
    )


def runtime_wheels():
    return wheels("runtime", "--requirement", CHECKOUT / "meta/requirements.txt")


def install_wheels():
    """What a new venv needs besides `runtime_wheels`, to build the collection's wheel and to run it."""
    return wheels("install", "ansible-core", "hatchling")


def old_core_wheels():
    """The last ansible-core that is too old."""
    options = ["--no-deps", "--ignore-requires-python"]
    return wheels("old-core", *options, "ansible-core==2.14.18", pinned=False)


def old_hvac_wheels():
    return wheels("old-hvac", "--no-deps", "hvac==1.2.1", pinned=False)


def other_collections():
    """Return a collections path with the unmodified collections that tests compare with, or work beside."""

    def fill(folder):
        with tempfile.TemporaryDirectory() as scratch:
            pip("download", "--no-deps", "--ignore-requires-python", "--dest", scratch, ANSIBLE_PACKAGE)
            with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as wheel:
                wanted = tuple(f"ansible_collections/{name}/" for name in OTHER_COLLECTIONS)
                wheel.extractall(folder, [name for name in wheel.namelist() if name.startswith(wanted)])

    return once("other-collections", fill, [ANSIBLE_PACKAGE, *OTHER_COLLECTIONS])


def this_collection():
    """Return a collections path that holds the checkout as gatehouse.core."""

    def fill(folder):
        collection = folder / "ansible_collections/gatehouse/core"
        collection.mkdir(parents=True)
        for part in COLLECTION_PARTS:
            (collection / part).symlink_to(Path("../../../../..", part))

    return once("this-collection", fill, COLLECTION_PARTS)


if __name__ == "__main__":
    if sys.argv[1:2] == ["python"]:
        print(python(sys.argv[2]))
    else:
        program("vault")
        for package in CONDA_PACKAGES.keys() - {"vault"}:
            conda(package)
        runtime_wheels()
        install_wheels()
        old_core_wheels()
        old_hvac_wheels()
        other_collections()
        this_collection()
