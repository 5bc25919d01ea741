# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""When a certificate of either kind is due."""

from __future__ import annotations

import time

RENEW_WITH_SHARE_LEFT = 1 / 3


def nears_expiry(start: float, end: float) -> bool:
    return end - time.time() <= (end - start) * RENEW_WITH_SHARE_LEFT
