# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Gives back, as the run ends, what is this run's alone: the tokens of its logins, and leases that nobody wants."""

from __future__ import annotations

import random
import time
from typing import Protocol

from .. import mounts
from ..errors import VaultError
from ..http.messages import Call, Reply
from ..http.transport import Transport
from .held import BRIEF, Token

# Seconds for which the end of the run may wait for a Vault that limits requests.
PATIENCE = 12


class Ask(Protocol):
    def __call__(self, call: Call, value: str = ...) -> Reply: ...


def give_back(transport: Transport, token: Token, deadline: float) -> None:
    """What cannot be revoked stays in the token's record, with the `obstacle`."""

    def ask(call: Call, value: str = token.value) -> Reply:
        failures = 0
        while True:
            reply = transport.send(call, value, BRIEF)
            failures += reply.status >= 500
            if not (reply.status in (412, 429) or (reply.status >= 500 and failures < 2)):
                return reply
            token.obstacle = f"Vault answered {reply.status}"
            if time.monotonic() + 1 > deadline:
                raise VaultError(token.obstacle)
            time.sleep(random.uniform(0.3, 1))

    try:
        if token.is_to_revoke:
            token.obstacle = _revoke(token, ask)
        for lease in list(token.unwanted_leases) if token.is_alive else ():
            reply = ask(Call("POST", "sys/leases/revoke", {"lease_id": lease}))
            if reply.ok:
                token.unwanted_leases.remove(lease)
            else:
                token.obstacle = _refusal(reply, "sys/leases/revoke")
    except VaultError as error:
        token.obstacle = str(error)


def _revoke(token: Token, ask: Ask) -> str:
    """A proxy can put its own token in place of ours, and `revoke-self` would then cut off its other clients."""
    reply = ask(Call("GET", "auth/token/lookup-self"))
    if reply.ok:
        token.uses_left -= 1
        is_ours = not reply.data or reply.data.get("accessor") == token.accessor
    elif reply.status != 403:
        return _refusal(reply, "auth/token/lookup-self")
    elif token.is_unknown(reply, ask):
        token.uses_left = 0
        return ""
    else:
        # The policy allows no lookup. Ours gets through if a made-up token does, as Vault's refusal of that shows.
        is_ours = ask(Call("GET", mounts.ENDPOINT), "gatehouse-probe").status == 403
    if not is_ours:
        token.uses_left += 1
        return "a proxy puts its own token in place of the login's, so auth_method none would do"
    if token.uses_left > 0 and not (reply := ask(Call("POST", "auth/token/revoke-self"))).ok:
        return _refusal(reply, "auth/token/revoke-self")
    token.uses_left = 0
    return ""


def _refusal(reply: Reply, path: str) -> str:
    return f"the token's policies do not allow {path}" if reply.status == 403 else f"Vault answered {reply.status}"


def report(tokens: list[Token]) -> list[str]:
    left = [token for token in tokens if token.is_to_revoke or (token.is_alive and token.unwanted_leases)]
    counts = {
        "token": sum(token.is_to_revoke for token in left),
        "lease": sum(len(token.unwanted_leases) for token in left),
    }
    what = " and ".join(f"{count} Vault {kind}{'s' * (count > 1)}" for kind, count in counts.items() if count)
    causes = "; ".join(sorted({token.obstacle.rstrip(".") for token in left} - {""})[:3])
    return [f"This run leaves {what} to expire, which it could not revoke: {causes}."] if left else []
