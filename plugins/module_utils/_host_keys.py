# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Finds a node's public SSH host keys."""

import contextlib
import glob
import os
from typing import Dict, Sequence

from ._proof import HOST_KEY


def host_keys(patterns: Sequence[str]) -> Dict[str, str]:
    """Return the public key in each matching file, by path. Private keys and certificates are skipped."""
    found = {}
    for pattern in patterns:
        for path in sorted(glob.glob(os.path.expanduser(pattern))):
            with contextlib.suppress(OSError), open(path, encoding="utf-8-sig", errors="replace") as file:
                found[os.path.abspath(path)] = " ".join(file.readline(16384).split()[:2])
    return {path: key for path, key in found.items() if HOST_KEY.fullmatch(key) and "-cert-v" not in key}
