# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Finds the secrets that withdrawn nodes still know. The values are compared in the broker, and never leave it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from .._vault.worker.request import Ask
from .record import Record, Secret


class Exposure(NamedTuple):
    """Describes a secret that a withdrawn node was given, and whose value is not known to have changed since."""

    node_id: str
    secret: Secret
    is_certain: bool
    """The value was compared, and is the same. Otherwise it could not be compared."""
    reason: str

    @property
    def path(self) -> str:
        return plain_path(self.secret.path)


def plain_path(path: str) -> str:
    """Return a path without spare slashes, so that two spellings of it are equal."""
    return "/".join(filter(None, path.strip().split("/")))


def find_exposures(vault: Ask, records: Iterable[Record]) -> list[Exposure]:
    """Return what these records' nodes knew when they were withdrawn, and is not yet rotated. Sorted by path."""
    known = [(record.id, secret) for record in records for secret in record.secrets if secret.withdrawn]
    if not known:
        return []
    versions = list(dict.fromkeys(_version(secret) for _node_id, secret in known))
    answers = vault("registry_compare", {"secrets": [version._asdict() for version in versions]})["comparisons"]
    comparisons = dict(zip(versions, answers))

    found = []
    for node_id, secret in known:
        comparison = comparisons[_version(secret)]
        # An operator's word counts only where we cannot see for ourselves.
        if comparison["outcome"] == "same" or (comparison["outcome"] == "unknown" and not secret.rotated):
            found.append(Exposure(node_id, secret, comparison["outcome"] == "same", comparison["reason"]))
    return sorted(found, key=lambda exposure: exposure.path)


def reasons_by_path(exposures: Iterable[Exposure]) -> dict[str, str]:
    """Return each exposed path with why it counts as exposed. A value that is certainly the same outranks a doubt."""
    ranked = sorted(exposures, key=lambda exposure: (exposure.path, exposure.is_certain))
    return {exposure.path: exposure.reason for exposure in ranked}


class _Version(NamedTuple):
    """Names the version of a secret that is compared. Many nodes are given the same one."""

    path: str
    field: str | None
    version: int | None
    created_time: str | None


def _version(secret: Secret) -> _Version:
    return _Version(plain_path(secret.path), secret.field, secret.version, secret.created_time)
