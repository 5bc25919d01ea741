# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Describes the certificates that ssh would offer to a host: whom they name, and how long they are valid."""

from __future__ import annotations

import contextlib
import os
import re
import time
from collections.abc import Sequence

from .._ssh.certificate import FOREVER, Certificate, read_certificate
from .._util.errors import GatehouseError
from .ssh import Keywords, evaluate, quote

LARGEST_FILE = 64 * 1024
END_OF_YEAR_9999 = 253_402_214_399


def offered(executable: str, options: Sequence[str], address: str, keywords: Keywords) -> list[tuple[str, str]]:
    """Return table rows of a field and its value. Without a CertificateFile, ssh looks beside each key."""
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
        with open(path, errors="replace") as file:
            certificate = read_certificate(file.read(LARGEST_FILE))
    except (OSError, ValueError) as error:
        return [("", f"cannot be read: {getattr(error, 'strerror', error)}")]
    principals = ", ".join(certificate.principals) or "(none)"
    return [("  principals", principals), ("  valid", validity(certificate))]


def validity(certificate: Certificate) -> str:
    """Return the time of validity in the words of `ssh-keygen -L`, and say if it is over."""
    start, end = certificate.valid_after, certificate.valid_before
    if end == FOREVER:
        return f"after {_local_time(start)}" if start else "forever"
    span = f"from {_local_time(start)} to {_local_time(end)}" if start else f"before {_local_time(end)}"
    return f"{span} (expired)" if end < time.time() else span


def _local_time(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(min(seconds, END_OF_YEAR_9999)))
