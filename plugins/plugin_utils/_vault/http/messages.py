# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""A call to Vault's API and its reply, as plain values, and the one place that says what a reply means."""

from __future__ import annotations

import dataclasses
import json
import re
import urllib.parse
from collections.abc import Mapping
from typing import Any

from ..._util.json_values import Json, depth
from .. import paths
from ..config.address import Origin
from ..config.sources import fits_a_header
from ..errors import OversizeError, VaultError

DEEPEST = 64

ENVELOPE_PARTS = ("data", "auth", "wrap_info")
# These paths answer without Vault's JSON envelope. They work while it is sealed, or they follow another standard.
WITHOUT_ENVELOPE = (
    r"(^|/)sys/(health|init|seal-|unseal|leader|rekey|generate-|metrics|in-flight-req|internal/specs"
    r"|storage/raft/(join|bootstrap)|replication/)"
    r"|(^|/)(identity/oidc/|\.well-known/|acme/|jwks)"
)
# sys/health tells a load balancer by its status that the node is a standby, or not initialised. That is no error.
HEALTH_REPORTS = (429, 472, 473, 474, 501)

# Renewing or revoking something twice has the same effect as doing it once.
IDEMPOTENT_WRITE = re.compile(r"auth/token/(renew|revoke)-self$|sys/leases/(renew|revoke)(/|$)")

UPGRADING = ("Upgrading from non-versioned to versioned data", "Waiting for the primary to upgrade")
WRONG_CREDENTIALS = r"(?i)invalid (credentials|username|role|secret)|failed to bind as user"
# A node says this in place of handling a request.
NO_ACTIVE_NODE = (
    r"local node not active but active cluster node not found|no active Vault instance found|Vault is in standby mode"
)
# A node says this when it stops being the active one in the middle of a request.
LEADERSHIP_LOST = r"leadership lost|leadership transfer in progress|node is not the leader|context canceled"
# Vault Proxy and Vault Agent say this when the node that they asked, or were redirected to, gave them no answer.
PROXY_FAILED = "failed to get the response: "
# Some engines report a missing object with status 400, or even 500.
NOT_THERE = (
    r"No (secret engine mount|auth engine) at .*"
    r"|cannot fetch sysview for path .*"
    r"|no default (issuer|key) currently configured"
    r"|unable to find PKI (issuer|key) for reference: .*"
    r"|(keys|access credentials for the backend itself) haven't been configured.*"
    r"|policy does not exist"
    r"|no such CRL .*"
    r"|Could not find header in config"
    r"|empty config entry"
    r"|encryption key not found"
)


@dataclasses.dataclass(frozen=True, repr=False)
class Call:
    """Describes one HTTP request to Vault, without the token and the address."""

    method: str
    path: str
    """The path below /v1/, not URL-encoded."""
    body: Json | None = None
    query: tuple[tuple[str, str], ...] = ()
    wrap_ttl: str | None = None
    is_login: bool = False
    is_query: bool = False
    """True for a POST that only reads."""
    is_probe: bool = False
    """True if nobody will use a lease in the reply. We revoke that lease, so no cache on the way may share it."""

    def __post_init__(self) -> None:
        _refuse_deep_nesting(self.body, "The data to write")
        if not fits_a_header(self.wrap_ttl or ""):
            raise VaultError("The option wrap_ttl must be a duration, such as 5m.")

    @property
    def writes(self) -> bool:
        """Whether the call changes something, so that check mode must stop it and a retry could do harm."""
        return self.method != "GET" and not (self.is_login or self.is_query)

    @property
    def is_repeatable(self) -> bool:
        """Whether it does no harm to send the call again after an election has cut it off."""
        return not self.writes or bool(IDEMPOTENT_WRITE.match(self.path))

    @property
    def verb(self) -> str:
        """What the call does, in the word that error messages use."""
        if ("list", "true") in self.query:
            return "list"
        return {"GET": "read", "DELETE": "delete", "PATCH": "patch"}.get(self.method, "write")

    @property
    def target(self) -> str:
        """The path and the query, as they stand in the URL."""
        query = f"?{urllib.parse.urlencode(self.query)}" if self.query else ""
        return f"/v1/{urllib.parse.quote(self.path)}{query}"


