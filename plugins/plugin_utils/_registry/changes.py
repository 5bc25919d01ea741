# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Every way in which a record changes, as pure functions from one record to the next.

The store applies a change again if another run wrote first. So each function judges the record that it is given,
and returns an equal one if there is nothing to do.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import replace
from typing import TypeVar

from .._util.refusal import Refusal
from .record import Cause, Certificate, Record, Secret, Withdrawal

T = TypeVar("T", bound=Hashable)


@dataclasses.dataclass(frozen=True)
class Claim:
    """Describes a host that an attestor has verified, and that now claims an ID."""

    id: str
    host: str
    attestor: str
    host_keys: Collection[str]
    attributes: Mapping[str, str] = dataclasses.field(default_factory=dict)
    id_is_attested: bool = False
    """The attestor has proved the ID itself, as AWS does. Otherwise the inventory chose it, and may use it twice."""


def check_admissible(record: Record | None, attestor: str, host_keys: Collection[str] = ()) -> None:
    """Refuse a host that may not enroll under the record's ID. Before the host is contacted, no keys are known."""
    if record is None:
        return
    if record.is_banned:
        raise Refusal(
            "withdrawn",
            f"The node {record.id} is withdrawn. If its host has been rebuilt with new host keys, run node_withdraw "
            "with readmit: true.",
        )
    if set(host_keys) & set(record.revoked_host_keys):
        raise Refusal(
            "withdrawn",
            f"The host offers a key that {record.id} had when it was withdrawn. Rebuild the host with new host keys.",
        )
    if record.attestor not in (None, attestor):
        raise Refusal(
            "host_mismatch",
            f"Expected the attestor {record.attestor}, which enrolled {record.id}, but this host has {attestor}. "
            f"Set node_enroll_attestor to {record.attestor}, or give this host another node_enroll_id.",
        )


def enrolled(record: Record | None, claim: Claim, seen: Record | None, now: int) -> Record:
    """Return the record with the claim's host as the node. `seen` is the record that the attestor went by."""
    check_admissible(record, claim.attestor, claim.host_keys)
    record = record or Record(claim.id, "enrolled")
    keys = tuple(sorted(set(claim.host_keys)))
    if _belongs_to_another(record, claim, seen):
        raise _taken(record)
    after = replace(
        record,
        state="enrolled",
        host=claim.host,
        attestor=claim.attestor,
        attributes={**record.attributes, **claim.attributes},
        host_keys=keys,
        former_host_keys=tuple(sorted({*record.former_host_keys, *record.trusted_keys} - set(keys))),
    )
    return record if after == record else replace(after, enrolled_at=now)


def delivered(
    record: Record, admitted: Record, secrets: Iterable[Secret], certificates: Iterable[Certificate]
) -> Record:
    """Return the record with what is about to be delivered to the host that was `admitted` under it."""
    check_admissible(record, admitted.attestor or "", admitted.host_keys)
    if record.state != "enrolled" or record.withdrawal != admitted.withdrawal:
        raise Refusal("withdrawn", f"The node {record.id} was withdrawn while it enrolled, and is given nothing.")
    if set(record.host_keys) != set(admitted.host_keys):
        raise _taken(record)
    known = {certificate.serial_number for certificate in record.certificates}
    new = [certificate for certificate in certificates if certificate.serial_number not in known]
    return replace(
        record,
        secrets=_unique([*record.secrets, *secrets]),
        certificates=_unique([*record.certificates, *new]),
        login_mounts=_unique([*record.login_mounts, *(each.auth for each in new if each.auth)]),
    )


def withdrawn(record: Record, cause: Cause, note: str | None, now: int) -> Record:
    """Return the record of a withdrawn node. Withdrawing it again changes only the note, or the cause to `id`."""
    if record.is_banned and record.withdrawal:
        cause = "id" if record.withdrawal.cause == "id" else cause
        withdrawal = replace(record.withdrawal, cause=cause, note=note or record.withdrawal.note)
    else:
        withdrawal = Withdrawal(cause, now, note or "")
    return replace(
        record,
        state="withdrawn",
        withdrawal=withdrawal,
        former_host_keys=(),
        revoked_host_keys=tuple(sorted({*record.revoked_host_keys, *record.former_host_keys, *record.host_keys})),
        secrets=_unique(each if each.withdrawn == "id" else replace(each, withdrawn=cause) for each in record.secrets),
    )


def readmitted(record: Record) -> Record:
    """Return the record of a withdrawn node, open to a rebuilt host. Its old keys stay revoked."""
    if not (record.is_banned and record.withdrawal):
        return record
    return replace(record, withdrawal=replace(record.withdrawal, readmitted=True))


def revoked(record: Record, serial_numbers: Collection[str]) -> Record:
    """Return the record with those certificates marked as revoked."""
    marked = (
        replace(each, revoked=True) if each.serial_number in serial_numbers else each for each in record.certificates
    )
    return replace(record, certificates=tuple(marked))


def cleaned_up(record: Record, marked: Record, serial_numbers: Collection[str], is_complete: bool) -> Record:
    """Return the record after a withdrawal's steps. `marked` is the record that those steps went by."""
    if is_complete and record.withdrawal and record.withdrawal == marked.withdrawal:
        record = replace(record, withdrawal=replace(record.withdrawal, complete=True))
    return revoked(record, serial_numbers)


def rotated(record: Record, secrets: Collection[Secret]) -> Record:
    """Return the record with those secrets marked as rotated."""
    marked = (replace(each, rotated=True) if each in secrets else each for each in record.secrets)
    return replace(record, secrets=_unique(marked))


def without_expired(record: Record, now: int) -> Record:
    """Return the record without the certificates that have expired."""
    return replace(record, certificates=tuple(each for each in record.certificates if each.expiration >= now))


def _belongs_to_another(record: Record, claim: Claim, seen: Record | None) -> bool:
    """Tell whether another host holds the ID: one that has just won a race for it, or one of another name."""
    keys = set(record.trusted_keys)
    if claim.id_is_attested or not keys or keys == set(claim.host_keys):
        return False
    lost_a_race = keys != set(seen.trusted_keys if seen else ())
    return lost_a_race or (record.host != claim.host and keys.isdisjoint(claim.host_keys))


def _taken(record: Record) -> Refusal:
    return Refusal(
        "host_mismatch",
        f"Expected this host to hold the ID {record.id}, but {record.host} has enrolled under it with other keys. "
        "Give each host a node_enroll_id of its own. If this host replaces that one, withdraw the ID and readmit it.",
    )


def _unique(items: Iterable[T]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(items))
