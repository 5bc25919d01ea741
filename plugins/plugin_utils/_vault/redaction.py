# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Chooses the values that Ansible is asked to mask."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from .http.messages import Json, leaves

# Mostly the end of a name decides: `api_key` holds a secret, and `key_type` or `token_policies` ordinary words.
SECRET_NAME = re.compile(
    r"password|passwd|passphrase"
    r"|(?:(?<![a-z])(?:pass|pw)|pwd|secret|secret.?id|token|(?<!public)(?<!public.)key|credential)s?"
    r"(?:[\W_]?(?:b64|base|data|hex|json|pem|value))?[\W\d_]*$",
    re.IGNORECASE,
)
# Fields that say what a thing is or may do. What any other field holds is taken for a secret when Vault quotes it.
PLAIN_NAME = re.compile(
    r"(?:type|name|san|domain|policy|policies|role|path|format|method|algorithm|principal|cidr|version|usage|bit"
    r"|extension|alias|visibility|ref|mount|scope|audience|^cas)e?s?$"
)
QUANTITY_NAME = re.compile(r"(?:ttl|period|duration|interval|increment|uses|length|after|timeout)$")
URL_PASSWORD = re.compile(r"://[^\s/:@]*:([^\s/]+)@")


def texts(value: Any) -> list[str]:
    return [str(leaf) for leaf in leaves(value) if leaf is not None and not isinstance(leaf, bool)]


def in_data(data: Any, mask: str) -> Iterator[str]:
    if mask == "all":
        yield from texts(data)
        yield from in_data(data, "auto")
    elif mask == "auto" and isinstance(data, dict):
        for name, value in data.items():
            yield from texts(value) if SECRET_NAME.search(name) else ()
            yield from in_data(value, mask)
    elif mask == "auto" and isinstance(data, list):
        for value in data:
            yield from in_data(value, mask)
    elif mask == "auto" and isinstance(data, str):
        yield from URL_PASSWORD.findall(data)


def in_request(body: Any, name: str = "") -> Iterator[str]:
    """Return those values of a request's body that no message may show."""
    if isinstance(body, dict) and not SECRET_NAME.search(name):
        for key, value in body.items():
            yield from in_request(value, key)
        return
    for text in texts(body):
        yield from URL_PASSWORD.findall(text)
        is_plain = PLAIN_NAME.search(name) or (QUANTITY_NAME.search(name) and re.match(r"-?\d", text))
        if SECRET_NAME.search(name) or not is_plain:
            yield text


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
