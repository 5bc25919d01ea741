# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The lookup `vault_secret_tree`, which returns every secret below a path. It never returns only a part of them."""

from __future__ import annotations

import json
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import TypedDict

from ..._broker import protocol
from ..._util.json_values import Json
from .. import diagnosis
from ..client import Client
from ..errors import AbsentError, VaultError
from ..http.messages import Call
from . import store

MOST_AT_ONCE = 16


class TreeOptions(TypedDict):
    """The options of the lookup `vault_secret_tree`."""

    path: str
    max_secrets: int


def read(client: Client, options: TreeOptions) -> Json:
    """Return the secrets below a folder as `value`, by their paths below it. They are read in parallel."""
    if options["max_secrets"] < 1:
        raise VaultError("The option max_secrets must be 1 or more.")
    try:
        top = store.locate_folder(client, options["path"])
    except store.NotYetMountedError:
        return {"value": {}}
    client.warn_of_empty_segments(options["path"].removesuffix("/"))

    def fetch(name: str) -> Json | None:
        return store.read(client, _below(top, name), cached=True).data

    tree, size = {}, 0
    pool = ThreadPoolExecutor(MOST_AT_ONCE)
    try:
        names = _list_tree(client, top, options["max_secrets"], pool)
        for name, data in zip(names, pool.map(fetch, names)):
            if data is not None:
                tree[name] = data
                client.mask_data(data)
                size += len(json.dumps(data))
                if size > protocol.LIMIT:
                    raise VaultError(
                        f"The secrets below '{top.path}' are over the limit of {protocol.LIMIT >> 20} MiB together. "
                        "Read its folders one by one."
                    )
    finally:
        pool.shutdown(cancel_futures=True)
    if not names and (advice := diagnosis.repeated_segment_advice(top.api_path(), top.mount)):
        client.warn(f"There is no secret below '{top.path}'. {advice}")
    return {"value": tree}


def _list_tree(client: Client, top: store.Place, max_secrets: int, pool: Executor) -> list[str]:
    """List the tree level by level, so that one that is too large is refused before any secret is read."""
    names: list[str] = []
    folders = [""]
    while folders:
        level, folders = folders, []
        for folder, keys in zip(level, pool.map(lambda folder: _list_folder(client, _below(top, folder)), level)):
            for key in keys:
                if key.endswith("/"):
                    folders.append(folder + key)
                else:
                    names.append(folder + key)
            # Each folder holds at least one secret.
            if len(names) + len(folders) > max_secrets:
                raise VaultError(
                    f"There are more than {max_secrets} secrets below '{top.path}'. Read a smaller folder, or "
                    "raise max_secrets."
                )
    return sorted(names)


def _list_folder(client: Client, folder: store.Place) -> list[str]:
    """Return the names in one folder. Those of its subfolders end in a slash."""
    call = Call("GET", folder.api_path("metadata"))
    try:
        keys = (client.list_all(call).get("data") or {}).get("keys")
    except AbsentError:
        return []
    if not (isinstance(keys, list) and all(isinstance(key, str) for key in keys)):
        raise store.incomplete(call, 200, "the names in the folder")
    return keys


def _below(top: store.Place, name: str) -> store.Place:
    return store.Place(top.mount, f"{top.name}/{name}")
