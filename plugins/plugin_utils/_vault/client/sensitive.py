# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Chooses the values that Ansible is asked to mask."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from .calls import Json, leaves

# Mostly the end of a name decides: `api_key` holds a secret, and `key_type` or `token_policies` ordinary words.
SECRET_NAME = re.compile(
    r"password|passwd|passphrase"
    r"|(?:(?<![a-z])(?:pass|pw)|pwd|secret|secret.?id|token|(?<!public)(?<!public.)key|credential)s?"
    r"(?:[\W_]?(?:b64|base|data|hex|json|pem|value))?[\W\d_]*$",
    re.IGNORECASE,
)


def texts(value: Any) -> list[str]:
    return [str(leaf) for leaf in leaves(value) if leaf is not None and not isinstance(leaf, bool)]


def in_data(data: Any, mask: str) -> Iterator[str]:
    if mask == "all":
        yield from texts(data)
    elif mask == "auto" and isinstance(data, dict):
        for name, value in data.items():
            yield from texts(value) if SECRET_NAME.search(name) else in_data(value, mask)
    elif mask == "auto" and isinstance(data, list):
        for value in data:
            yield from in_data(value, mask)


def credentials_in(body: Json) -> list[str]:
    """Return the credentials that Vault has issued in a reply, which are masked whatever `mask` says."""
    places = (("auth", "client_token"), ("wrap_info", "token"), ("data", "secret_id"))
    found = [body[part].get(name) for part, name in places if isinstance(body.get(part), dict)]
    # sys/init, sys/rekey and sys/generate-root answer without an envelope. Elsewhere, `keys` alone is a list of names.
    found += [body.get(name) for name in ("root_token", "encoded_token", "otp")]
    for name in ("keys", "recovery_keys"):
        if f"{name}_base64" in body:
            found += [body.get(name), body[f"{name}_base64"]]
    return texts(found)
