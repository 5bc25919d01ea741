# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""A run's hosts take turns to change a secret, and those that wait together share one read and one write.

They stand in a line. The thread of the first serves it, and all behind it that have the same settings and a wish that
goes with its own. Each gets the outcome that it would have had alone, at its place in the line.
"""

from __future__ import annotations

import dataclasses
import math
import random
import threading
import time
from typing import NamedTuple

from ..._util.json_values import Json
from ..client import Client
from ..errors import CancelledError, OversizeError, VaultError
from ..http.messages import Call
from . import store
from .desired_state import Wish

# Each conflict shows that another writer got through, so a slow crowd of them is no reason to give up at `timeout`.
FEWEST_CONFLICTS = 64
# One host's data can be the cause of these, so they are not handed to the hosts that were written with it.
REFUSALS_OF_DATA = (400, 413, 500)


class Outcome(NamedTuple):
    before: Json | None
    after: Json | None
    stored: store.Stored
    """Also holds what other hosts have changed in the same write."""


@dataclasses.dataclass(eq=False)
class _Ticket:
    client: Client
    wish: Wish
    arrived: float = dataclasses.field(default_factory=time.monotonic)
    largest_party: float = math.inf
    conflicts: int = 0
    outcome: Outcome | VaultError | None = None


@dataclasses.dataclass
class _Line:
    changed: threading.Condition
    tickets: list[_Ticket] = dataclasses.field(default_factory=list)
    party: list[_Ticket] = dataclasses.field(default_factory=list)
    """Those that are being served."""
    moved_at: float = 0
    last_turn: float = 0
    """How many seconds it took."""


_lock = threading.Lock()
_lines: dict[tuple[str, str], _Line] = {}


def fulfil(client: Client, place: store.Place, wish: Wish) -> Outcome:
    key, ticket = (client.settings.server.url, place.path), _Ticket(client, wish)
    with _lock:
        line = _lines.setdefault(key, _Line(threading.Condition(_lock)))
        line.tickets.append(ticket)
    try:
        while party := _await_turn(line, ticket):
            began = time.monotonic()
            try:
                if _serve(party, place):
                    line.moved_at = time.monotonic()
                    line.last_turn = line.moved_at - began
            finally:
                with _lock:
                    line.party = []
                    line.changed.notify_all()
    finally:
        with _lock:
            line.tickets.remove(ticket)
            line.changed.notify_all()
            if not line.tickets:
                del _lines[key]
    if isinstance(ticket.outcome, Outcome):
        return ticket.outcome
    raise ticket.outcome or VaultError(
        f"Other writers kept '{place.path}' busy for {client.settings.timeout} seconds, and this change was not made. "
        "Check Vault's health, or raise timeout.",
        reason="conflict",
    )


def look(client: Client, place: store.Place, wish: Wish) -> store.Stored:
    return (store.remains if wish.state == "destroyed" else store.read)(client, place)


def _await_turn(line: _Line, ticket: _Ticket) -> list[_Ticket]:
    """Return the party that this thread is to serve. It is empty once the ticket has been served, or has given up."""
    timeout = ticket.client.settings.timeout
    with _lock:
        while ticket in line.party or not (ticket.outcome or line.tickets[0] is ticket):
            patience = max(line.moved_at, ticket.arrived) + timeout - time.monotonic()
            if patience <= 0 and ticket not in line.party:
                return []
            line.changed.wait(patience if patience > 0 else None)
        if ticket.outcome or (ticket.conflicts >= FEWEST_CONFLICTS and time.monotonic() > ticket.arrived + timeout):
            return []
        # Ansible starts its forks one by one. While they keep coming, a slow Vault's turn is worth waiting for.
        latest = time.monotonic() + min(4 * line.last_turn, timeout / 4)
        while (pause := min(line.tickets[-1].arrived + line.last_turn / 2, latest) - time.monotonic()) > 0:
            line.changed.wait(pause)
        for other in line.tickets:
            is_alike = other.client.settings == ticket.client.settings and other.wish.goes_with(ticket.wish)
            if is_alike and not other.outcome and len(line.party) < ticket.largest_party:
                line.party.append(other)
        return line.party


def _serve(party: list[_Ticket], place: store.Place) -> bool:
    """Give an outcome to those whose fate this turn decides. Return whether Vault has answered."""
    try:
        found = look(party[0].client, place, party[0].wish)
        if steps := _plan(party, found):
            _commit(steps, place, found)
    except CancelledError as error:
        for ticket in party:
            if ticket.client.is_cancelled:
                ticket.outcome = error
    except VaultError as error:
        waiting = [ticket for ticket in party if not ticket.outcome]
        for ticket in waiting:
            if len(waiting) > 1 and (error.status in REFUSALS_OF_DATA or isinstance(error, OversizeError)):
                ticket.largest_party = len(waiting) // 2
            else:
                ticket.outcome = error
        return error.reason != "unreachable"
    return True


def _plan(party: list[_Ticket], found: store.Stored) -> dict[_Ticket, tuple[Json | None, Json | None]]:
    """Return the secret before and after each ticket that needs the write."""
    steps, data = {}, found.data
    for ticket in party:
        try:
            if ticket.wish.is_met_by(found.data):
                ticket.outcome = Outcome(found.data, found.data, found)
            else:
                after = ticket.wish.applied_to(data, ticket.client)
                steps[ticket], data = (data, after), after
        except VaultError as error:
            ticket.outcome = error
    return steps


def _commit(steps: dict[_Ticket, tuple[Json | None, Json | None]], place: store.Place, found: store.Stored) -> None:
    *others, last = steps
    client, data = last.client.on_behalf_of(ticket.client for ticket in others), steps[last][1]
    if data is None:
        client.fetch(Call("DELETE", place.api_path("metadata" if last.wish.state == "destroyed" else "data")))
    stored = store.Stored(None, None) if data is None else store.write(client, place, data, found)
    for ticket, (before, after) in steps.items():
        if stored:
            ticket.outcome = Outcome(before, after, stored)
        else:
            ticket.conflicts += 1
    if not stored:
        client.wait(random.uniform(0, 0.1))
