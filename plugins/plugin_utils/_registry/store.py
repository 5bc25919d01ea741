# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Reads and writes the records of a registry, which is a folder in KV version 2.

Every write is a check-and-set. If another run has written first, the change is applied again to what that run wrote.
So racing runs lose no entry, and an enrolment that loses to a withdrawal is refused.
"""

from __future__ import annotations

import contextlib
import random
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple

from .._ansible.options import COMMENT_ADVICE, ends_in_comment
from .._util.errors import GatehouseError
from .._vault.worker.request import Ask
from . import changes
from .record import Certificate, Record, Secret, check_id, from_json, to_json

WRITE_ATTEMPTS = 20
LONGEST_PAUSE = 0.5


class Update(NamedTuple):
    """Holds the outcome of a change. In check mode, `after` is what would have been written."""

    before: Record | None
    after: Record

    @property
    def changed(self) -> bool:
        return self.before != self.after


class Listing(NamedTuple):
    """Holds all the records of a registry, in the order of their IDs, and the IDs whose record is soft-deleted."""

    records: list[Record]
    deleted: list[str]


class Registry:
    """Reads and changes the records in one folder. In check mode nothing is written."""

    def __init__(self, vault: Ask, folder: str, *, check_mode: bool = False) -> None:
        self.vault, self.check_mode = vault, check_mode
        self.folder = folder.strip().removeprefix("/").removesuffix("/")
        if "" in self.folder.split("/"):
            raise GatehouseError(
                f"The registry is {folder!r}, which is empty or has an empty segment. Give a folder in a KV version 2 "
                "mount, such as secret/nodes, and check the variable that it is built from."
            )
        if ends_in_comment(self.folder):
            raise GatehouseError(f"The registry is {folder!r}, which ends in a comment. {COMMENT_ADVICE}")

    def read(self, node_id: str, *, cached: bool = False) -> Record | None:
        """Return a node's record, or None if it has none.

        With `cached`, Vault is asked once in the run. Any write or uncached read in the run replaces that answer.
        """
        return self._record(node_id, self._fetch([node_id], cached=cached)[node_id])

    def read_many(self, node_ids: Collection[str]) -> list[Record]:
        """Return the record of each ID, or fail if one has none. They are read in parallel."""
        found = self._fetch(node_ids, cached=False)
        records = []
        for node_id in node_ids:
            if not (record := self._record(node_id, found[node_id])):
                raise self.no_record(node_id)
            records.append(record)
        return records

    def read_all(self, *, cached: bool = False) -> Listing:
        """Return every record. This needs the right to list the folder."""
        found = self.vault("registry_read", {"folder": self.folder, "ids": None, "cached": cached})["secrets"]
        stored = {name: found[name] for name in sorted(found) if found[name]["version"]}
        return Listing(
            [from_json(each["data"], self.path(name)) for name, each in stored.items() if each["data"] is not None],
            [name for name, each in stored.items() if each["data"] is None],
        )

    def id_of_host(self, host: str) -> str | None:
        """Return the ID under which an inventory host last enrolled. The registry is read once in the run for this."""
        records = [record for record in self.read_all(cached=True).records if record.host == host]
        return max(records, key=lambda record: record.enrolled_at or 0).id if records else None

    def enroll(self, claim: changes.Claim, seen: Record | None) -> Enrolment:
        """Record a verified host, or refuse it. `seen` is the record as it was read before the host was verified."""
        return Enrolment(self, self.update(claim.id, lambda record: changes.enrolled(record, claim, seen, _now())))

    def update(self, node_id: str, change: Callable[[Record | None], Record]) -> Update:
        """Read a record afresh, apply a change, and write the result if it differs."""
        for attempt in range(WRITE_ATTEMPTS):
            stored = self._fetch([node_id], cached=False)[node_id]
            before = self._record(node_id, stored)
            after = change(before)
            if after == before:
                return Update(before, after)
            after = changes.without_expired(after, _now())
            if self.check_mode or self._write(after, stored["version"]):
                return Update(before, after)
            time.sleep(random.uniform(0, min(LONGEST_PAUSE, 0.01 * 2**attempt)))
        raise GatehouseError(
            f"The record '{self.path(node_id)}' was changed by another writer {WRITE_ATTEMPTS} times in a row, so it "
            "was not updated. Run this again.",
            reason="conflict",
        )

    def amend(self, known: Record, change: Callable[[Record], Record]) -> Update:
        """Like `update`, for a record that an earlier step has returned. In check mode that one was never stored."""
        if self.check_mode:
            return Update(known, change(known))

        def change_existing(record: Record | None) -> Record:
            if record is None:
                raise GatehouseError(f"The record '{self.path(known.id)}' was removed meanwhile. Run this again.")
            return change(record)

        return self.update(known.id, change_existing)

    def path(self, node_id: str) -> str:
        return f"{self.folder}/{node_id}"

    def _fetch(self, node_ids: Collection[str], *, cached: bool) -> dict[str, Any]:
        request = {"folder": self.folder, "ids": [check_id(node_id) for node_id in node_ids], "cached": cached}
        return dict(self.vault("registry_read", request)["secrets"])

    def _write(self, record: Record, version: int) -> bool:
        """Return False if the stored record no longer has that version."""
        data = to_json(record)
        from_json(data, self.path(record.id))  # A record that could not be read again would block its node for good.
        request = {"folder": self.folder, "id": record.id, "data": data, "version": version}
        return bool(self.vault("registry_write", request)["written"])

    def _record(self, node_id: str, stored: Mapping[str, Any]) -> Record | None:
        """Return the record in a reply. A deleted one is an error, since it may be that of a withdrawn node."""
        if stored["data"] is not None:
            return from_json(stored["data"], self.path(node_id))
        if stored["version"]:
            raise GatehouseError(self.deleted_message(node_id, stored["version"]))
        return None

    def no_record(self, node_id: str, advice: str = "") -> GatehouseError:
        """Return the error for an unknown ID. It offers the nearest ID, also if the user gave an inventory name."""
        import difflib

        hint = ""
        with contextlib.suppress(GatehouseError):  # The token need not be allowed to list the registry.
            records = self.read_all(cached=True).records
            ids = {each.host or each.id: each.id for each in records} | {each.id: each.id for each in records}
            if nearest := difflib.get_close_matches(node_id, ids, n=1):
                hint = f" Did you mean '{ids[nearest[0]]}'?"
        message = f"The registry '{self.folder}' has no record of '{node_id}'.{hint}{advice}"
        return GatehouseError(message, reason="not_found", status=404)

    def deleted_message(self, node_id: str, version: object = "LATEST") -> str:
        """Return what to tell the user about a soft-deleted record."""
        path = self.path(node_id)
        return (
            f"The record '{path}' is deleted, which does not free its ID: the node may have been withdrawn. Restore it "
            f"with `vault kv undelete -versions={version} {path}`, or forget the node and all that it knows with "
            f"`vault kv metadata delete {path}`."
        )


class Enrolment:
    """Holds the record of a host that has just been admitted.

    Delivery adds to it before it sends anything to the host.
    """

    def __init__(self, registry: Registry, update: Update) -> None:
        self._registry = registry
        self.record = update.after
        self.changed = update.changed
        """Whether this enrolment has written to the registry, or in check mode would have."""
        self.is_first = not (update.before and update.before.state == "enrolled")
        """Whether the ID had no enrolled host before."""

    def certificates(self) -> list[dict[str, Any]]:
        """Return the record's certificates as they are stored."""
        return list(to_json(self.record)["certificates"])

    def add(self, secrets: Iterable[Mapping[str, Any]] = (), certificates: Iterable[Mapping[str, Any]] = ()) -> bool:
        """Record what is about to be delivered, or refuse the node if it has been withdrawn meanwhile.

        Call this after the secrets are fetched. It reads the record afresh, even if there is nothing to add, so a
        value that was written after a withdrawal never reaches the node. The mappings have the fields of
        `record.Secret` and `record.Certificate`. Return whether anything was new.
        """
        entries = [Secret(**each) for each in secrets], [Certificate(**each) for each in certificates]
        return self._change(lambda record: changes.delivered(record, self.record, *entries))

    def mark_revoked(self, serial_numbers: Collection[str]) -> None:
        """Record that certificates were revoked. They stay in the record until they expire."""
        self._change(lambda record: changes.revoked(record, serial_numbers))

    def _change(self, change: Callable[[Record], Record]) -> bool:
        update = self._registry.amend(self.record, change)
        self.record = update.after
        self.changed |= update.changed
        return update.changed


def _now() -> int:
    return int(time.time())
