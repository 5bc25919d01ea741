# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Issues, renews and revokes a lease together with its token.

Vault revokes a lease when the token that fetched it ends. So each lease gets an orphan token of its own. That token's
value is forgotten once the lease is stored. Later runs know only its accessor, which is enough to change its TTL.
"""

from __future__ import annotations

import contextlib
import dataclasses
import threading
import urllib.parse
from collections.abc import Callable

from ..._util.json_values import Json
from .. import diagnosis
from ..adapter import LeaseApi, TokenApi
from ..client import Client
from ..errors import CancelledError, VaultError
from ..http.messages import Call, Reply, api_call
from ..paths import join
from .record import FORMAT, Lease, Record

# The seconds by which the token outlasts the lease, since Vault rounds both.
MARGIN = 5
# The token's TTL until it has a lease. One that a lost reply or a killed run leaves behind then soon ends.
INITIAL_TTL = "10m"
CANNOT_CREATE_TOKENS = ("batch tokens cannot create", "restricted use token cannot generate")
# hvac would send its own defaults for these.
NO_DEFAULTS: Json = {"no_default_policy": None, "renewable": None, "num_uses": None}


@dataclasses.dataclass(frozen=True)
class Status:
    """Describes the stored credential at one moment. Without a record there is none."""

    record: Record | None = None
    seconds_left: int = 0
    is_renewable: bool = False

    def is_fresh(self, path: str) -> bool:
        """Tell whether the credential comes from this path, and has over a third of its lease left."""
        return bool(self.record and self.record.lease.path == path and self.seconds_left > self.record.duration / 3)


def creation_path(token_role: str | None) -> str:
    """Return the API path that creates a lease's token."""
    return join("auth/token/create", token_role) if token_role else "auth/token/create-orphan"


def paths_posted_to(token_role: str | None) -> list[str]:
    """Return the paths on which this file's calls need `update`, apart from the one that revokes a lease."""
    return [
        *(creation_path(token_role), "auth/token/lookup-accessor", "auth/token/renew-accessor"),
        *("auth/token/revoke-self", "sys/leases/lookup", "sys/leases/renew"),
    ]


def status_of(client: Client, record: Record) -> Status:
    """Ask Vault how long the current credential lasts. It ends with its lease or its token, whichever is first."""
    lease, token = _look_up_lease(client, record.lease), _look_up_own_token(client, record.lease)
    seconds = max(min(lease.get("ttl", 0), token.get("ttl", 0)), 0)
    return Status(record, seconds, is_renewable=seconds > 0 and lease["renewable"])


def is_live(client: Client, lease: Lease) -> bool:
    """Tell whether a lease has neither expired nor been revoked."""
    return bool(_look_up_lease(client, lease))


def renew(client: Client, record: Record) -> Status:
    """Extend the credential as far as Vault agrees to. If Vault refuses, warn with its cause."""
    reply: Reply = LeaseApi(client.adapter()).renew_lease(record.lease.lease_id, record.duration)
    if reply.status == 400 and reply.errors:
        client.warn(
            f"The lease {record.lease.lease_id} could not be renewed, so a new credential is issued. "
            f"{diagnosis.explain(client, reply)} If a database refused, check the role's renew_statements."
        )
    else:
        _set_token_ttl(client, record.lease.token_accessor, client.accept(reply)["lease_duration"] + MARGIN)
    return status_of(client, record)


def revoke(client: Client, lease: Lease) -> None:
    """Revoke a stored lease, and let its token expire in a second."""
    _revoke_lease(client, lease.lease_id)
    # Revoking the token by its accessor would need a right that reaches every token in Vault.
    if _look_up_own_token(client, lease):
        _set_token_ttl(client, lease.token_accessor, 1)


