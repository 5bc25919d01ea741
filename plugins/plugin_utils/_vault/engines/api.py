# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Operations on API paths. Each returns the result of the task of its name."""

from __future__ import annotations

import dataclasses

from ..client.calls import Call, Json, api_call
from ..client.client import Client


def get(client: Client, call: Call) -> Json:
    """Only a KV read is cached: any other can issue something new each time, and no write would drop a listing."""
    is_kv = client.settings.cache_ttl > 0 and call.verb == "read" and client.kv_version_of(call.path)
    return client.accept(call, client.read_kv(call) if is_kv else client.send(call))


def read(client: Client, options: Json) -> Json:
    response = get(client, api_call("GET", options["path"]))
    client.mask(response.get("data"))
    return {"data": response}


def list_(client: Client, options: Json) -> Json:
    call = api_call("GET", options["path"])
    return {"data": client.fetch(dataclasses.replace(call, query=(*call.query, ("list", "true"))))}


def write(client: Client, options: Json) -> Json:
    call = api_call("POST", options["path"], body=options["data"], wrap_ttl=options.get("wrap_ttl"))
    client.mask(call.body)
    reply = client.send(call)
    if reply.ok and reply.text and reply.content_type not in ("text/html", "application/json"):
        client.warn(f"Vault's reply to '{call.path}' is not JSON, so it is returned as text.")
        return {"changed": True, "data": reply.text}
    response = client.accept(call, reply)
    client.mask(response.get("data"))
    return {"changed": True, "data": response}