def api_call(method: str, target: str, **fields: Any) -> Call:
    """Return the call for an API path that a user gave. That is the end of a URL, so `%20` and `?version=2` count."""
    return Call(method, paths.join(paths.path_of(target)), query=paths.query_of(target), **fields)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Reply:
    """Holds the answer to a call, whatever its status."""

    call: Call
    status: int
    body: Json | None
    """None unless the reply is Vault's JSON. What a gateway or a captive portal says never gets a body."""
    text: str = ""
    """The content of a reply that is no JSON."""
    content_type: str = ""
    retry_after: str | None = None
    location: str | None = None
    has_cache_header: bool = False
    """Whether it has the header X-Cache. Vault never sends that, and Vault Proxy and Vault Agent add it."""
    redirected_to: Origin | None = None
    """The node that answered, if a standby redirected the call to it."""

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def data(self) -> Json:
        return (self.body or {}).get("data") or {}

    @property
    def errors(self) -> str:
        """Vault's errors on one line, without the bullets of its lists."""
        errors = (self.body or {}).get("errors")
        text = "\n".join(map(str, errors)) if isinstance(errors, list) else ""
        lines = (line.strip("\t *") for line in re.sub(r"\d+ errors? occurred:", "", text).splitlines())
        return "; ".join(filter(None, lines))

    @property
    def is_file(self) -> bool:
        """Whether it is text that an engine serves as it is, such as pki/ca/pem. Binary data does not count."""
        is_text = bool(self.text) and "\ufffd" not in self.text
        return self.ok and is_text and self.content_type not in ("text/html", "application/json")

    @property
    def is_not_found(self) -> bool:
        """Whether an engine knows the route and has nothing there. A deleted KV version still shows its metadata."""
        return self.status == 404 and ((self.body or {}).get("errors") == [] or "metadata" in self.data)

    @property
    def is_unmounted(self) -> bool:
        """Whether nothing is mounted at the start of the path."""
        return self.status == 404 and self.errors.startswith("no handler for route")

    @property
    def is_absent(self) -> bool:
        """Whether a read or a listing shows that the path, or even its mount, does not exist.

        Only Vault's own words count. A denial, an outage, a proxy's 404 and an unknown route are not absence.
        """
        if self.status == 204 or self.is_not_found or self.is_unmounted:
            return True
        return self.status in (400, 404, 500) and bool(re.fullmatch(NOT_THERE, self.errors))

    @property
    def is_sealed(self) -> bool:
        return self.status == 503 and "sealed" in self.errors

    @property
    def is_standby_redirect(self) -> bool:
        """Whether it is the kind of redirect by which a standby names the active node: a 307 to a whole URL."""
        return self.status == 307 and (self.location or "").startswith(("http://", "https://"))

    @property
    def is_too_early(self) -> bool:
        """Whether a standby is behind the active node, or a KV version 2 mount is not ready yet."""
        return self.status == 412 or (self.status == 400 and self.errors.startswith(UPGRADING))

    @property
    def is_proxy_failure(self) -> bool:
        """Whether Vault Proxy or Vault Agent reports that it got no answer from Vault."""
        return self.status == 500 and self.errors.startswith(PROXY_FAILED)

    @property
    def has_no_active_node(self) -> bool:
        """Whether the cluster had no active node to handle the call, as during an election."""
        if self.is_sealed:
            return self.redirected_to is not None
        if self.is_proxy_failure:
            return self.errors.endswith("connect: connection refused")
        return self.status >= 500 and bool(re.search(NO_ACTIVE_NODE, self.errors))

    @property
    def lost_leadership(self) -> bool:
        """Whether the active node was lost during the call. A write may or may not have been applied."""
        if self.is_proxy_failure:
            return self.errors.endswith(("EOF", "connection reset by peer"))
        return self.status >= 500 and bool(re.search(LEADERSHIP_LOST, self.errors))

    @property
    def was_not_processed(self) -> bool:
        """Whether the call surely had no effect. A 503 that is not Vault's own can come from a proxy that gave up."""
        if self.status == 429 or (self.status == 503 and self.errors):
            return True
        return self.is_too_early or self.has_no_active_node

    @property
    def refuses_credentials(self) -> bool:
        """Whether a login was refused. Vault 1.13.0 to 1.14.0 answers a wrong password with 500, or 204 for LDAP."""
        if self.status == 500:
            return bool(re.search(WRONG_CREDENTIALS, self.errors))
        return self.status == 204 or (400 <= self.status < 500 and not self.was_not_processed)

    @property
    def lease_was_revoked(self) -> bool:
        """Whether Vault revoked a new lease at once, because the call spent the token's last use."""
        return "token had one use left" in self.errors


def parse_reply(call: Call, status: int, headers: Mapping[str, str], content: bytearray) -> Reply:
    """Turn an HTTP response into a reply, and decide whether its content is Vault's."""
    try:
        body, text = json.loads(content), ""
    except (ValueError, RecursionError):
        body, text = None, content.decode(errors="replace")
    _refuse_deep_nesting(body, f"The reply to '{call.path}'")
    if call.path == "sys/health" and isinstance(body, dict) and "initialized" in body:
        if status in HEALTH_REPORTS:
            status = 200
        elif status == 503:
            body = {"errors": ["Vault is sealed"]}
    return Reply(
        call=call,
        status=status,
        body=body if _is_from_vault(call, status, body) else None,
        text=text,
        content_type=headers.get("Content-Type", "").partition(";")[0],
        retry_after=headers.get("Retry-After"),
        location=headers.get("Location"),
        has_cache_header="X-Cache" in headers,
    )


def _is_from_vault(call: Call, status: int, body: Any) -> bool:
    """Tell whether parsed JSON has a shape that Vault gives to this call."""
    if not isinstance(body, dict):
        return False
    parts = [body[name] for name in ENVELOPE_PARTS if body.get(name) is not None]
    if not all(isinstance(part, dict) for part in parts):
        return False
    if parts or {"request_id", "lease_id"} <= body.keys():
        return True
    if status >= 300:
        return isinstance(body.get("errors"), list)
    return bool(re.search(WITHOUT_ENVELOPE, call.path)) or "help" in dict(call.query)


def _refuse_deep_nesting(value: Any, what: str) -> None:
    """Refuse data that Ansible, which walks it recursively, would fail on with an obscure error."""
    if depth(value) > DEEPEST:
        raise OversizeError(f"{what} is nested more than {DEEPEST} levels deep. Store such a value as text.")
