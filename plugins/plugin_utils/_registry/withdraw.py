# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Withdraws and readmits nodes: the work of the task node_withdraw.

Every record is marked before anything else is done, since that is what stops a racing enrolment. Each later step is
safe to repeat. A step that fails is noted, and the others still run.
"""

from __future__ import annotations

import contextlib
import functools
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from .._util.errors import GatehouseError
from . import changes
from .exposure import Exposure, find_exposures, plain_path, reasons_by_path
from .record import Cause, Certificate, Record
from .store import Registry

# A login that Vault began just before its certificate was blocked can still create an entity. So the entities are
# looked for again after this many seconds.
LOGIN_IN_FLIGHT = 1


def check_arguments(args: Mapping[str, Any]) -> None:
    """Refuse a combination of the task's options that asks for two things, or for nothing."""
    has_ids = args["ids"] is not None
    if args["terminated"] and has_ids:
        raise GatehouseError("node_withdraw takes either ids or terminated: true. Use a task for each.")
    if args["readmit"] and args["force"]:
        raise GatehouseError("force bans an ID, and readmit opens one. Give one of them.")
    for option in ("readmit", "force"):
        if args[option] and not has_ids:
            raise GatehouseError(f"{option} applies to the nodes in ids. Name them there.")
    if not (has_ids or args["terminated"] or args["rotated"] is not None):
        raise GatehouseError("node_withdraw needs the nodes' IDs in ids, or terminated: true.")


