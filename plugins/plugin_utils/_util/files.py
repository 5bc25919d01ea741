# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Writes files on the controller."""

from __future__ import annotations

import contextlib
import os


def write_atomically(path: str | os.PathLike[str], content: bytes, mode: int = 0o600) -> None:
    """Replace a file in one step, so that a reader such as ssh sees either the old content or the new."""
    temporary = f"{os.fspath(path)}.{os.urandom(6).hex()}.tmp"
    try:
        with open(temporary, "xb") as file:
            os.fchmod(file.fileno(), mode)
            file.write(content)
        os.replace(temporary, path)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        raise
