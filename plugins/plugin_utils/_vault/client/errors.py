# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Vault's failures, and the redaction that every message about them passes through."""

from __future__ import annotations

import re
from collections.abc import Iterable

from ..._errors import GatehouseError

HIDDEN = "********"
# A credential that was typed where none belongs: a Vault token, a JWT, a URL's user and password, an option's value.
STRAY_CREDENTIAL = re.compile(
    r"\bhv[sbr]\.[\w.-]{8,}|\b[sb]\.[A-Za-z0-9]{24,}|\beyJ[\w-]+\.[\w.-]+|(?<=://)\S+(?=@)"
    r"|(?P<option>(?:token|password|secret_id|jwt|secret_key|client_secret|access_key)=)\S+"
)


class VaultError(GatehouseError):
    pass


class AbsentError(VaultError):
    """Vault answered, and the secret or field does not exist. A denial or an outage is never this."""


class RejectedError(VaultError):
    """Vault judged a login's credentials, and refused them."""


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
