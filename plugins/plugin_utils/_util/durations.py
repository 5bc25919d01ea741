# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Reads durations as Vault writes them, such as `90`, `1h30m` or `3d`."""

from __future__ import annotations

import re

UNITS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600, "d": 86400}
NUMBER = re.compile(r"-?[0-9]{1,30}(\.[0-9]+)?")
PART = re.compile(r"([0-9]+(?:\.[0-9]+)?)(ns|us|ms|s|m|h|d)")
LONGEST_TEXT = 64
# Vault takes seconds, days, or Go's units. It does not take days together with other units.
VAULT_TAKES = re.compile(r"|[+-]?([\d.]+d?|([\d.]+(ns|us|µs|μs|ms|s|m|h))+)")
# How Go prints a duration, such as `1h0m0s`. Some fields read back so, whatever was written.
GO_PRINTS = re.compile(r"(\d+h)?(\d+m)?[\d.]+m?s")


def seconds_in(text: str) -> float | None:
    """Return the seconds that a duration stands for, or None if the text is no duration. A bare number is seconds."""
    if NUMBER.fullmatch(text):
        return float(text) if "." in text else int(text)
    if not text or len(text) > LONGEST_TEXT or PART.sub("", text):
        return None
    return sum(float(amount) * UNITS[unit] for amount, unit in PART.findall(text))
