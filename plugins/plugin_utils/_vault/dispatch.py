# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Performs a request: one operation, once for each set of options in it."""

from __future__ import annotations

import concurrent.futures
import dataclasses
from collections.abc import Callable

from .._errors import GatehouseError
from .client.calls import Call, Json
from .client.client import Client, Notes
from .client.errors import redact
from .client.memory import Memory
from .client.settings import settings_from
from .client.sources import Sources
from .engines import api, kv, secret

OPERATIONS: dict[str, Callable[[Client, Json], Json]] = {
    "read": api.read,
    "list": api.list_,
    "write": api.write,
    "login": api.login,
    "token_create": api.token_create,
    "pki_generate_certificate": api.pki_generate_certificate,
    "hashi_vault": kv.hashi_vault,
    "kv1_get": kv.kv1_get,
    "kv2_get": kv.kv2_get,
    "kv2_write": kv.kv2_write,
    "kv2_delete": kv.kv2_delete,
    "secret_get": secret.get,
    "secret_ensure": secret.ensure,
}
MOST_AT_ONCE = 8


def perform(request: Json, memory: Memory) -> Json:
    """Return `results` or `failure`, and with either the `warnings` to show and the `secrets` to mask."""
    operation, items, notes = OPERATIONS[request["operation"]], request["items"], Notes()

    def one(options: Json) -> Json:
        settings = settings_from(Sources(options, request["environment"]))
        client = Client(settings, memory, notes, check_mode=request["check_mode"])
        if settings.validate_token and settings.auth.token and operation is not api.login:
            client.fetch(Call("GET", "auth/token/lookup-self"))
        return operation(client, options)

    outcome: Json
    try:
        if request["only_reads"] and len(items) > 1:
            with concurrent.futures.ThreadPoolExecutor(MOST_AT_ONCE) as pool:
                outcome = {"results": list(pool.map(one, items))}
        else:
            outcome = {"results": [one(options) for options in items]}
    except GatehouseError as error:
        outcome = {"failure": redact(str(error))}
    return outcome | dataclasses.asdict(
        Notes([redact(warning) for warning in notes.warnings], list(set(notes.secrets)))
    )
