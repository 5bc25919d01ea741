# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Finds out whether a check-and-set write that an election cut off was applied.

Such a write to KV version 2 can only have made one version: the one after `cas`. Reading that one settles it.
"""

from __future__ import annotations

import dataclasses

from ..._util.json_values import same_json
from .messages import Call, Reply


def read_of_new_version(write: Call) -> Call | None:
    """Return the read of the version that a write would make, or None if it is no check-and-set write."""
    options = (write.body or {}).get("options")
    cas = options.get("cas") if isinstance(options, dict) else None
    if write.method != "POST" or "/data/" not in write.path or write.wrap_ttl or not isinstance(cas, int):
        return None
    return Call("GET", write.path, query=(("version", str(cas + 1)),))


def lost_reply(write: Call, read: Reply) -> Reply | None:
    """Return the reply that the write would have had, if the read shows that it was applied."""
    if not (_shows_a_version(read) and same_json(read.data.get("data"), (write.body or {}).get("data"))):
        return None
    return dataclasses.replace(read, call=write, body={**(read.body or {}), "data": read.data["metadata"]})


def was_not_applied(write: Call, read: Reply) -> bool:
    """Tell whether the read shows that the version does not exist, or that another writer has made it."""
    if read.is_not_found:
        return not read.data  # A version that was deleted since then may have been ours.
    return _shows_a_version(read) and not lost_reply(write, read)


def _shows_a_version(read: Reply) -> bool:
    return read.ok and isinstance(read.data.get("metadata"), dict)
