# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The interface of an attestor, which is one way to prove who a node is.

An attestor only answers "which ID, and which host keys". The gate, the registry, the pin, waiting and delivery are the
same for all. To add one, write a subclass in a file of its own, and list it in `table.py` and in the role's
argument specs.
"""

from __future__ import annotations

import abc
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from ..._delivery.node import Node
from ..._registry.record import Record, check_id
from ..._util.errors import GatehouseError


@dataclasses.dataclass(frozen=True)
class Attestation:
    """Holds what an attestor vouches for. The host is admitted only if its ssh server then holds one of the keys."""

    node_id: str
    host_keys: Sequence[str]
    details: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """Further fields for the variable node_enroll_node."""
    attributes: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """What the registry needs to find the node again, such as its region."""
    warning: str | None = None
    """What to tell the user once the host is admitted."""


class Attestor(abc.ABC):
    """Vouches for one host. Its constructor checks the settings, and contacts nothing."""

    variables: ClassVar[tuple[str, ...]]
    """The role's variables that are evaluated only for the attestors that list them, without their prefix."""
    has_proof: ClassVar[bool] = False
    """Whether the node proves its ID and its keys. Otherwise the inventory assigns the ID, and a login checks a key."""

    def __init__(self, node: Node, settings: Mapping[str, Any]) -> None:
        self.node, self.settings = node, settings

    @abc.abstractmethod
    def expected_id(self) -> str | None:
        """Return the ID that the host must have, or None if only its proof will tell."""

    @abc.abstractmethod
    def attest(self, record: Record | None) -> Attestation:
        """Vouch for the host, or raise a Refusal. `record` is the registry's record of the expected ID."""

    @abc.abstractmethod
    def explain_mismatch(self, attestation: Attestation) -> str:
        """Return the message for an ssh server that holds none of the attested keys."""


def assigned_id(node: Node, settings: Mapping[str, Any]) -> str:
    """Return the ID of a host whose attestor has no proof. Such a host is known by its pin alone, so it needs one."""
    if not settings["pin"] or node.transport != "ssh":
        raise GatehouseError(
            f"The attestor {settings['attestor']} knows a host only by its ssh host key. "
            "Reach the host by ssh, and leave node_enroll_pin on."
        )
    try:
        return check_id(node.name if settings["id"] is None else settings["id"].strip())
    except GatehouseError as error:
        raise GatehouseError(f"{error} Set node_enroll_id to one. Its default is the inventory name.") from None
