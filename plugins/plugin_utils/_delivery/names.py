# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Checks the names that a TLS certificate is to hold, and writes them as OpenSSL does."""

from __future__ import annotations

import contextlib
import dataclasses
import ipaddress
import re
from collections.abc import Sequence

from .._util.errors import GatehouseError

LONGEST_COMMON_NAME = 64
NAME_TYPES = {
    "DNS": re.compile(r"([\w-]*\*[\w-]*\.)?[\w.-]+", re.ASCII),
    "email": re.compile(r"[\w.+-]+@[\w.-]+", re.ASCII),
}
# One word with a dot or an at sign inside, in any script. IDNA takes U+3002 for a dot too.
HOST_OR_MAILBOX = re.compile(r"\S+[.\u3002@]\S+")


@dataclasses.dataclass(frozen=True)
class Names:
    """Holds a certificate's common name and its alternative names, such as `DNS:web.example` and `IP:10.0.0.5`."""

    common: str
    alternative: tuple[str, ...] = ()

    def claims(self) -> set[str]:
        """Return all the names in one set, with the common name as `CN=NAME`."""
        return {f"CN={self.common}", *self.alternative}

    def __str__(self) -> str:
        return ", ".join(dict.fromkeys([self.common, *(name.partition(":")[2] for name in self.alternative)]))


def names_of(common_name: str, *others: str) -> Names:
    """Return checked names.

    The common name may be any text. If it names a host or a mailbox, it is also the first alternative name.
    """
    if not (0 < len(common_name) <= LONGEST_COMMON_NAME and common_name.isprintable()):
        raise GatehouseError(
            f"The common name {common_name!r} is not one line of 1 to {LONGEST_COMMON_NAME} characters. "
            "A longer name belongs among the alternative names."
        )
    if not common_name.isascii() and HOST_OR_MAILBOX.fullmatch(common_name):
        raise _unusable(common_name)
    for name in others:
        if not _typed(name):
            raise _unusable(name)
    typed = (_typed(name) for name in (common_name, *others))
    return Names(common_name, tuple(dict.fromkeys(name for name in typed if name)))


def names_of_task(common_name: str, alt_names: Sequence[str], ip_sans: Sequence[str]) -> Names:
    """Return the checked names of the task vault_certificate. Blank entries in its lists are ignored."""
    others = [name.strip() for name in alt_names if name.strip()]
    addresses = [address.strip() for address in ip_sans if address.strip()]
    for address in addresses:
        if not _typed(address).startswith("IP:"):
            raise GatehouseError(f"ip_sans holds {address!r}, which is no IP address. A name belongs in alt_names.")
    return names_of(common_name.strip(), *others, *addresses)


def _typed(name: str) -> str:
    """Return the name as `TYPE:NAME`, or an empty string if it cannot be an alternative name."""
    # Python takes any text after a percent sign for the zone of an IPv6 address.
    if "%" not in name:
        with contextlib.suppress(ValueError):
            return f"IP:{ipaddress.ip_address(name)}"
    for name_type, pattern in NAME_TYPES.items():
        if pattern.fullmatch(name):
            return f"{name_type}:{name}"
    return ""


def _unusable(name: str) -> GatehouseError:
    message = f"{name!r} cannot stand in a certificate. Give a host name in ASCII, an IP address or an email address."
    mailbox, at, host = name.rpartition("@")
    with contextlib.suppress(UnicodeError):
        encoded = host.encode("idna")
        # Python has the old IDNA rules, which turn some names into others: a sharp s becomes "ss".
        if encoded.decode("idna") == host.lower() and _typed(punycode := f"{mailbox}{at}{encoded.decode()}"):
            message += f" In punycode, this name is {punycode}."
    return GatehouseError(message)
