# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Takes a host from an unknown host key to a pinned one. The steps are the same for every attestor:

1. The registry must not ban the node.
2. The attestor vouches for an ID and for host keys.
3. A login that accepts only those keys shows that the ssh server holds one. Delivery reuses that login.
4. The registry records the node.
5. The keys are pinned.

There is one exception. If the node has signed its keys, as on EC2, and there is no registry, step 5 comes before 3.
"""

from __future__ import annotations

import contextlib
import dataclasses
import time
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from ansible.errors import AnsibleConnectionFailure
from ansible.utils.display import Display

from .._delivery.node import Node
from .._registry import changes
from .._registry.record import Record
from .._registry.store import Enrolment, Registry
from .._util.errors import GatehouseError
from .._util.refusal import Refusal
from . import withdrawal
from .attestors.base import Attestation, Attestor
from .attestors.table import ATTESTORS
from .first_contact import AUDIBLE, SilentError, WrongKeyError, reaching
from .key_scan import offered_keys
from .known_hosts import KnownHosts
from .pinning import Pin, is_pinned, ssh_options
from .registry import open_registry

# sshd penalizes a client for five seconds for each failed login, and locks it out when the penalties add up.
PAUSE = 5
REMINDER = 30

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class Admitted:
    """Describes a host that has been verified."""

    identity: dict[str, Any]
    """The value of the variable node_enroll_node."""
    changed: bool
    enrolment: Enrolment | None
    """The node's record, to which delivery adds. None without a registry."""
    pin: dict[str, str]
    """The `known_hosts` file and the `ssh_args` that enforce the pin. Empty if node_enroll_pin is off."""


def admit(node: Node, settings: dict[str, Any]) -> Admitted:
    """Verify a host, record it and pin its keys, or raise the reason why not."""
    admission = _Admission(node, settings, ATTESTORS[settings["attestor"]](node, settings))
    admission.check_play()
    if settings["wait"]:
        return wait_for_boot(admission.attempt, node.name, settings["wait"])
    return admission.attempt()


def pinned(node: Node, admitted: Admitted) -> contextlib.AbstractContextManager[None]:
    """Within the block, connect to the node as every later task will."""
    if not admitted.pin:
        return contextlib.nullcontext()
    return node.options(ssh_args=admitted.pin["ssh_args"], host_key_checking=True)


