# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Whether a reply means that a path is absent. Some of Vault's engines say so with status 400, or even 500.

Only Vault's own words count. A denial, an outage, a proxy's 404 and a path that its engine does not know are errors.
"""

from __future__ import annotations

import re

from ..client import Client
from ..http.messages import Call, Json, Reply

NOT_THERE = re.compile(
    r"No (secret engine mount|auth engine) at .*"
    r"|cannot fetch sysview for path .*"
    r"|no default (issuer|key) currently configured"
    r"|unable to find PKI (issuer|key) for reference: .*"
    r"|(keys|access credentials for the backend itself) haven't been configured.*"
    r"|policy does not exist"
    r"|no such CRL .*"
    r"|Could not find header in config"
)


def is_unmounted(reply: Reply) -> bool:
    return reply.status == 404 and reply.complaint.startswith("no handler for route")


def is_absent(reply: Reply) -> bool:
    """Judge the reply to a read or a listing. What lies below a missing mount is absent too."""
    if reply.status == 404 and ((reply.body or {}).get("errors") == [] or "metadata" in reply.data):
        return True
    if reply.status in (400, 404, 500):
        return is_unmounted(reply) or bool(NOT_THERE.fullmatch(reply.complaint))
    return reply.status == 204


def read(client: Client, call: Call) -> Json | None:
    """Return Vault's answer, or None if the path is absent."""
    reply = client.send(call)
    return None if is_absent(reply) else client.accept(call, reply)
