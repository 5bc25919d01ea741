# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The errors of Vault operations."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any, Literal

from .._util.errors import GatehouseError

Reason = Literal["not_found", "denied", "bad_token", "login_failed", "sealed", "unreachable", "conflict", "rejected"]


class VaultError(GatehouseError):
    """Reports a failed operation. The task's result gets `reason`, and the HTTP `status` that decided it, if any."""

    reason: Reason = "rejected"
    status: int | None = None

    def __init__(self, message: str, *, reason: Reason | None = None, status: int | None = None) -> None:
        self.reason, self.status = reason or self.reason, status or self.status
        super().__init__(message, reason=self.reason, status=self.status)

    def with_message(self, message: str) -> VaultError:
        """Return an error of the same class, reason and status, with another message."""
        return type(self)(message, reason=self.reason, status=self.status)


class AbsentError(VaultError):
    """Vault answered that the secret or field does not exist. A denial or an outage is never this error."""

    reason: Reason = "not_found"
    status = 404


class LoginRejectedError(VaultError):
    """Vault checked a login's credentials, and refused them."""

    reason: Reason = "login_failed"


class CancelledError(VaultError):
    """The task has timed out or was interrupted, so nothing more is sent for it."""

    def __init__(self, message: str = "The task has ended, so nothing more is sent for it.", **fields: Any) -> None:
        super().__init__(message, **fields)


class UnsentError(VaultError):
    """No connection was made, so Vault has not seen the call."""

    reason: Reason = "unreachable"


class UnansweredError(VaultError):
    """The call may have reached Vault, and no complete answer came back."""

    reason: Reason = "unreachable"


class UntrustedError(VaultError):
    """The server's TLS certificate is not trusted."""

    reason: Reason = "unreachable"


class ForbiddenAddressError(VaultError):
    """A setting, such as trusted_urls, forbids sending to an address. So nothing was sent there."""


class OversizeError(VaultError):
    """Data is larger, or nested more deeply, than one of our limits allows."""


class CheckModeStop(Exception):
    """Check mode has stopped an operation at a write. It is no VaultError, so that nothing catches it by accident."""


def is_cancellation(error: Exception) -> bool:
    """Tell whether an error concerns only the task that met it, and so must not be shared with other tasks."""
    return isinstance(error, CancelledError)


@contextlib.contextmanager
def with_advice(advice: Mapping[str, str]) -> Iterator[None]:
    """Add the remedy to an error that has a known one. `advice` maps words of Vault's error to the remedy."""
    try:
        yield
    except VaultError as error:
        for words, remedy in advice.items():
            if words.lower() in str(error).lower():
                raise error.with_message(f"{str(error).rstrip('.')}. {remedy}") from None
        raise
