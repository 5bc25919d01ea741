# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Performs a request in the broker: one operation, once for each item."""

from __future__ import annotations

import concurrent.futures
import importlib

from .._broker.caller import CURRENT
from .._util.errors import GatehouseError
from .client import Client, Notes
from .config.settings import settings_from
from .config.sources import Sources
from .errors import HeldBackError, redact
from .http.messages import Call, Json
from .operations import OPERATIONS
from .run_state import Memory

MOST_AT_ONCE = 8


def perform(request: Json, memory: Memory) -> Json:
    """Return `results` or `failure`, and with either the `warnings` to show and the `secrets` to mask."""
    operation, items, notes = OPERATIONS[request["operation"]], request["items"], Notes()
    engine, function = operation.sends.rsplit(".", 1)
    send = getattr(importlib.import_module(f".{engine}", __package__), function)
    caller = CURRENT.get()

    def one(item: Json) -> Json:
        sources = Sources(item["settings"], request["environment"])
        notes.warnings += sources.warnings
        settings = settings_from(sources)
        client = Client(settings, memory, notes, caller, check_mode=request["check_mode"])
        if settings.validate_token and settings.auth.token and request["operation"] != "vault_login":
            client.fetch(Call("GET", "auth/token/lookup-self"))
        try:
            result: Json = send(client, item["options"], *operation.arguments)
        except HeldBackError:
            return {"changed": True, **operation.planned}
        return result

    outcome: Json
    try:
        if len(items) > 1 and not operation.writes:
            with concurrent.futures.ThreadPoolExecutor(MOST_AT_ONCE) as pool:
                outcome = {"results": list(pool.map(one, items))}
        else:
            outcome = {"results": [one(item) for item in items]}
    except GatehouseError as error:
        outcome = {"failure": redact(str(error)), "fields": {"status": None, "reason": "rejected"} | error.fields}
    return outcome | {"warnings": [redact(warning) for warning in notes.warnings], "secrets": list(set(notes.secrets))}
