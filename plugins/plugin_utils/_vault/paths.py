# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Empty segments in a path. They are left by an empty variable, and without them the path names something else."""

from __future__ import annotations

import urllib.parse

from .client import Client
from .errors import VaultError
from .http.messages import QUERY


def in_api_path(target: str) -> str:
    """Return the path that an API target spells, with its empty segments."""
    return urllib.parse.unquote(QUERY.sub("", target))


def has_gap(path: str) -> bool:
    return "" in path.removeprefix("/").split("/")


def refuse(path: str) -> None:
    """For whatever deletes: `team/` would be `team`, the parent of what was meant."""
    if has_gap(path):
        raise VaultError(
            f"The path '{path}' has an empty segment, so nothing is deleted. Check the variable that it is built "
            "from, or remove the spare slash."
        )


def warn(client: Client, path: str) -> None:
    if has_gap(path):
        client.warn(
            f"The path '{path}' has an empty segment, which is left out. Check the variable that it is built from, "
            "or remove the spare slash."
        )
