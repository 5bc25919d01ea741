# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Builds and checks the paths of Vault's API.

A path is often built from variables. An empty variable leaves an empty segment, and without that segment the path
names something else: `team/{{ app }}` becomes `team`.
"""

from __future__ import annotations

import re
import urllib.parse

from .errors import VaultError

QUERY = re.compile(r"\?(\w+=[^?]*)$")
# These work while Vault is sealed or not yet initialised, when no login would.
UNAUTHENTICATED = (
    "sys/health",
    "sys/init",
    "sys/leader",
    "sys/seal-backend-status",
    "sys/seal-status",
    "sys/storage/raft/bootstrap",
    "sys/storage/raft/join",
    "sys/unseal",
)


def join(*parts: str) -> str:
    """Join parts into one path, without empty segments.

    It refuses `.` and `..`, because URL libraries resolve them, and a name could then reach into another mount.
    """
    segments = [segment for part in parts for segment in part.split("/") if segment]
    if not all(part.strip("/") for part in parts):
        raise VaultError("A Vault path or mount is empty. Check the variable that it is built from.")
    if "." in segments or ".." in segments:
        raise VaultError(f"The Vault path '{'/'.join(segments)}' holds '.' or '..'. Write the path out in full.")
    return "/".join(segments)


def path_of(target: str) -> str:
    """Return the path in the end of a URL, such as `kv/my%20app?version=2`. Its empty segments are kept."""
    return urllib.parse.unquote(QUERY.sub("", target))


def query_of(target: str) -> tuple[tuple[str, str], ...]:
    """Return the query in the end of a URL, as pairs of name and value."""
    query = QUERY.search(target)
    return tuple(urllib.parse.parse_qsl(query[1])) if query else ()


def has_empty_segment(path: str) -> bool:
    """Tell whether a path has a doubled or a trailing slash."""
    return "" in path.removeprefix("/").split("/")


def refuse_empty_segments(path: str) -> None:
    """Refuse such a path for a deletion, which would otherwise hit the parent of what was meant."""
    if has_empty_segment(path):
        raise VaultError(
            f"The path '{path}' has an empty segment, so nothing is deleted. Check the variable that it is built "
            "from, or remove the spare slash."
        )
