# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The attestor `host_key`: whoever built the host has given us its public key, or the key's fingerprint."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..._delivery.node import Node
from ..._registry.record import Record
from ..._util.refusal import Refusal
from ..host_keys import fingerprint, read_expected
from ..key_scan import offered_keys, preferred_key
from ..known_hosts import KnownHosts
from .base import Attestation, Attestor, assigned_id


class HostKeyAttestor(Attestor):
    """Vouches for the keys in node_enroll_host_key. It never logs in, and connects only to resolve a fingerprint."""

    variables = ("id", "host_key")

    def __init__(self, node: Node, settings: Mapping[str, Any]) -> None:
        super().__init__(node, settings)
        self._id = assigned_id(node, settings)
        self._expected = read_expected(settings["host_key"] or [])

    def expected_id(self) -> str:
        return self._id

    def attest(self, record: Record | None) -> Attestation:
        keys = self._expected.keys | self._resolve_fingerprints(record)
        return Attestation(self._id, sorted(keys))

    def explain_mismatch(self, attestation: Attestation) -> str:
        return self._mismatch([preferred_key(self.node)])

    def _resolve_fingerprints(self, record: Record | None) -> set[str]:
        """Return the keys that have the given fingerprints. The server is asked only for those that we do not have."""
        wanted = self._expected.fingerprints
        if not wanted:
            return set()
        known = KnownHosts(self.settings["known_hosts"]).keys(self._id)
        if record:
            known |= {*record.host_keys, *record.revoked_host_keys}
        keys = {key for key in known if fingerprint(key) in wanted}
        offered = []
        scan = offered_keys(self.node)
        while len(keys) < len(wanted) and (key := next(scan, None)):
            offered.append(key)
            if fingerprint(key) in wanted:
                keys.add(key)
        if not keys and not self._expected.keys:
            raise Refusal("host_mismatch", self._mismatch(offered))
        return keys

    def _mismatch(self, offered: list[str]) -> str:
        return (
            f"Expected the host key {self._expected}, but the ssh server offers "
            f"{' and '.join(map(fingerprint, offered))}, so no login was made. Check the host's address. If the host "
            "was rebuilt, get its new key from whoever built it, and put that in node_enroll_host_key."
        )
