# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Trust in a host CA: its public keys, the name that it vouches for, and the known_hosts file that tells ssh so."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Callable
from pathlib import Path

from ...module_utils._proof import HOST_KEY
from .._ansible.broker import run_directory
from .._util.errors import GatehouseError

FILE_PREFIX = "host-ca-"
WANTED = "Give the public key that `vault read -field=public_key ssh/config/ca` prints, or a file that holds it."


def principal(instance_id: str, domain: str) -> str:
    """ssh looks for a name in lower case. Vault would take a comma for the start of another name."""
    if not re.fullmatch(r"[\w-]+(\.[\w-]+)*", plain := domain.strip().strip(".").lower(), re.ASCII):
        raise GatehouseError(f"The domain of host certificates is {domain!r}. Give a name such as nodes.example.")
    return f"{instance_id}.{plain}"


def read_keys(host_ca: str, find: Callable[[str], str]) -> list[str]:
    """Return the keys in a text, or in the file that it names. No error quotes either, which may be a private key."""
    text = host_ca.strip()
    if "\n" not in text and not HOST_KEY.match(text):
        try:
            text = Path(find(text)).read_text(encoding="utf-8-sig")
        except (OSError, ValueError):
            raise GatehouseError(f"host_ca is neither a public key nor a readable file. {WANTED}") from None
    lines = [words for line in text.splitlines() if (words := line.split()) and not words[0].startswith("#")]
    keys = sorted({" ".join(words[:2]) for words in lines})
    if not keys or not all(map(HOST_KEY.fullmatch, keys)):
        raise GatehouseError(f"host_ca holds something other than OpenSSH public keys, one to a line. {WANTED}")
    return keys


def known_hosts_file(keys: list[str]) -> str:
    """Return a file that trusts those CAs, and lasts as long as the run. Its name stands for its content."""
    text = "".join(f"@cert-authority * {key}\n" for key in keys)
    path = Path(run_directory(), FILE_PREFIX + hashlib.sha256(text.encode()).hexdigest())
    if not path.exists():
        draft = path.with_suffix(f".{os.getpid()}")
        draft.write_text(text)
        draft.replace(path)
    return str(path)


def is_known_hosts_file(path: str) -> bool:
    return path.startswith(os.path.join(run_directory(), FILE_PREFIX))
