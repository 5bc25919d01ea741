# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""A lease and the token that it hangs from, which are kept in step.

Vault revokes a lease with the token that fetched it, so each lease gets an orphan token of its own. That token's value
is forgotten once the lease is stored. Later runs know only its accessor, by which they move its end with the lease's.
"""

from __future__ import annotations

import contextlib
import dataclasses
import threading

from ..._util.json_values import Json
from ..client import Client
from ..errors import VaultError
from ..http.messages import Call, api_call
from ..paths import join
from .record import FORMAT, Record

# Seconds by which the token outlasts the lease, since Vault rounds both.
MARGIN = 5
# The token's life until it has a lease, so that one which a lost reply or a killed run leaves behind soon ends.
FIRST_TTL = "10m"
CANNOT_MAKE_TOKENS = ("batch tokens cannot create", "restricted use token cannot generate")


def creation_path(token_role: str | None) -> str:
    return join("auth/token/create", token_role) if token_role else "auth/token/create-orphan"


def paths_posted_to(path: str, token_role: str | None) -> list[str]:
    return [
        *(creation_path(token_role), "auth/token/lookup-accessor", "auth/token/renew-accessor"),
        *("auth/token/revoke-self", "sys/leases/lookup", "sys/leases/renew", f"sys/leases/revoke/{path}/*"),
    ]


@dataclasses.dataclass(frozen=True)
class Held:
    """A credential at one moment, or the lack of one."""

    record: Record | None = None
    seconds_left: int = 0
    is_renewable: bool = False

    def serves(self, path: str) -> bool:
        return self.record is not None and self.record.path == path and self.seconds_left > self.record.duration / 3


def examine(client: Client, record: Record) -> Held:
    """The credential lasts until its lease or its token ends, by Vault's clock."""
    lease = _look_up(client, "sys/leases/lookup", {"lease_id": record.lease_id}, "invalid lease")
    seconds = max(min(lease.get("ttl", 0), _token(client, record).get("ttl", 0)), 0)
    return Held(record, seconds, is_renewable=seconds > 0 and lease["renewable"])


def renew(client: Client, record: Record) -> Held:
    """Extend the credential as far as Vault agrees to, which may be not at all."""
    call = Call("POST", "sys/leases/renew", {"lease_id": record.lease_id, "increment": record.duration})
    reply = client.send(call)
    if reply.status != 400 or not reply.errors:
        _end_token_in(client, record.token_accessor, client.accept(reply)["lease_duration"] + MARGIN)
    return examine(client, record)


def revoke(client: Client, record: Record) -> None:
    _revoke_lease(client, record.lease_id)
    # The right to revoke by accessor is not needed for this, and would reach every token in Vault.
    if _token(client, record):
        _end_token_in(client, record.token_accessor, 1)


class Issue:
    """A lease on its way to the store. It is revoked when the block or the run ends, unless `keep` is called."""

    def __init__(self, client: Client, path: str, token_role: str | None) -> None:
        self._client, self._path, self._token_role = client, path, token_role
        self._lease_id = ""
        self._lock = threading.Lock()
        self._settled = False

    def __enter__(self) -> Issue:
        self._token = self._create_token()
        self._client.run.at_exit(self._undo)
        return self

    def __exit__(self, *_failure: object) -> None:
        try:
            self._undo()
        except VaultError as error:
            self._client.warn(str(error))

    def keep(self) -> None:
        with self._lock:
            self._settled = True

    def fetch(self) -> Record:
        if not (self._token["orphan"] and self._token["renewable"]):
            raise VaultError(
                f"'{creation_path(self._token_role)}' gave a token that is no renewable orphan, so the lease would not "
                "last. Set orphan=true, renewable=true and token_type=service on the token role."
            )
        issued = self._read()
        self._lease_id, duration = issued.get("lease_id") or "", issued.get("lease_duration")
        if not (self._lease_id and duration):
            raise VaultError(
                f"'{self._path}' issues no lease, so there is nothing to keep alive. Read it with vault_read, or give "
                "a path such as database/creds/ROLE."
            )
        record = Record(self._path, self._lease_id, duration, self._token["accessor"], issued["data"] or {})
        self._client.mask_data(record.data)
        if (granted := _end_token_in(self._client, record.token_accessor, duration + MARGIN)) < duration:
            self._client.warn(
                f"What '{self._path}' issued lasts {granted} seconds and not {duration}, because Vault lets its token "
                "last no longer. Raise max_lease_ttl on auth/token, or the limit of the token role."
            )
        return dataclasses.replace(record, duration=min(duration, granted))

    def _create_token(self) -> Json:
        body = {"ttl": FIRST_TTL, "display_name": "lease", "meta": {"made_by": FORMAT, "path": self._path}}
        call = Call("POST", creation_path(self._token_role), body)
        reply = self._client.send(call)
        if reply.errors.startswith(CANNOT_MAKE_TOKENS):
            raise VaultError(
                "A lease needs a token of its own to outlive the login, and a batch token or one with limited uses "
                "cannot make it. Set token_type=service and token_num_uses=0 on the login's role.",
                status=reply.status,
            )
        token: Json = self._client.accept(reply)["auth"]
        return token

    def _read(self) -> Json:
        try:
            return self._client.with_token(self._token["client_token"]).fetch(api_call("GET", self._path))
        except VaultError as error:
            if error.reason != "denied":
                raise
            raise error.with_message(
                f"Permission Denied on '{self._path}' for the lease's own token. It has only the policies "
                f"{', '.join(self._token['policies'])}: none from an entity or a group, for which there is token_role."
            ) from None

    def _undo(self) -> None:
        """Either way ends the lease. Only the first waits for the engine, and only the second needs no lease ID."""
        with self._lock:
            if self._settled:
                return
            self._settled = True
            client, undone = self._client.for_cleanup(), False
            with contextlib.suppress(VaultError):
                if self._lease_id:
                    _revoke_lease(client, self._lease_id)
                    undone = True
            with contextlib.suppress(VaultError):
                client.with_token(self._token["client_token"]).fetch(Call("POST", "auth/token/revoke-self"))
                undone = True
            if self._lease_id and not undone:
                raise VaultError(
                    f"The lease {self._lease_id} is not used, and could not be revoked. It lasts until it expires, or "
                    "until you run `vault lease revoke` on it."
                )


def _token(client: Client, record: Record) -> Json:
    """Whoever may write the store could name another token there, which is then not ours to extend or end."""
    token = _look_up(client, "auth/token/lookup-accessor", {"accessor": record.token_accessor}, "invalid accessor")
    return token if (token.get("meta") or {}) == {"made_by": FORMAT, "path": record.path} else {}


def _look_up(client: Client, path: str, body: Json, unknown: str) -> Json:
    call = Call("POST", path, body, is_query=True)
    reply = client.send(call)
    return {} if unknown in reply.errors else client.accept(reply)["data"]


def _end_token_in(client: Client, accessor: str, seconds: int) -> int:
    """Return the seconds that Vault has granted, which are none if the token is gone."""
    call = Call("POST", "auth/token/renew-accessor", {"accessor": accessor, "increment": seconds})
    reply = client.send(call)
    return 0 if "invalid accessor" in reply.errors else client.accept(reply)["auth"]["lease_duration"]


def _revoke_lease(client: Client, lease_id: str) -> None:
    """With the ID in the path, a policy can allow this for one role's leases alone."""
    client.fetch(Call("POST", join("sys/leases/revoke", lease_id), {"sync": True}))
