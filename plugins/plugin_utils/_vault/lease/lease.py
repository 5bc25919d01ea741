# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""`vault_lease`: one dynamic credential for every host and every run, with over a third of its lease left."""

from __future__ import annotations

import contextlib
import dataclasses
import json

from ..._util.json_values import Json
from .. import paths
from ..client import Client
from ..errors import VaultError
from ..http.messages import api_call
from ..kv import store, values
from ..kv.store import Place, Stored
from ..mounts import Mount
from ..paths import join
from . import record as lease_record
from . import token as lease_token
from .record import Record
from .token import Held

# A run loses a race only to one that has stored a lease, which then serves unless that run wants another path.
ATTEMPTS = 3


def ensure(client: Client, options: Json) -> Json:
    path, revoking = join(options["path"]) if "path" in options else "", options["state"] == "revoked"
    if revoking:
        paths.refuse_empty_segments(options["store"])
    elif not path:
        raise VaultError("vault_lease needs path with state present, such as database/creds/ROLE.")
    client.warn_of_empty_segments(options["store"])
    # Until Vault shows the store's mount, the policy in an error assumes the usual kind.
    mount, _slash, name = join(options["store"]).partition("/")
    lease = Lease(client, Place(Mount(mount, "kv", 2), name), path, options.get("token_role"))
    try:
        lease.place = _locate(client, options["store"])
        return lease.revoke() if revoking else lease.provide()
    except store.NotYetMountedError:
        return lease.result("revoked" if revoking else "issued", Held(), Held())
    except VaultError as error:
        if error.reason != "denied":
            raise
        raise error.with_message(
            f"{error}\nThis policy allows all that this vault_lease does:\n{lease.policy()}"
        ) from None


def _locate(client: Client, path: str) -> Place:
    place = store.locate(client, path)
    if place.mount.engine == "cubbyhole":
        raise VaultError(f"'{path}' would vanish with the login, as all of a cubbyhole does. Give store a KV path.")
    return place


@dataclasses.dataclass
class Lease:
    client: Client
    place: Place
    path: str
    token_role: str | None

    def provide(self) -> Json:
        # Most hosts find the lease in order, and need not queue to learn that.
        if (held := self._look()[1]).serves(self.path):
            return self.result("kept", held, held)
        with self.client.write_lock(self.place.path):
            for _attempt in range(ATTEMPTS):
                if result := self._refresh():
                    return result
        raise VaultError(
            f"Other runs keep replacing the lease in '{self.place.path}'. Give each path a store of its own.",
            reason="conflict",
        )

    def revoke(self) -> Json:
        with self.client.write_lock(self.place.path):
            found, before = self._look()
            if before.record and before.record.path != self.path:
                raise VaultError(
                    f"The lease in '{self.place.path}' comes from '{before.record.path}', not from '{self.path}', so "
                    "it is not revoked. Check store, or leave out path."
                )
            if before.record and not self.client.check_mode:
                lease_token.revoke(self.client, before.record)
                lease_record.delete(self.client, self.place, found)
        return self.result("revoked", before, Held())

    def result(self, action: str, before: Held, after: Held) -> Json:
        shown = "lease_id: (a new one)\n" if action == "issued" and not after.record else _outline(after)
        return {
            "changed": action == "issued" or before != after,
            "action": action,
            "data": after.record.data if after.record else {},
            "lease_id": after.record.lease_id if after.record else None,
            "ttl": after.seconds_left,
            "diff": values.headed(self.place.path, {"before": _outline(before), "after": shown}),
        }

    def policy(self) -> str:
        path = api_call("GET", self.path or "MOUNT/creds/ROLE").path
        rules = {path: ["read"], self.place.api_path("data"): ["create", "read", "update"]}
        rules.setdefault(self.place.api_path("delete"), []).append(
            "update" if self.place.mount.kv_version == 2 else "delete"
        )
        rules |= {each: ["update"] for each in lease_token.paths_posted_to(path, self.token_role)}
        return "\n".join(
            f"path {json.dumps(each)} {{ capabilities = {json.dumps(allowed)} }}" for each, allowed in rules.items()
        )

    def _look(self) -> tuple[Stored, Held]:
        found = store.read(self.client, self.place)
        if not (record := lease_record.parse(found, self.place)):
            return found, Held()
        self.client.mask_data(record.data)
        self.path = self.path or record.path
        return found, lease_token.examine(self.client, record)

    def _refresh(self) -> Json | None:
        """Return the task's result, or None if another run has stored its lease first."""
        found, before = self._look()
        if before.serves(self.path):
            return self.result("kept", before, before)
        if before.record and before.is_renewable and before.record.path == self.path:
            hoped = Held(before.record, before.record.duration)
            after = hoped if self.client.check_mode else lease_token.renew(self.client, before.record)
            if after.serves(self.path):
                return self.result("renewed", before, after)
        return self.result("issued", before, Held()) if self.client.check_mode else self._issue(found, before)

    def _issue(self, found: Stored, before: Held) -> Json | None:
        with lease_token.Issue(self.client, self.path, self.token_role) as issue:
            record = issue.fetch()
            # A login that could not look the lease up fails now, and not in every later run.
            after = lease_token.examine(self.client, record)
            if not self._store(found, record):
                return None
            issue.keep()
        if before.record and before.record.path != self.path:
            self.client.warn(
                f"'{self.place.path}' held a lease from '{before.record.path}', which is left to expire. "
                "If another task needs that one, give each task a store of its own."
            )
        if self.place.mount.kv_version == 1:
            self.client.warn(
                f"'{self.place.path}' is on KV version 1, which has no check-and-set. Two runs that race may each "
                "keep a lease, of which only one is renewed. Use a version 2 mount for store."
            )
        return self.result("issued", before, after)

    def _store(self, found: Stored, record: Record) -> bool:
        """A write whose reply was lost, or that was sent twice, seems to fail although other runs now use the lease."""
        try:
            return lease_record.write(self.client, self.place, record, found) or self._is_stored(record)
        except VaultError:
            if self._is_stored(record):
                return True
            raise

    def _is_stored(self, record: Record) -> bool:
        with contextlib.suppress(VaultError):
            return (store.read(self.client.for_cleanup(), self.place).data or {}).get("lease_id") == record.lease_id
        return False


def _outline(held: Held) -> str:
    return f"lease_id: {held.record.lease_id}\nttl: {held.seconds_left}\n" if held.record else ""
