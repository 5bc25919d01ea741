# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Vault's failures, and the redaction that every message about them passes through."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any, Literal

from .._util.errors import GatehouseError

HIDDEN = "********"
# A credential that was typed where none belongs: a Vault token, a JWT, a URL's user and password, an option's value.
STRAY_CREDENTIAL = re.compile(
    r"\bhv[sbr]\.[\w.-]{8,}|\b[sb]\.[A-Za-z0-9]{24,}|\beyJ[\w-]+\.[\w.-]+|(?<=://)\S+(?=@)"
    r"|(?P<option>(?:token|password|secret_id|jwt|secret_key|client_secret|access_key)=)\S+"
)


Reason = Literal["not_found", "denied", "bad_token", "login_failed", "sealed", "unreachable", "conflict", "rejected"]


class VaultError(GatehouseError):
    """A failed task has its `reason`, and its `status`: that of the HTTP reply which decided it, if one did."""

    reason: Reason = "rejected"
    status: int | None = None

    def __init__(self, message: str, *, reason: Reason | None = None, status: int | None = None) -> None:
        self.reason, self.status = reason or self.reason, status or self.status
        super().__init__(message, reason=self.reason, status=self.status)

    def saying(self, message: str) -> VaultError:
        """Return the same failure in other words."""
        return type(self)(message, reason=self.reason, status=self.status)


class AbsentError(VaultError):
    """Vault answered, and the secret or field does not exist. A denial or an outage is never this."""

    reason: Reason = "not_found"
    status = 404


class RejectedError(VaultError):
    """Vault judged a login's credentials, and refused them."""

    reason: Reason = "login_failed"


class GoneError(VaultError):
    """The task has timed out or was interrupted, so nothing more is sent for it."""

    def __init__(self, message: str = "The task has ended, so nothing more is sent for it.", **fields: Any) -> None:
        super().__init__(message, **fields)


class UnsentError(VaultError):
    """No connection was made, so Vault has not seen the call."""

    reason: Reason = "unreachable"


class UnansweredError(VaultError):
    """The call may have reached Vault, and no whole answer came back."""

    reason: Reason = "unreachable"


class UntrustedError(VaultError):
    """The server's certificate is not trusted."""

    reason: Reason = "unreachable"


class OversizeError(VaultError):
    """Data is larger or deeper than a limit of ours."""


class HeldBackError(Exception):
    """Check mode has stopped a write. It is no VaultError, so that no operation handles it by accident."""


def redact(message: str) -> str:
    return STRAY_CREDENTIAL.sub(lambda found: (found["option"] or "") + HIDDEN, message)


def without(text: str, secrets: Iterable[str]) -> str:
    """Remove secrets from a server's text, which may quote what it was sent. A short one counts only as a word."""
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        text = (
            text.replace(secret, HIDDEN)
            if len(secret) > 5
            else re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", HIDDEN, text)
        )
    return text
