# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Revokes the certificates that a rotation replaces. Each is given as its entry for the registry."""

from __future__ import annotations

from collections.abc import Sequence

from ansible.utils.display import Display

from .._util.errors import GatehouseError
from .._vault.worker.request import Ask
from . import rotation
from .recorder import Entry, Recorder


def check_permitted(vault: Ask, entries: Sequence[Entry]) -> None:
    """Raise an error if the token's policy forbids the revocations, so that the rotation does not stop halfway."""
    paths = {f"{entry['mount']}/revoke" for entry in entries}
    paths |= {f"auth/{entry['auth']}/crls/rotated-*" for entry in entries if entry.get("auth")}
    if paths and (denied := vault("pki_denied", {"paths": sorted(paths)})["paths"]):
        raise GatehouseError(
            "A rotation revokes the old certificate, and the token's policy does not allow that. Nothing was changed. "
            f"Allow update on {' and '.join(denied)}.",
            reason="denied",
        )


def revoke(vault: Ask, entries: Sequence[Entry], recorder: Recorder | None) -> None:
    """Revoke each certificate. If some fail, the error names them after the others have been tried."""
    revoked, failures = [], []
    for entry in entries:
        try:
            _revoke(vault, entry)
            rotation.forget_unrevoked(entry)
            revoked.append(entry["serial_number"])
        except GatehouseError as error:
            failures.append((entry, error))
    if recorder and revoked:
        recorder.mark_revoked(revoked)
    if failures:
        commands = "; ".join(
            f"vault write {entry['mount']}/revoke serial_number={entry['serial_number']}" for entry, _error in failures
        )
        advice = "Mend that, and rotate again." if recorder else f"Mend that, and run: {commands}"
        first_error = failures[0][1]
        raise GatehouseError(
            f"The new key and certificate are in place, but the old certificate is not revoked. {first_error} {advice}",
            **first_error.fields,
        )


def _revoke(vault: Ask, entry: Entry) -> None:
    serial_number = entry["serial_number"]
    # The cert auth method does not ask the PKI engine, so it needs a revocation list of its own.
    if entry.get("auth"):
        vault("login_block", {"auth": entry["auth"], "serial_number": serial_number, "reason": "rotated"})
    options = {"mount": entry["mount"], "serial_number": serial_number, "pem": entry.get("pem")}
    if not vault("pki_revoke", options)["revoked"]:
        Display().warning(f"The old certificate {serial_number} is not revoked: {entry['mount']} did not issue it.")
