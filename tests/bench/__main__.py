"""Measure whole ansible-playbook runs against each other on the rig. Run it on an otherwise idle machine."""

import argparse
import contextlib
import importlib.metadata
import os
import platform
import tempfile

from tests.rig.playbook import Ansible

from .comparisons import COMPARISONS
from .document import DOCUMENTS
from .measure import compare
from .profile import adopt_orphans

NAMES = [*COMPARISONS, *DOCUMENTS]

parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=f"all by default: {', '.join(NAMES)}")
parser.add_argument("--rounds", type=int, default=5, help="with 0, the one run that counts requests is timed")
arguments = parser.parse_args()
if unknown := set(arguments.names) - set(NAMES):
    parser.error(f"no such comparison: {', '.join(unknown)}")

adopt_orphans()
core = importlib.metadata.version("ansible-core")
print(f"ansible-core {core}, Python {platform.python_version()}, {os.cpu_count()} cores, {arguments.rounds} rounds")
for name in arguments.names or NAMES:
    with tempfile.TemporaryDirectory() as folder, Ansible(folder) as ansible, contextlib.ExitStack() as stack:
        ansible.use_other_collections()
        if name in DOCUMENTS:
            DOCUMENTS[name](ansible, stack, arguments.rounds)
        else:
            compare(ansible, COMPARISONS[name](ansible, stack), arguments.rounds)
