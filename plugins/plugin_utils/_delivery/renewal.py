# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Decides when a certificate is due for renewal. The rule is the same for TLS and for ssh host certificates."""

from __future__ import annotations

import time

RENEW_WITH_SHARE_LEFT = 1 / 3


def nears_expiry(start: float, end: float) -> bool:
    """Tell whether a certificate that is valid from `start` to `end` is in the last third of its life."""
    return end - time.time() <= (end - start) * RENEW_WITH_SHARE_LEFT
