# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The error with which a node is refused, and the reasons that a play can test for."""

from __future__ import annotations

from typing import Literal

from .errors import GatehouseError

Reason = Literal[
    "no_instance_credentials",
    "malformed_proof",
    "body_mismatch",
    "sts_rejected",
    "clock_skew",
    "wrong_partition",
    "wrong_account",
    "not_a_role",
    "role_not_allowed",
    "not_an_instance",
    "instance_not_found",
    "instance_not_running",
    "profile_mismatch",
    "host_mismatch",
    "aws_unavailable",
    "withdrawn",
]


class Refusal(GatehouseError):
    """Refuses a node. The message says what was expected, what was found and what to do."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message, reason=reason)


def printable(text: object, limit: int = 400) -> str:
    """Shorten text from an untrusted source, and replace the control characters that a terminal would act on."""
    return "".join(character if character.isprintable() else " " for character in str(text)[:limit]).strip()