class Withdrawals:
    """Takes the steps of one task, and notes what came of them.

    In check mode they change nothing, and report the same. `cut_off` blocks a node for the rest of the run and removes
    its pin. It tells whether there was one.
    """

    def __init__(self, registry: Registry, cut_off: Callable[[Record], bool], warn: Callable[[str], None]) -> None:
        self._registry, self._cut_off, self._warn = registry, cut_off, warn
        self._records: dict[str, Record] = {}
        self._revoked: list[str] = []
        self._errors: list[GatehouseError] = []
        self._unfinished: set[str] = set()
        self._changed = False

    def withdraw(self, node_ids: Collection[str], cause: Cause, note: str | None, *, force: bool = False) -> None:
        """Withdraw the nodes. With `force`, an ID that has no record is given one."""

        def mark(node_id: str, record: Record | None) -> Record:
            if record is None and not force:
                raise self._registry.no_record(node_id, " To ban an ID that has never enrolled, add force: true.")
            return changes.withdrawn(record or Record(node_id, "withdrawn"), cause, note, int(time.time()))

        for node_id in node_ids:
            with self._step(node_id, "was not withdrawn"):
                self._update(node_id, functools.partial(mark, node_id))
        marked = list(self._records.values())
        for record in marked:
            with self._step(record.id, "is withdrawn, but this controller may still reach it"):
                self._changed |= self._cut_off(record)
        self._revoke(marked)

    def readmit(self, node_ids: Collection[str]) -> None:
        """Open withdrawn IDs to rebuilt hosts. An ID stays closed until all that its old host held is revoked."""
        for node_id in node_ids:
            with self._step(node_id, "was not readmitted"):
                (self._records[node_id],) = self._registry.read_many([node_id])
        banned = [record for record in self._records.values() if record.is_banned]
        self._revoke(banned)
        for record in banned:
            if record.id not in self._unfinished:
                with self._step(record.id, "was not readmitted"):
                    self._amend(record.id, changes.readmitted)
                    self._warn(
                        f"{record.id} may enroll again, with new host keys. Only the attestor host_key can tell a "
                        "rebuilt host from the old one with new keys, so make sure that the old one is gone."
                    )

    def review(self, records: Collection[Record]) -> None:
        """Include records in the result, without withdrawing their nodes."""
        self._records |= {record.id: record for record in records}

    def finish(self, rotated: Collection[str]) -> dict[str, Any]:
        """Return the task's result, or raise the failed steps with it. The user has replaced the paths in `rotated`."""
        result: dict[str, Any] = {}
        with self._step("", "The exposed secrets are unknown"):
            exposures = find_exposures(self._registry.vault, self._records.values())
            reasons = reasons_by_path(self._clear(exposures, set(map(plain_path, rotated))))
            result = {"exposed": list(reasons), "exposed_reasons": reasons}
        withdrawn = [record.id for record in self._records.values() if record.is_banned]
        result |= {"changed": self._changed, "withdrawn": withdrawn, "revoked": self._revoked}
        if self._errors:
            raise GatehouseError("\n".join(map(str, self._errors)), **self._errors[0].fields, **result)
        return result

    def _revoke(self, records: list[Record]) -> None:
        """End the nodes' logins, revoke their certificates, and note in each record what was done."""
        for record in records:
            self._block_logins(record)
            self._delete_entities(record)
        ended_at = time.monotonic()
        revoked = {record.id: self._revoke_certificates(record) for record in records}

        just_ended = [record for record in records if record.login_mounts and not record.is_fully_withdrawn]
        if just_ended and not self._registry.check_mode:
            time.sleep(max(0, ended_at + LOGIN_IN_FLIGHT - time.monotonic()))
            for record in just_ended:
                self._delete_entities(record)

        for record in records:
            with self._step(record.id, "is withdrawn, but its record does not show what was revoked"):
                is_complete = record.id not in self._unfinished
                change = functools.partial(changes.cleaned_up, marked=record, serial_numbers=revoked[record.id])
                self._amend(record.id, functools.partial(change, is_complete=is_complete))

    def _block_logins(self, record: Record) -> None:
        """Refuse new logins. Revoking a certificate in the PKI does not, so one that is already revoked counts too."""
        for certificate in _unexpired(record):
            if certificate.auth:
                with self._step(record.id, f"is withdrawn, but can still log in with {certificate.serial_number}"):
                    options = {"auth": certificate.auth, "serial_number": certificate.serial_number}
                    self._registry.vault("login_block", {**options, "reason": "withdrawn"})

    def _delete_entities(self, record: Record) -> None:
        """End the node's tokens for good. A disabled entity could be enabled again, and they would work again."""
        for auth in record.login_mounts:
            with self._step(record.id, f"is withdrawn, but its tokens from auth/{auth} may still work"):
                self._changed |= self._registry.vault("login_end", {"auth": auth, "name": record.id})["changed"]

    def _revoke_certificates(self, record: Record) -> list[str]:
        """Return the serial numbers that are now revoked. Vault cannot revoke an ssh certificate."""
        done = []
        for certificate in _unexpired(record):
            if certificate.kind != "ssh" and not certificate.revoked:
                with self._step(record.id, f"is withdrawn, but {certificate.serial_number} was not revoked"):
                    options = {name: getattr(certificate, name) for name in ("mount", "serial_number", "pem")}
                    # In check mode the answer has no `revoked`.
                    if not self._registry.vault("pki_revoke", options).get("revoked", True):
                        raise GatehouseError(
                            f"The engine at '{certificate.mount}' no longer has its issuer. Stop trusting that issuer, "
                            "or wait until the certificate expires, and then run this again."
                        )
                    done.append(certificate.serial_number)
        self._revoked += done
        return done

    def _clear(self, exposures: list[Exposure], rotated: set[str]) -> list[Exposure]:
        """Accept the user's word for the paths in `rotated`, unless a value is the same. Return what stays exposed."""
        secrets = (secret for record in self._records.values() for secret in record.secrets if secret.withdrawn)
        for path in sorted(rotated - {plain_path(secret.path) for secret in secrets}):
            message = f"rotated names '{path}', which none of these nodes knew when it was withdrawn. Check the path."
            self._errors.append(GatehouseError(message))
        unchanged = rotated & {exposure.path for exposure in exposures if exposure.is_certain}
        for path in sorted(unchanged):
            self._warn(f"rotated names '{path}', but its value is still the one that was delivered. It stays exposed.")

        cleared: list[Exposure] = []
        doubts = [exposure for exposure in exposures if exposure.path in rotated - unchanged]
        for node_id in dict.fromkeys(exposure.node_id for exposure in doubts):
            own = [exposure for exposure in doubts if exposure.node_id == node_id]
            with self._step(node_id, "has a record that does not show the rotation"):
                self._amend(node_id, functools.partial(changes.rotated, secrets=[each.secret for each in own]))
                cleared += own
        return [exposure for exposure in exposures if exposure not in cleared]

    def _update(self, node_id: str, change: Callable[[Record | None], Record]) -> None:
        update = self._registry.update(node_id, change)
        self._records[node_id] = update.after
        self._changed |= update.changed

    def _amend(self, node_id: str, change: Callable[[Record], Record]) -> None:
        """Change a record that an earlier step has read or written."""
        update = self._registry.amend(self._records[node_id], change)
        self._records[node_id] = update.after
        self._changed |= update.changed

    @contextlib.contextmanager
    def _step(self, node_id: str, consequence: str) -> Iterator[None]:
        """Note a failure for the result, and go on."""
        try:
            yield
        except GatehouseError as error:
            message = f"{node_id[:64]} {consequence}: {error}".lstrip()
            self._unfinished.add(node_id)
            if message not in map(str, self._errors):
                self._errors.append(GatehouseError(message, **error.fields))


def _unexpired(record: Record) -> list[Certificate]:
    return list(changes.without_expired(record, int(time.time())).certificates)
