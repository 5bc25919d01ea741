# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Decides whether a host keeps its TLS key and certificate, and has Vault sign a new one if not.

This serves the task vault_certificate, and the role's node_enroll_certificate and node_enroll_login.
"""

from __future__ import annotations

import time
import uuid
from collections.abc import Callable, Mapping
from typing import Any

from ansible.utils.display import Display

from .._util.errors import GatehouseError
from .._vault.worker.request import Ask
from . import rotation
from .certificate import Certificate, Request, checked_request
from .files import key_place, place
from .keys import key_bits_for
from .names import Names
from .pki import Pki, Status
from .recorder import Entry, Recorder

Json = dict[str, Any]


class TlsCertificate:
    """Manages one key and certificate on a host, during one delivery.

    The caller sends `question` to the node, passes the answer to `examine`, and then installs what `due` returns.
    `options` are those of vault_certificate. A login certificate also has `auth`.
    """

    def __init__(
        self, vault: Ask, options: Mapping[str, Any], names: Names, *, check_mode: bool, recorder: Recorder | None
    ) -> None:
        self._options, self._names = options, names
        self._rotate, self._check_mode, self._recorder = options["rotate"], check_mode, recorder
        self._pki = Pki(vault, options)
        self.question: Json = {
            "key": key_place(options),
            "certificate": place(options),
            "key_type": options["key_type"],
            "key_bits": key_bits_for(options, self._pki.role),
            "common_name": names.common,
            "alternative_names": list(names.alternative),
            "task_id": uuid.uuid4().hex[:12],
        }
        self._answer: Json = {}
        self._request: Request | None = None
        self._present: Certificate | None = None
        """The node's certificate, if it is for the node's own key."""
        self._status = Status.NOT_STORED
        """What Vault knows of `_present`."""
        self.chosen: Certificate | None = None
        """The certificate that the node is to have. It stays None if check mode finds that a new one is due."""
        self.to_revoke: list[Entry] = []
        """The certificates that a rotation must revoke, once the new one is in place."""

    def examine(self, answer: Json, ask_again: Callable[[Json], Json]) -> None:
        """Check the node's answer. Have it make a new key if this is a rotation, or its certificate is revoked."""
        self._accept(answer)
        key = self._request.key if self._request and not answer.get("key_is_pending") else None
        # Another task of this run may just have rotated a key that this certificate shares.
        own_keys = {key, rotation.predecessor(key)} if key else set()
        found = Certificate.parse(str(answer.get("certificate")))
        if found and found.key in own_keys:
            self._present, self._status = found, self._pki.status(found)

        is_for_the_key = bool(self._present and self._present.key == key)
        must_rotate = self._rotate and not (key and rotation.is_new(key))
        if key and (must_rotate or (is_for_the_key and self._status is Status.REVOKED)):
            self._replace_key(key, ask_again)
        if self._check_mode or not (self._rotate and self._request):
            return

        new_key = self._request.key
        if must_rotate:
            rotation.remember(new_key, key)
        if must_rotate or (self._present and not is_for_the_key):
            rotation.remember_unrevoked(new_key, self._replaced(found))
        self.to_revoke = rotation.unrevoked(new_key)

    def due(self) -> Json | None:
        """Choose the certificate, and return what the node must install. None means that all is in place."""
        self.chosen = self._choose(self._request) if self._request else None
        if self.chosen and self.chosen is self._present and self._answer.get("in_place"):
            return None
        return {
            **self.question,
            "key_id": str(self._answer.get("key_id", "")),
            "chain": self.chosen.chain if self.chosen else "a new certificate, which check mode does not sign",
        }

    def entries(self) -> list[Entry]:
        """Return the registry's entries for the chosen certificate, and for a valid one that it replaces."""
        entries = []
        if self._present and not self._present.is_expired and self._is_from_vault(self._present):
            entries.append(self._entry(self._present, self._status))
        if self.chosen and self.chosen is not self._present:
            entries.append(self._entry(self.chosen, self._pki.status(self.chosen)))
        return entries

    def _accept(self, answer: Json) -> None:
        """Take an answer from the node, if its CSR passes. Check mode makes no key, so it may have no CSR."""
        self._answer = answer
        if self._check_mode and not answer.get("csr"):
            self._request = None
        else:
            self._request = checked_request(answer.get("csr"), self._names)

    def _replace_key(self, old_key: str, ask_again: Callable[[Json], Json]) -> None:
        """Have the node make a new key, and take its request for that one."""
        self._accept(ask_again({**self.question, "replace_key_id": str(self._answer.get("key_id"))}))
        if self._request and self._request.key == old_key:
            raise GatehouseError(
                "The node was asked for a new key, and offered its old one. Nothing was signed; distrust the node.",
                reason="forged_csr",
            )

    def _choose(self, request: Request) -> Certificate | None:
        """Return the present certificate if it may stay, and otherwise a new one."""
        kept = self._present if self._may_keep(request) else None
        if kept and kept.is_followed_by(self._pki.issuer()):
            return kept
        if self._check_mode:
            return None
        signed, issuer = self._pki.sign(request, self._names)
        # Where the role cannot be read, only a new certificate shows which issuer it uses.
        return kept if kept and kept.is_followed_by(issuer) else signed

    def _may_keep(self, request: Request) -> bool:
        """Tell whether the present certificate may stay, if its issuer is still the right one."""
        if not (self._present and self._present.still_serves(request, self._names)):
            return False
        # Without the registry nothing depends on the certificate's origin, so one that Vault does not store may stay.
        return self._is_from_vault(self._present) or (self._status is Status.NOT_STORED and not self._recorder)

    def _is_from_vault(self, present: Certificate) -> bool:
        """Tell whether Vault, or else the record, confirms that this very certificate was issued and is not revoked."""
        if self._status is Status.NOT_STORED:
            return any(present.is_same_as(entry.get("pem") or "") for entry in self._recorded())
        return self._status is Status.VALID

    def _replaced(self, found: Certificate | None) -> list[Entry]:
        """Return what a rotation revokes: the node's certificate, and the earlier ones that the record shows."""
        entries = {entry["serial_number"]: entry for entry in self._recorded()}
        if found and not found.is_expired and found.serial_number not in entries:
            # Vault checks its own signature before it revokes a certificate that it does not store.
            if self._present and self._status in (Status.VALID, Status.NOT_STORED):
                entries[found.serial_number] = self._entry(found, self._status)
            elif self._status is not Status.REVOKED:
                Display().warning(
                    f"The old certificate {found.serial_number} in {self._options['dest']} is not revoked, because "
                    "nothing shows that Vault issued it for this host's key."
                )
        return list(entries.values())

    def _recorded(self) -> list[Entry]:
        """Return the record's certificates for this file that are neither expired nor revoked."""
        entries = self._recorder.certificates() if self._recorder else []
        return [
            entry
            for entry in entries
            if entry.get("dest") == self._options["dest"] and entry["expiration"] > time.time() and not entry["revoked"]
        ]

    def _entry(self, certificate: Certificate, status: Status) -> Entry:
        """Return a certificate as the registry records it, which is all that a revocation needs."""
        return {
            "kind": "login" if "auth" in self._options else "tls",
            "auth": self._options.get("auth"),
            "mount": self._options["mount"].strip("/"),
            "dest": self._options["dest"],
            "serial_number": certificate.serial_number,
            "not_before": certificate.start,
            "expiration": certificate.expiration,
            # Vault revokes a certificate that it does not store only when it is shown the whole of it.
            "pem": certificate.pem if status is Status.NOT_STORED else None,
        }
