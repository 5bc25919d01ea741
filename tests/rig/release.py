"""The collection as its users meet it: a clone, a new venv, and the examples in the manual."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

from . import downloads
from .downloads import CHECKOUT
from .host_keys import public_key_of

TOOLS = Path(sys.executable).parent


def offline_pip():
    """Return the environment in which pip installs from the rig's wheels alone."""
    wheels = (downloads.install_wheels(), downloads.runtime_wheels())
    return {
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_COMPILE": "false",
        "PIP_NO_INDEX": "true",
        "PIP_FIND_LINKS": " ".join(folder.as_uri() for folder in wheels),
    }


def call(*command, cwd, env=None):
    """Return the output of a command that succeeds. It sees none of the user's settings, and no package index."""
    with tempfile.TemporaryDirectory(prefix="rig") as home:
        done = subprocess.run(
            [str(word) for word in command],
            cwd=cwd,
            env={
                "PATH": f"{TOOLS}{os.pathsep}{os.environ['PATH']}",
                "HOME": home,
                "TMPDIR": home,
                "LANG": "C.UTF-8",
                **offline_pip(),
                **(env or {}),
            },
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=300,
        )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def tracked_files():
    """Return the paths that git tracks, less those that the work tree has lost."""
    names = subprocess.check_output(["git", "ls-files", "-z"], cwd=CHECKOUT, text=True).split("\0")
    return [name for name in names if (CHECKOUT / name).is_file()]


def clone(folder):
    """Make `folder` a repository whose one commit holds the tracked files as they are in the work tree."""
    for name in tracked_files():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(CHECKOUT / name, folder / name)
    call("git", "init", cwd=folder)
    call("git", "add", ".", cwd=folder)
    call("git", "-c", "user.name=rig", "-c", "user.email=rig@localhost", "commit", "-m", "Snapshot", cwd=folder)
    return folder


def make_dist(source):
    """Return the tarball that `make dist` builds in a clone, with this venv in place of one of its own."""
    call("make", "dist", f"VENV={sys.prefix}", f"--assume-old={sys.prefix}/ready", cwd=source)
    [tarball] = (source / "dist").glob("*.tar.gz")
    return tarball


def new_venv(folder, *requirements):
    """Return the Python of a new venv, which holds the requirements and what they need, and nothing else."""
    call(sys.executable, "-m", "venv", "--without-pip", folder, cwd=folder.parent)
    if requirements:
        sources = ["--no-config", "--no-index", f"--find-links={downloads.install_wheels()}"]
        call("uv", "pip", "install", "--python", folder, *sources, *requirements, cwd=folder)
    return folder / "bin/python"


def plugins(kind):
    """Return the names of the collection's plugins in the folder `plugins/KIND`."""
    return sorted(path.stem for path in (CHECKOUT / "plugins" / kind).glob("*.py"))


def roles():
    return sorted(path.parent.name for path in CHECKOUT.glob("roles/*/tasks"))


def code_blocks(page, language):
    """Return the text of each block in that language on a page of the manual."""
    blocks = re.findall(rf"^ *```{language}\n(.*?)^ *```$", (CHECKOUT / page).read_text(), re.MULTILINE | re.DOTALL)
    return [textwrap.dedent(block) for block in blocks]


def playbooks(page):
    return [block for block in code_blocks(page, "ya?ml") if re.search(r"^[- ] hosts:", block, re.MULTILINE)]


@contextlib.contextmanager
def web_servers(folder, aws, *names):
    """Run EC2 instances of the role `web-node`. Yield their sshd nodes, and an inventory with them in `web`."""
    with contextlib.ExitStack() as stack:
        nodes = {name: stack.enter_context(aws.node(folder / name)) for name in names}
        hosts = {
            name: {
                **node.variables,
                "region": node.instance.region,
                "node_enroll_host_key": public_key_of(node.sshd.host_key),
            }
            for name, node in nodes.items()
        }
        yield [node.sshd for node in nodes.values()], {"web": {"hosts": hosts}}
