# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Hides secrets from Ansible's output, on the cores that can (2.22 and newer)."""

from __future__ import annotations

import sys
from collections.abc import Iterable

# Core masks a secret wherever it occurs, so a short one would blot out parts of ordinary words.
SHORTEST = 6


def mask(values: Iterable[object]) -> None:
    # A core that masks has loaded this module already, and a failing import would be paid for in every worker.
    if secrets := sys.modules.get("ansible.module_utils.secrets"):
        secrets.register_secrets(
            [value for value in values if isinstance(value, str) and len(value.strip()) >= SHORTEST]
        )
