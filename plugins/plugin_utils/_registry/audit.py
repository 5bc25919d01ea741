# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Writes the report of the playbook gatehouse.core.audit, and decides whether it fails. This does no I/O."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import NamedTuple

from .._util.refusal import printable
from .exposure import Exposure, reasons_by_path
from .record import Certificate, Record

# The role renews a certificate in the last third of its life. Half of that time later, renewal has stopped working.
OVERDUE_SHARE = 1 / 6
MOST_NAMES = 10
SCOPE = "Only what the role node_enroll delivered is recorded. What other tasks gave to a node is not shown."


class Report(NamedTuple):
    """Holds the lines to print, and the findings that fail the audit."""

    lines: list[str]
    problems: list[str]


def report(records: Sequence[Record], exposures: Sequence[Exposure], now: float) -> Report:
    """Return the report on a registry's records."""
    by_id = [exposure for exposure in exposures if exposure.secret.withdrawn == "id"]
    terminated = [exposure for exposure in exposures if exposure.secret.withdrawn == "terminated"]
    overdue = [line for record in records for line in _overdue(record, now)]
    unfinished = [record.id for record in records if record.is_banned and not record.is_fully_withdrawn]
    sections = {
        "Secrets that withdrawn nodes still know. Rotate them:": _secrets(by_id),
        "Secrets that terminated instances knew:": _secrets(terminated),
        "Certificates that should have been renewed. Enroll these nodes again:": overdue,
        "Withdrawals in which a step failed. Run node_withdraw for these again:": unfinished,
    }
    lines = _table([("ID", "HOST", "ATTESTOR", "STATE", "NEXT EXPIRY"), *map(_row, records)])
    for heading, entries in sections.items():
        if entries:
            lines += ["", heading, *(f"  {entry}" for entry in entries)]
    return Report([*lines, "", SCOPE], [*_secrets(by_id), *overdue])


def _in_use(record: Record) -> list[Certificate]:
    """Return an enrolled node's newest certificate of each kind. The others have been replaced."""
    if record.state != "enrolled":
        return []
    # The record lists certificates in the order in which they were delivered.
    return list({each.kind: each for each in record.certificates if not each.revoked}.values())


def _row(record: Record) -> tuple[str, ...]:
    expiries = [certificate.expiration for certificate in _in_use(record)]
    state: str = record.state
    if record.state == "withdrawn" and record.withdrawal:
        if record.withdrawal.readmitted:
            state += " (readmitted)"
        elif record.withdrawal.cause == "terminated":
            state += " (terminated)"
    host, attestor = printable(record.host or "-"), printable(record.attestor or "-")
    return record.id, host, attestor, state, _date(min(expiries)) if expiries else "-"


def _table(rows: list[tuple[str, ...]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows)]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip() for row in rows]


def _overdue(record: Record, now: float) -> list[str]:
    """Return a line for each certificate in use that is in the last sixth of its life, or has expired."""
    return [
        f"{record.id}: its {each.kind} certificate {'expired' if each.expiration < now else 'expires'} at "
        f"{_date(each.expiration)}"
        for each in _in_use(record)
        if each.expiration - now <= (each.expiration - each.not_before) * OVERDUE_SHARE
    ]


def _secrets(exposures: Sequence[Exposure]) -> list[str]:
    """Return a line for each exposed path, with the nodes that know it."""
    holders: dict[str, set[str]] = {}
    for exposure in exposures:
        holders.setdefault(exposure.path, set()).add(exposure.node_id)
    return [
        printable(f"{path}, known to {_names(sorted(holders[path]))}: {reason}", 2000)
        for path, reason in reasons_by_path(exposures).items()
    ]


def _names(node_ids: list[str]) -> str:
    more = len(node_ids) - MOST_NAMES
    return ", ".join(node_ids[:MOST_NAMES]) + (f" and {more} more" if more > 0 else "")


def _date(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))
