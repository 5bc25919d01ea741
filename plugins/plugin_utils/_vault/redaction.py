# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Chooses the values that Ansible is asked to mask."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any

from .._util.json_values import Json, leaves

HIDDEN = "********"
# A credential that was typed where none belongs: a Vault token, a JWT, a URL's user and password, an option's value.
STRAY_CREDENTIAL = re.compile(
    r"\bhv[sbr]\.[\w.-]{8,}|\b[sb]\.[A-Za-z0-9]{24,}|\beyJ[\w-]+\.[\w.-]+|(?<=://)\S+(?=@)"
    r"|(?P<option>(?:token|password|secret_id|jwt|secret_key|client_secret|access_key)=)\S+"
)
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


def passwords_in_urls(text: str) -> list[str]:
    """Return the password of each URL in a text."""
    return re.findall(r"://[^/:]*:([^/]*)@", text)


def redact(message: str) -> str:
    return STRAY_CREDENTIAL.sub(lambda found: (found["option"] or "") + HIDDEN, message)


def without(text: str, secrets: Iterable[str]) -> str:
    """Remove secrets from a server's text, which may quote what it was sent. A short one counts only as a word."""
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        text = (
            text.replace(secret, HIDDEN)
            if len(secret) > 5
            else re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", HIDDEN, text)
        )
    return text
