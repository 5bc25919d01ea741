# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Trust in a CA for host certificates: its public keys, the name that it signs, and the known_hosts file for ssh."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from ...module_utils._proof import HOST_KEY
from .._ansible.broker import run_directory
from .._util.errors import GatehouseError
from .._util.files import write_atomically

FILE_PREFIX = "host-ca-"
DOMAIN = re.compile(r"[\w-]+(\.[\w-]+)*", re.ASCII)
HOST_CA_ADVICE = (
    "Give the public key that `vault read -field=public_key ssh/config/ca` prints, or a file that holds it."
)


def principal(node_id: str, domain: str) -> str:
    """Return the one name that a node's host certificate is for.

    It is in lower case, because ssh looks for it so. The domain is checked, because Vault would take a comma in it
    for the start of a second name.
    """
    normalized = domain.strip().strip(".").lower()
    if not DOMAIN.fullmatch(normalized):
        raise GatehouseError(f"The domain of host certificates is {domain!r}. Give a name such as nodes.example.")
    return f"{node_id}.{normalized}"


def read_keys(host_ca: str, find: Callable[[str], str]) -> list[str]:
    """Return the public keys of the option `host_ca`, which holds either the keys or the name of their file.

    `find` turns that name into a path. No error quotes the text, since it may be a private key, given by mistake.
    """
    text = host_ca.strip()
    if "\n" not in text and not HOST_KEY.match(text):
        try:
            text = Path(find(text)).read_text(encoding="utf-8-sig")
        except (OSError, ValueError):
            raise GatehouseError(f"host_ca is neither a public key nor a readable file. {HOST_CA_ADVICE}") from None
    lines = [line.split() for line in text.splitlines()]
    keys = sorted({" ".join(words[:2]) for words in lines if words and not words[0].startswith("#")})
    if not keys or not all(HOST_KEY.fullmatch(key) for key in keys):
        raise GatehouseError(f"host_ca holds something other than OpenSSH public keys, one to a line. {HOST_CA_ADVICE}")
    return keys


def known_hosts_file(keys: list[str], revoked: Iterable[str] = ()) -> str:
    """Return the path of a known_hosts file that trusts those CAs, except for the `revoked` host keys.

    The file lasts as long as the run. Its name is a hash of its content, so that the same keys always give the
    same ssh arguments.
    """
    lines = [f"@cert-authority * {key}\n" for key in keys] + [f"@revoked * {key}\n" for key in sorted(revoked)]
    content = "".join(lines).encode()
    path = os.path.join(run_directory(), FILE_PREFIX + hashlib.sha256(content).hexdigest())
    if not os.path.exists(path):
        write_atomically(path, content)
    return path


def is_known_hosts_file(path: str) -> bool:
    """Tell whether `known_hosts_file` gave this path, in this run."""
    return path.startswith(os.path.join(run_directory(), FILE_PREFIX))
