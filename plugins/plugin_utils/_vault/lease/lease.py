# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The task `vault_lease`, which gives every host and every run one credential with over a third of its lease left."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterable
from typing import TypedDict

from ..._broker.caller import runs_in_broker
from ..._util.json_values import Json
from .. import paths, redaction
from ..client import Client
from ..errors import VaultError
from ..http.messages import api_call
from ..kv import store
from ..kv.desired_state import Rotation
from ..kv.store import Place, Stored
from ..mounts import Mount
from ..paths import join
from . import record as lease_record
from . import token as lease_token
from .record import Lease
from .token import Status

# A run loses a race only to one that has stored a lease. It then takes that lease, unless it wants another path.
ATTEMPTS = 3


class _RequiredOptions(TypedDict):
    """Holds the options that are always sent."""

    store: str
    state: str
    rotate: bool
    revoke_replaced: bool


class LeaseOptions(_RequiredOptions, total=False):
    """Holds the options of the task `vault_lease`."""

    path: str
    token_role: str


def ensure(client: Client, options: LeaseOptions) -> Json:
    """Provide or revoke the credential, and return the task's result. A denial gets the policy that would work."""
    task, is_revoking = LeaseTask(client, options), options["state"] == "revoked"
    _check_options(client, options)
    try:
        task.locate_store()
        return task.revoke() if is_revoking else task.provide()
    except store.NotYetMountedError:
        if is_revoking:
            store.warn_of_missing_mount(client, task.place.path)
        return task.result("revoked" if is_revoking else "issued", Status(), Status())
    except VaultError as error:
        if error.reason != "denied":
            raise
        message = f"{error}\nThis policy allows all that this vault_lease does:\n{task.policy()}"
        raise error.with_message(message) from None


def _check_options(client: Client, options: LeaseOptions) -> None:
    """Refuse options that contradict each other, or that leave out what the task needs."""
    is_revoking = options["state"] == "revoked" or options["revoke_replaced"]
    if is_revoking and options["rotate"]:
        raise VaultError(
            "rotate does not go with revoke_replaced or state revoked, since the application still uses the old "
            "credential. Rotate, roll the new one out, and then revoke in a later task."
        )
    if is_revoking:
        paths.refuse_empty_segments(options["store"])
    elif "path" not in options:
        raise VaultError("vault_lease needs path with state present, such as database/creds/ROLE.")
    client.warn_of_empty_segments(options["store"])


