# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Adds the remedy to those of an engine's refusals that have a known one."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping

from ..errors import VaultError


@contextlib.contextmanager
def advising(advice: Mapping[str, str]) -> Iterator[None]:
    """`advice` maps some of Vault's words to what the user should change."""
    try:
        yield
    except VaultError as error:
        for words, remedy in advice.items():
            if words.lower() in str(error).lower():
                raise error.saying(f"{str(error).rstrip('.')}. {remedy}") from None
        raise
