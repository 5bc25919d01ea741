# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The attestor `first_use`: whichever server answers first is trusted, and after that only its recorded key."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..._delivery.node import Node
from ..._registry.record import Record
from ..._util.errors import GatehouseError
from ..host_keys import fingerprint
from ..key_scan import preferred_key
from .base import Attestation, Attestor, assigned_id


class FirstUseAttestor(Attestor):
    """Vouches for the keys in the node's record. If there are none, it takes the server's word, and warns."""

    variables = ("id", "host_key")

    def __init__(self, node: Node, settings: Mapping[str, Any]) -> None:
        super().__init__(node, settings)
        self._id = assigned_id(node, settings)
        if not settings["registry"]:
            raise GatehouseError(
                "The attestor first_use needs a registry, to remember the key that it has trusted. "
                "Set node_enroll_registry to a folder in KV version 2, such as secret/nodes."
            )
        if settings["host_key"]:
            raise GatehouseError(
                "This host has a node_enroll_host_key, which the attestor first_use would not check. "
                "Set node_enroll_attestor to host_key."
            )

    def expected_id(self) -> str:
        return self._id

    def attest(self, record: Record | None) -> Attestation:
        if record and record.trusted_keys:
            return Attestation(self._id, sorted(record.trusted_keys))
        key = preferred_key(self.node)
        warning = (
            f"{self._id} is trusted on first use, with the host key {fingerprint(key)}. Nothing proves that this is "
            "the right host. Compare that fingerprint with the one on the host's console."
        )
        return Attestation(self._id, [key], warning=warning)

    def explain_mismatch(self, attestation: Attestation) -> str:
        return (
            f"Expected the host key {' or '.join(map(fingerprint, attestation.host_keys))}, which {self._id} had at "
            f"first use, but the ssh server offers {fingerprint(preferred_key(self.node))}. If the host was rebuilt, "
            "run node_withdraw for it, and then again with readmit: true."
        )