class NewLease:
    """Issues a lease, and revokes it again unless it reaches the store.

    Use it as a context manager. It cleans up when the block ends, or when the run is interrupted within the block.
    """

    def __init__(self, client: Client, path: str, token_role: str | None) -> None:
        self._client, self._path, self._token_role = client, path, token_role
        self._lease_id = ""
        self._lock = threading.Lock()
        self._is_settled = False
        self._is_stored: Callable[[], bool] | None = None
        """Set as the record's write begins. From then on, another run may be using the lease."""

    def __enter__(self) -> NewLease:
        self._token = self._create_token()
        self._client.run.at_exit(self._clean_up)
        return self

    def __exit__(self, *_failure: object) -> None:
        try:
            self._clean_up()
        except VaultError as error:
            self._client.warn(str(error))

    def fetch(self) -> Record:
        """Read the credential with the new token, and make that token last as long as the lease."""
        self._check_token()
        issued = self._read()
        self._lease_id, duration = issued.get("lease_id") or "", issued.get("lease_duration")
        if not (self._lease_id and duration):
            raise VaultError(
                f"'{self._path}' issues no lease, so there is nothing to keep alive. Read it with vault_read, or give "
                "a path such as database/creds/ROLE."
            )
        lease, data = Lease(self._path, self._lease_id, self._token["accessor"]), issued["data"] or {}
        self._client.mask_data(data)
        granted = _set_token_ttl(self._client, lease.token_accessor, duration + MARGIN)
        if granted < duration:
            self._client.warn(
                f"What '{self._path}' issued lasts {granted} seconds and not {duration}, because Vault lets its token "
                "last no longer. Raise max_lease_ttl on auth/token, or the limit of the token role."
            )
        return Record(lease, min(duration, granted), data)

    def store(self, write: Callable[[], bool], is_stored: Callable[[], bool]) -> bool:
        """Write the record, and return whether it is stored.

        A write whose reply was lost seems to fail although it was applied. So after any failure, `is_stored` reads
        the store to find out.
        """
        with self._lock:
            if self._is_settled:
                raise CancelledError
            self._is_stored = is_stored
        try:
            stored = write() or is_stored()
        except VaultError:
            stored = False
            with contextlib.suppress(VaultError):
                stored = is_stored()
            if not stored:
                raise
        if stored:
            with self._lock:
                self._is_settled = True
        return stored

    def _create_token(self) -> Json:
        """Create the lease's own token, and return the `auth` part of Vault's response."""
        api, meta = TokenApi(self._client.adapter()), {"made_by": FORMAT, "path": self._path}
        fields: Json = {"ttl": INITIAL_TTL, "display_name": "lease", "meta": meta, **NO_DEFAULTS}
        reply: Reply
        if self._token_role:
            fields["no_parent"] = None
            reply = api.create(role_name=urllib.parse.quote(join(self._token_role)), **fields)
        else:
            reply = api.create_orphan(**fields)
        if reply.errors.startswith(CANNOT_CREATE_TOKENS):
            raise VaultError(
                "A lease needs a token of its own to outlive the login, and a batch token or one with limited uses "
                "cannot make it. Set token_type=service and token_num_uses=0 on the login's role.",
                status=reply.status,
            )
        token: Json = self._client.accept(reply)["auth"]
        return token

    def _check_token(self) -> None:
        """Refuse a token that would not keep the lease alive, before anything is fetched with it."""
        if not (self._token["orphan"] and self._token["renewable"]):
            raise VaultError(
                f"'{creation_path(self._token_role)}' gave a token that is no renewable orphan, so the lease would not "
                "last. Set orphan=true, renewable=true and token_type=service on the token role."
            )
        if not self._client.token_reaches_vault(self._token["client_token"], self._token["accessor"]):
            raise VaultError(
                f"A proxy puts its own token on every request, so the lease from '{self._path}' would end with the "
                "proxy's token. Nothing was issued. Give this task Vault's own address, or change the proxy's "
                "use_auto_auth_token from force to true."
            )

    def _read(self) -> Json:
        """Read the credential with the lease's own token, and return Vault's response."""
        try:
            return self._client.with_token(self._token["client_token"]).fetch(api_call("GET", self._path))
        except VaultError as error:
            if error.reason != "denied":
                raise
            raise error.with_message(
                f"Permission Denied on '{self._path}' for the lease's own token. It has only the policies "
                f"{', '.join(self._token['policies'])}: none from an entity or a group, for which there is token_role."
            ) from None

    def _clean_up(self) -> None:
        """Revoke the lease and its token, unless the lease is stored or may be. Raise if an unused lease may remain."""
        with self._lock:
            if self._is_settled:
                return
            self._is_settled = True
            try:
                if self._is_stored and self._is_stored():
                    return
            except VaultError:
                raise VaultError(
                    f"The lease {self._lease_id} may or may not have been stored, so it is not revoked. If the next "
                    "run returns another lease_id, run `vault lease revoke` on this one, or let it expire."
                ) from None
            if not self._revoke() and self._lease_id:
                raise VaultError(
                    f"The lease {self._lease_id} is not used, and could not be revoked. It lasts until it expires, or "
                    "until you run `vault lease revoke` on it."
                )

    def _revoke(self) -> bool:
        """Revoke the lease and the token, and return whether either has worked. Each of them ends the lease.

        Only the first waits for the engine, and only the second works when the reply with the lease's ID was lost.
        """
        client, is_revoked = self._client.for_cleanup(), False
        if self._lease_id:
            with contextlib.suppress(VaultError):
                _revoke_lease(client, self._lease_id)
                is_revoked = True
        try:
            client.revoke_token(self._token["client_token"], self._token["accessor"])
        except VaultError:
            # The token cannot revoke itself, as behind a proxy that forces its own. With no lease left, let it expire.
            if is_revoked or not self._lease_id:
                with contextlib.suppress(VaultError):
                    _set_token_ttl(client, self._token["accessor"], 1)
            return is_revoked
        return True


def _look_up_lease(client: Client, lease: Lease) -> Json:
    """Return Vault's description of a lease. It is empty if the lease is gone."""
    reply: Reply = LeaseApi(client.adapter(is_query=True)).read_lease(lease.lease_id)
    return {} if "invalid lease" in reply.errors else client.accept(reply)["data"]


def _look_up_own_token(client: Client, lease: Lease) -> Json:
    """Return Vault's description of a lease's token. It is empty if the token is gone, or if we did not create it.

    Whoever may write the store could name another token there, which is then not ours to extend or end.
    """
    reply: Reply = TokenApi(client.adapter(is_query=True)).lookup_accessor(lease.token_accessor)
    token: Json = {} if "invalid accessor" in reply.errors else client.accept(reply)["data"]
    return token if token.get("meta") == {"made_by": FORMAT, "path": lease.path} else {}


def _set_token_ttl(client: Client, accessor: str, seconds: int) -> int:
    """Make a token end in so many seconds. Return the seconds that Vault has granted, or 0 if the token is gone."""
    reply: Reply = TokenApi(client.adapter()).renew_accessor(accessor, seconds)
    return 0 if "invalid accessor" in reply.errors else client.accept(reply)["auth"]["lease_duration"]


def _revoke_lease(client: Client, lease_id: str) -> None:
    """Revoke a lease. Unlike hvac, we put its ID in the path, so that a policy can allow one role's leases alone."""
    client.fetch(Call("POST", join("sys/leases/revoke", lease_id), {"sync": True}))