class _Admission:
    """Takes the steps of admitting one host."""

    def __init__(self, node: Node, settings: Mapping[str, Any], attestor: Attestor) -> None:
        self._node, self._settings, self._attestor = node, settings, attestor
        self._pins = KnownHosts(settings["known_hosts"])
        self._registry: Registry | None = None
        if settings["registry"]:
            self._registry = open_registry(settings["registry"], node.options_of, check_mode=node.check_mode)

    def check_play(self) -> None:
        """Refuse a play in which a pin cannot work, or comes too late."""
        if self._settings["pin"] and self._node.transport != "ssh":
            raise GatehouseError(
                f"Only ssh can be pinned to a host key, and this host is reached by {self._node.transport}. Reach it "
                "by ssh, or set node_enroll_pin to false if that transport itself ensures that it reaches the instance."
            )
        if self._node.facts_were_gathered() and not self._is_already_pinned():
            raise GatehouseError(
                "This host's facts were gathered before it was verified, over a connection that is not pinned. "
                "Set gather_facts to false, and gather them after the role."
            )

    def attempt(self) -> Admitted:
        """Go through the steps once."""
        # A withdrawn node is refused by its ID before it is contacted, and by its keys once those are known.
        expected_id = self._attestor.expected_id()
        record = self._admissible_record(expected_id) if expected_id else None
        self._refuse_old_host(record)
        attestation = self._attestor.attest(record)
        if attestation.node_id != expected_id:
            record = self._admissible_record(attestation.node_id)
        changes.check_admissible(record, self._settings["attestor"], attestation.host_keys)

        changed = False
        if self._settings["pin"]:
            if self._attestor.has_proof and not self._registry:
                # The node has disowned its old keys, so they go even if the login then fails.
                changed = self._write_pin(attestation)
            self._confirm(attestation)
        enrolment = self._record(attestation, record)
        changed |= bool(enrolment and enrolment.changed)
        pin = {}
        if self._settings["pin"]:
            changed |= self._write_pin(attestation)
            pin = self._pin_for_the_run(attestation)
        if attestation.warning:
            Display().warning(attestation.warning)
        return Admitted(self._identity(attestation), changed, enrolment, pin)

    def _is_already_pinned(self) -> bool:
        """Tell whether the host's own ssh arguments accept only this node, as those of pinned_ssh_args do."""
        node, registry = self._node, self._registry
        node_id = self._attestor.expected_id() or self._pins.instance_of(node.name)
        if not node_id and registry:
            node_id = registry.id_of_host(node.name)
        ssh = node.connection().ssh
        return bool(node_id and ssh and is_pinned(ssh, node_id, self._pins))

    def _admissible_record(self, node_id: str) -> Record | None:
        """Read a node's record afresh, and refuse the node if it is withdrawn or belongs to another attestor."""
        if self._registry:
            record = self._registry.read(node_id)
            changes.check_admissible(record, self._settings["attestor"])
            return record
        if withdrawal.is_cut_off(node_id):
            raise Refusal(
                "withdrawn",
                f"The node {node_id} was withdrawn in this run. Set node_enroll_registry, so that the role can see "
                "whether it has been readmitted.",
            )
        return None

    def _refuse_old_host(self, record: Record | None) -> None:
        """Refuse a server that still offers a revoked key under a readmitted ID, even beside a new key.

        A proof lists all of a node's keys. Without one, only the server can tell.
        """
        if record and record.revoked_host_keys and not record.trusted_keys and not self._attestor.has_proof:
            changes.check_admissible(record, self._settings["attestor"], list(offered_keys(self._node)))

    def _confirm(self, attestation: Attestation) -> None:
        """Fail unless ssh obeys a pin of the attested keys, and a new login finds one of them at the host's address."""
        node = self._node
        pin = Pin(KnownHosts.temporary(attestation.node_id, attestation.host_keys), attestation.node_id)
        ssh_args = self._ssh_args(pin)
        with node.options(ssh_args=ssh_args, host_key_checking=True):
            if faults := pin.faults(node.connection().ssh or {}):
                raise GatehouseError(
                    "The host's keys are known, but `ssh -G` shows that ssh would not insist on them: "
                    f"{', '.join(faults)}. Remove what sets that, such as -S, from the host's ssh arguments or from a "
                    "wrapper around ssh."
                )
        try:
            with reaching():
                _log_in_afresh(node, ssh_args)
        except WrongKeyError:
            raise Refusal("host_mismatch", self._attestor.explain_mismatch(attestation)) from None

    def _record(self, attestation: Attestation, seen: Record | None) -> Enrolment | None:
        """Write the node's record, if there is a registry. `seen` is the record that the attestor went by."""
        if not self._registry:
            return None
        host = self._node.name
        if seen and seen.host and set(seen.trusted_keys) == set(attestation.host_keys) and self._is_listed(seen.host):
            host = seen.host  # Two inventory names for one node would otherwise rewrite its record in every run.
        claim = changes.Claim(
            id=attestation.node_id,
            host=host,
            attestor=self._settings["attestor"],
            host_keys=attestation.host_keys,
            attributes=attestation.attributes,
            id_is_attested=self._attestor.has_proof,
        )
        return self._registry.enroll(claim, seen)

    def _write_pin(self, attestation: Attestation) -> bool:
        """Put the keys into the controller's file of pins, and tell whether that changes it."""
        entry = (attestation.node_id, attestation.host_keys, self._node.name)
        if self._pins.holds(*entry):
            return False
        if self._node.check_mode:
            self._refuse_taken_id(attestation)
        else:
            self._pins.pin(*entry, check=lambda: self._refuse_taken_id(attestation))
        return True

    def _refuse_taken_id(self, attestation: Attestation) -> None:
        """Without a registry or a proof, the file of pins decides which of two hosts gets an ID."""
        if self._registry or self._attestor.has_proof:
            return
        node_id = attestation.node_id
        holders = sorted(filter(self._is_listed, self._pins.hosts_of(node_id)))
        if holders and self._node.name not in holders and self._pins.keys(node_id).isdisjoint(attestation.host_keys):
            raise Refusal(
                "host_mismatch",
                f"Expected this host to hold the ID {node_id}, but {holders[0]} has enrolled under it with other keys. "
                "Give each host a node_enroll_id of its own.",
            )

    def _pin_for_the_run(self, attestation: Attestation) -> dict[str, str]:
        """Return the file and the ssh arguments with which the gate enforces the pin from now on."""
        file = self._pins
        if not file.holds(attestation.node_id, attestation.host_keys, self._node.name):  # Check mode has written none.
            file = KnownHosts.temporary(attestation.node_id, attestation.host_keys)
        return {"known_hosts": str(file.path), "ssh_args": self._ssh_args(Pin(file, attestation.node_id))}

    def _ssh_args(self, pin: Pin) -> str:
        """Return the host's own ssh arguments with the pin before them, once."""
        leading = pin.ssh_args(self._node.option("remote_user"))
        return f"{leading} {(self._node.option('ssh_args') or '').removeprefix(leading).lstrip()}"

    def _identity(self, attestation: Attestation) -> dict[str, Any]:
        return {
            "id": attestation.node_id,
            "attestor": self._settings["attestor"],
            "ssh_host_keys": list(attestation.host_keys),
            "node_name": attestation.node_id,
            "certificate_names": [attestation.node_id],
            **attestation.details,
        }

    def _is_listed(self, host: str) -> bool:
        """Tell whether the inventory still has a host of that name."""
        return host in self._node.variables["groups"]["all"]


