# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""`vault_secret_tree`: every secret below a path, or an error. It never gives a part of them."""

from __future__ import annotations

import json
from concurrent.futures import Executor, ThreadPoolExecutor

from ..._broker import protocol
from ..._util.json_values import Json
from .. import diagnosis
from ..client import Client
from ..errors import AbsentError, VaultError
from ..http.messages import Call
from . import store

MOST_AT_ONCE = 16


def read(client: Client, options: Json) -> Json:
    if options["max_secrets"] < 1:
        raise VaultError("The option max_secrets must be 1 or more.")
    try:
        top = store.locate_folder(client, options["path"])
    except store.NotYetMountedError:
        return {"value": {}}
    client.warn_of_empty_segments(options["path"].removesuffix("/"))

    def fetch(name: str) -> Json | None:
        call = Call("GET", _below(top, name).api_path())
        return store.stored_in(client, call, client.send_cached(call), top.mount.kv_version).data

    tree, size = {}, 0
    pool = ThreadPoolExecutor(MOST_AT_ONCE)
    try:
        names = _names(client, top, options["max_secrets"], pool)
        for name, data in zip(names, pool.map(fetch, names)):
            if data is not None:
                tree[name] = data
                client.mask_data(data)
                if (size := size + len(json.dumps(data))) > protocol.LIMIT:
                    raise VaultError(
                        f"The secrets below '{top.path}' are over the limit of {protocol.LIMIT >> 20} MiB together. "
                        "Read its folders one by one."
                    )
    finally:
        pool.shutdown(cancel_futures=True)
    if not names and (advice := diagnosis.repeated_segment_advice(top.api_path(), top.mount)):
        client.warn(f"There is no secret below '{top.path}'. {advice}")
    return {"value": tree}


def _names(client: Client, top: store.Place, most: int, pool: Executor) -> list[str]:
    """List the tree level by level, so that one that is too large is refused before any secret is read."""
    names: list[str] = []
    folders = [""]
    while folders:
        level, folders = folders, []
        for folder, keys in zip(level, pool.map(lambda folder: _keys(client, _below(top, folder)), level)):
            for key in keys:
                (folders if key.endswith("/") else names).append(folder + key)
            # Each folder holds a secret at least.
            if len(names) + len(folders) > most:
                raise VaultError(
                    f"There are more than {most} secrets below '{top.path}'. Read a smaller folder, or raise "
                    "max_secrets."
                )
    return sorted(names)


def _keys(client: Client, folder: store.Place) -> list[str]:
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