class LeaseTask:
    """Performs one `vault_lease` task for one host. The run's hosts take turns whenever something must change."""

    def __init__(self, client: Client, options: LeaseOptions) -> None:
        self._client, self._options = client, options
        # Without the option, the path is taken from the record.
        self._path = join(options["path"]) if "path" in options else ""
        # Until Vault shows the store's mount, the policy in an error assumes the usual kind.
        mount, _slash, name = join(options["store"]).partition("/")
        self.place = Place(Mount(mount, "kv", 2), name)
        self._rotation = Rotation(client, self.place.path) if options["rotate"] else None
        self._replaced_paths: list[str] = []
        # The IDs of the leases that a task with revoke_replaced has itself replaced. The application still uses them.
        self._still_in_use: set[str] = client.run.get_or_create("leases still in use", set)

    def locate_store(self) -> None:
        """Find the mount of the secret that holds the record."""
        place = store.locate(self._client, self._options["store"])
        if place.mount.engine == "cubbyhole":
            raise VaultError(
                f"'{place.path}' would vanish with the login, as all of a cubbyhole does. Give store a KV path."
            )
        self.place = place

    def provide(self) -> Json:
        """Keep, renew or issue the credential. With `revoke_replaced`, also revoke those that were replaced before."""
        # Most hosts find the lease in order, and need not wait for the lock to learn that.
        _stored, before = self._read()
        if not self._path:
            raise VaultError(f"There is no lease in '{self.place.path}'. Check store, or give path to issue one.")
        if self._can_keep(before) and not self._leases_to_revoke(before):
            return self.result("kept", before, before)
        with self._client.write_lock(self.place.path):
            action, before, after = self._refresh()
            if self._rotation and not self._client.check_mode:
                self._rotation.confirm("lease_id")
            if leases := self._leases_to_revoke(before):
                after = self._revoke_replaced(leases, after)
        return self.result(action, before, after)

    def revoke(self) -> Json:
        """Revoke the current credential and all that it has replaced, and delete the record."""
        with self._client.write_lock(self.place.path):
            stored, before = self._read()
            record = before.record
            if record and record.lease.path != self._path:
                raise VaultError(
                    f"The lease in '{self.place.path}' comes from '{record.lease.path}', not from '{self._path}', so "
                    "it is not revoked. Check store, or leave out path."
                )
            if record and not self._client.check_mode:
                self._revoke_all([record.lease, *self._live(record.replaced)])
                lease_record.delete(self._client, self.place, stored)
        return self.result("revoked", before, Status())

    def result(self, action: str, before: Status, after: Status) -> Json:
        """Return the task's result. In check mode an issued credential has no record."""
        is_only_planned = action == "issued" and not after.record
        sides = {"before": _outline(before), "after": "lease_id: (a new one)\n" if is_only_planned else _outline(after)}
        return {
            "changed": action == "issued" or before != after,
            "action": action,
            "data": after.record.data if after.record else {},
            "lease_id": after.record.lease.lease_id if after.record else None,
            "ttl": after.seconds_left,
            "diff": redaction.diff_with_headers(self.place.path, sides),
        }

    def policy(self) -> str:
        """Return a policy that allows every action on this credential."""
        sources = [api_call("GET", path).path for path in (self._path or "MOUNT/creds/ROLE", *self._replaced_paths)]
        rules = {sources[0]: ["read"], self.place.api_path("data"): ["create", "read", "update"]}
        if self.place.mount.kv_version == 2:
            rules[self.place.api_path("delete")] = ["update"]
        else:
            rules[self.place.path].append("delete")
        rules |= {path: ["update"] for path in lease_token.paths_posted_to(self._options.get("token_role"))}
        rules |= {f"sys/leases/revoke/{path}/*": ["update"] for path in sources}
        return "\n".join(
            f"path {json.dumps(path)} {{ capabilities = {json.dumps(allowed)} }}" for path, allowed in rules.items()
        )

    def _read(self) -> tuple[Stored, Status]:
        """Read the record, and ask Vault for the status of its credential."""
        stored, record = lease_record.read(self._client, self.place)
        if not record:
            return stored, Status()
        self._client.mask_data(record.data)
        self._path = self._path or record.lease.path
        self._replaced_paths = [lease.path for lease in record.replaced]
        return stored, lease_token.status_of(self._client, record)

    def _must_rotate(self, status: Status) -> bool:
        """Tell whether the task asks for a rotation that this run has not made yet."""
        return bool(
            self._rotation and status.record and self._rotation.is_due("lease_id", status.record.lease.lease_id)
        )

    def _can_keep(self, status: Status) -> bool:
        """Tell whether the credential needs neither renewing nor replacing."""
        # Whoever may write the store chooses the record's path, so nothing is issued unless the task names one.
        if "path" not in self._options:
            return True
        return status.is_fresh(self._path) and not self._must_rotate(status)

    def _refresh(self) -> tuple[str, Status, Status]:
        """Keep, renew or issue the credential. Return that action, and the status before and after it."""
        for _attempt in range(ATTEMPTS):
            stored, before = self._read()
            if self._can_keep(before):
                return "kept", before, before
            if renewed := self._renew(before):
                return "renewed", before, renewed
            if self._client.check_mode:
                return "issued", before, Status()
            if issued := self._issue(stored, before):
                return "issued", before, issued
        raise self._conflict()

    def _renew(self, before: Status) -> Status | None:
        """Renew the credential. Return None if it must be replaced instead."""
        record = before.record
        if not (record and before.is_renewable and record.lease.path == self._path) or self._must_rotate(before):
            return None
        after = Status(record, record.duration) if self._client.check_mode else lease_token.renew(self._client, record)
        return after if after.is_fresh(self._path) else None

    def _issue(self, stored: Stored, before: Status) -> Status | None:
        """Issue a credential and store it. Return None if another run has stored its own first."""
        client, old = self._client, before.record
        replaced = self._live(old.leases) if old else ()
        if old and old.lease in replaced and self._options["revoke_replaced"]:
            self._spare(old.lease)
        with lease_token.NewLease(client, self._path, self._options.get("token_role")) as new_lease:
            record = dataclasses.replace(new_lease.fetch(), replaced=replaced)
            # A login that may not look the lease up fails now, and not in every later run.
            after = lease_token.status_of(client, record)
            if self._rotation:
                self._rotation.propose("lease_id", record.lease.lease_id)
            if not new_lease.store(
                write=lambda: lease_record.write(client, self.place, record, stored),
                is_stored=lambda: self._is_stored(record.lease),
            ):
                return None
        self._warn_after_issuing(old.lease if old else None, replaced)
        return after

    def _spare(self, lease: Lease) -> None:
        """Keep the run's other hosts from revoking a lease that is about to be replaced. Only the broker can."""
        if not runs_in_broker():
            raise VaultError(
                f"The lease in '{self.place.path}' has to be replaced. Without the broker, the next host would revoke "
                "the old one while it is in use, so nothing was issued. Run the task without revoke_replaced, roll the "
                "new credential out, and then revoke."
            )
        self._still_in_use.add(lease.lease_id)

    def _is_stored(self, lease: Lease) -> bool:
        """Tell whether the record names a lease. Another run may have replaced it already, and may still use it."""
        _stored, record = lease_record.read(self._client.for_cleanup(), self.place)
        return record is not None and lease in record.leases

    def _warn_after_issuing(self, old: Lease | None, replaced: tuple[Lease, ...]) -> None:
        """Warn of an old lease that stays valid, and of a store on which two runs can race."""
        if old and old.path != self._path:
            self._client.warn(
                f"'{self.place.path}' held a lease from '{old.path}', which is left to expire. "
                "If another task needs that one, give each task a store of its own."
            )
        if old in replaced and self._options["revoke_replaced"]:
            self._client.warn(
                f"The lease in '{self.place.path}' had to be replaced just now, so the old one is not revoked in this "
                "run. Roll the new credential out, and then run with revoke_replaced again."
            )
        if self.place.mount.kv_version == 1:
            self._client.warn(
                f"'{self.place.path}' is on KV version 1, which has no check-and-set. Two runs that race may each "
                "keep a lease, of which only one is renewed. Use a version 2 mount for store."
            )

    def _leases_to_revoke(self, status: Status) -> list[Lease]:
        """Return the replaced leases that `revoke_replaced` may end now."""
        if not (status.record and self._options["revoke_replaced"]):
            return []
        return [lease for lease in status.record.replaced if lease.lease_id not in self._still_in_use]

    def _revoke_replaced(self, leases: list[Lease], status: Status) -> Status:
        """Revoke these leases and take them out of the record. Return the status without them."""
        if not self._client.check_mode:
            self._revoke_all(self._live(leases))
            self._remove_from_record(leases)
        return dataclasses.replace(status, record=status.record.without(leases)) if status.record else status

    def _remove_from_record(self, leases: list[Lease]) -> None:
        """Rewrite the record without these leases. Any that another run has added meanwhile stay in it."""
        for _attempt in range(ATTEMPTS):
            stored, record = lease_record.read(self._client, self.place)
            if not record or record.without(leases) == record:
                return
            if lease_record.write(self._client, self.place, record.without(leases), stored):
                return
        raise self._conflict()

    def _revoke_all(self, leases: Iterable[Lease]) -> None:
        """Revoke each lease, and only then raise the first error. One refusal must not keep the others alive."""
        errors = []
        for lease in leases:
            try:
                lease_token.revoke(self._client, lease)
            except VaultError as error:
                errors.append(error)
        if errors:
            raise errors[0]

    def _live(self, leases: Iterable[Lease]) -> tuple[Lease, ...]:
        return tuple(lease for lease in leases if lease_token.is_live(self._client, lease))

    def _conflict(self) -> VaultError:
        return VaultError(
            f"Other runs keep replacing the lease in '{self.place.path}'. Give each path a store of its own.",
            reason="conflict",
        )


def _outline(status: Status) -> str:
    """Return one side of the diff. It names the leases, and does not show the credential."""
    if not status.record:
        return ""
    replaced = "".join(f"replaced: {lease.lease_id}\n" for lease in status.record.replaced)
    return f"lease_id: {status.record.lease.lease_id}\nttl: {status.seconds_left}\n{replaced}"