def _log_in_afresh(node: Node, ssh_args: str) -> None:
    """Make a new connection, whatever others are open, and leave it open for the delivery."""

    def log_in(**options: str) -> None:
        with node.options(ssh_args=f"{ssh_options(options | AUDIBLE)} {ssh_args}", host_key_checking=True):
            node.reach()

    try:
        log_in(ControlMaster="yes")
    except AnsibleConnectionFailure as error:
        # A master discards the errors of its jump host. Try again without one, so that the error has them.
        if "Connection closed by" in str(error):
            log_in(ControlPath="none")
        raise


def wait_for_boot(attempt: Callable[[], T], host: str, seconds: int) -> T:
    """Repeat an attempt for as long as it fails as it would on a booting node. The last try is at the deadline."""
    deadline = time.monotonic() + seconds
    shown, remind_at = "", 0.0
    while True:
        try:
            return attempt()
        except GatehouseError as error:
            if not (cause := _sign_of_booting(error)):
                raise
            now = time.monotonic()
            if now >= deadline:
                raise GatehouseError(
                    f"Gave up after {seconds} seconds (node_enroll_wait). {error}", **error.fields
                ) from None
        if cause != shown or now >= remind_at:
            Display().display(f"waiting: [{host}] up to {deadline - now:.0f} more seconds: {cause}")
            shown, remind_at = cause, now + REMINDER
        time.sleep(min(PAUSE, deadline - now))


def _sign_of_booting(error: GatehouseError) -> str | None:
    """Return the cause to show while waiting, or None if waiting would not help."""
    if error.fields.get("reason") == "no_instance_credentials":
        return "its metadata service has no credentials yet"
    return error.cause if isinstance(error, SilentError) else None
