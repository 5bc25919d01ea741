# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The certificates that ssh offers to a host: whom they name, and until when."""

from __future__ import annotations

import contextlib
import datetime
import os
import re
from collections.abc import Sequence

from .._util.errors import GatehouseError
from .ssh import Keywords, evaluate, quote, run


def offered(executable: str, options: Sequence[str], address: str, keywords: Keywords) -> list[tuple[str, str]]:
    """Return rows of a field and its value. Without a CertificateFile, ssh looks beside each key."""
    named = keywords.get("certificatefile", [])
    rows = []
    for written in named or [f"{key}-cert.pub" for key in keywords.get("identityfile", [])]:
        path = os.path.expanduser(written)
        if re.search("[%$]", written):
            # `ssh -G` leaves a certificate's tokens as they are, but expands the same ones in a ControlPath.
            with contextlib.suppress(GatehouseError):
                asked = evaluate(executable, ["-o", f"ControlPath={quote(written)}", *options], address)
                path = asked.get("controlpath", [path])[0]
        if named or os.path.exists(path):
            rows += [("certificate", path), *_contents(path)]
    return rows


def _contents(path: str) -> list[tuple[str, str]]:
    try:
        done = run(["ssh-keygen", "-L", "-f", path])
    except GatehouseError:
        return [("", "cannot be read: ssh-keygen does not run")]
    if not (found := re.search(r"^ +Valid: ([^\n]*)\n +Principals:(.*?)^ +Critical Options", done.stdout, re.M | re.S)):
        return [("", f"cannot be read: {done.stderr.strip().rpartition(': ')[2]}")]
    end = re.search(r"(?:to|before) (\S+)$", found[1])
    expired = " (expired)" if end and end[1] < datetime.datetime.now().isoformat() else ""
    principals = ", ".join(line.strip() for line in found[2].strip().splitlines())
    return [("  principals", principals), ("  valid", found[1] + expired)]
