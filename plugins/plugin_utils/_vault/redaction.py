# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Decides what is secret, for masking, diffs and error messages alike.

A value is secret if its name says so (`is_secret_name`). Any other text can have a secret within it, as a connection
string has (`secrets_in_text`). The rest of this file applies those two rules.
"""

from __future__ import annotations

import json
import re
import urllib.parse
from collections.abc import Iterable, Iterator
from typing import Any

from .._util.json_values import Json, leaves, same_json

HIDDEN = "********"

# The patterns for names match snake case. Mostly a name's end decides: `api_key` is secret, and `key_type` is not.
# These words may follow that end. They say how a value is encoded, or which of several it is.
NAME_SUFFIXES = r"""
    (_?(b64|base|data|hex|json|material|pem|value))?
    (_(old|new|previous|current|next|prod|production|staging|dev|test|admin|ro|rw|v))? [\d_]* $
"""
SECRET_NAME = re.compile(
    r"""
    pass_?(word|wd|phrase|code) | (api|secret)_?key
    | ( (?<!by)(?<!com)pass | pwd? | (?<![a-z])(pin|psk|pat|sig) | secret | (secret|role)_?id | token | jwt
      | (?<![a-z])cred | credential | hash | bundle | authorization | service_?account | account_?json
      | key | keytab | keystore | kubeconfig | dockerconfig | id_(rsa|ecdsa|ed25519) | p12 | pfx
      | seed | barcode | recovery_?code | plaintext
      ) s?
    """
    + NAME_SUFFIXES,
    re.VERBOSE,
)
# These only look secret. They are public, or they describe a secret.
HARMLESS_NAME = re.compile(
    r"_(request|response|managed)_keys$ | _(policy|type|length|ttl|authentication)$ | pub(lic)?_?keys?" + NAME_SUFFIXES,
    re.VERBOSE,
)

# Each pattern below that finds a secret has it in the last group that takes part in the match.
URL_PASSWORD = re.compile(
    r"""
    ://[^\s/:\[]{0,256}:
    (?: (?!\d+[\s/?,]) ([^\s/][^\n/]{0,256})  # It may hold a space, unless it begins like a port.
      | ([^\s/]{1,4096})
      | (?!\d+/) ([^\s@]{1,256})              # It may hold a slash, on the same condition.
    )@
    """,
    re.VERBOSE,
)
SECRET_IN_TEXT = re.compile(
    r"""
    # A DSN, such as user:PASSWORD@tcp(host). Its password may hold a space if the DSN is the whole text.
      \A (?!mailto:) [\w.{}%@+-]{1,128} : (?!\s|//) ((?:(?!://).){1,256}) @(?!sha256:)
    | (?<![^\s"'`=]) (?!mailto:) [\w.{}%@+-]{1,128} : (?!//) ((?:(?!://)\S){1,256}) @(?!sha256:)
    # Oracle's DSN: user/PASSWORD@host:1521
    | \A [\w{}]{1,128} / (?: "([^"\n]{1,256})" | (\S{1,256}) ) @[\w.-]*[:/(]
    # A token in place of a URL's user, and a header
    | \b https?:// ([\w.~%-]{20,256}) @
    | \b Authorization:[ ] (?:Bearer|Basic) [ ] ([^\s"']+)
    # SQL
    | \b (?i: password (?:\s+for\s+\S+\s*=)? | identified \s+ (?:with\s+\S+\s+)? by ) [\s(]+
      (?: [EN]?'((?:[^'\n]|'')+)' | "([^"\n]+)" | \$\$(.{1,256}?)\$\$ )
    | \b (?: IDENTIFIED \s+ BY | (?i: (?:create|alter) \s+ user \s+ \S+ \s+ identified \s+ by ) ) \s+ ([^\s;'"]+)
    # A private key, a Vault token, a JWT, a key of age
    | (-----BEGIN[A-Z ]*PRIVATE[ ]KEY (?s:.*?) (?:-----END[A-Z ]*-----|\Z))
    | \b (hv[sbr]\.[\w.-]{8,} | [sb]\.[A-Za-z0-9]{24,} | eyJ[\w-]{1,4096}\.[\w.-]+ | AGE-SECRET-KEY-\w+)
    """,
    re.VERBOSE,
)
# A name that is given a value. The group is the name, and `ASSIGNED_VALUE` finds where the value ends.
ASSIGNMENT = re.compile(
    r"""
      (?<![\w.-]) ([\w.-]{1,64}) [ \t]* = [ \t]*            # A connection string, a query or a shell
    | ["'] ([\w.-]{1,64}) ["'] \s* (?::|=>) \s* (?=["'])    # JSON or PHP
    | ^ [ \t]* (?:-[ ])? ([\w.-]{1,64}) ::? [ \t]+          # YAML or LDIF
    | (?<=\n) ([\w.-]{1,64}) (?:;[\w-]+)? ::? [ \t]*        # LDIF needs no space, and its name can have an option.
    """,
    re.VERBOSE | re.MULTILINE,
)
ASSIGNED_VALUE = r"""(?xm)
      ( \{\{.{0,256}?\}\} | %7B%7B\w+%7D%7D ) (?![^\s;&,%])
    | '((?:\\.|''|[^'\\\n])*)' | "((?:\\.|""|[^"\\\n])*)" | \{([^{}\n]{1,256})\}(?=;|$)
    # A block of YAML, and a folded line of LDIF
    | [|>][+-]? \r?\n (?P<indent>[ ]+) (.* (?:\n(?P=indent).*)*)
    | ([\w+/={}]+ (?:\r?\n[ ][\w+/=]+(?=\r?$))+)
    # Without quotes, it ends at the next name, at the end of the line, or at the quote that closes the whole text.
    | (?![;&]) (.{1,256}?)
      (?= (?:[;& ]|%20) [ ]? [\w.-]+= | ;[ ]? (?:[A-Z][\w ]+|user[ ]id)= | ;?\r?$ | ["'`][\s.,:] )
    | ([^\s;&]+)
"""
# In these forms a value has an end of its own. The groups are the name and the value.
NAMED_VALUES = (
    re.compile(r"<([\w.-]{1,64})>([^<]{1,256})</"),  # XML
    re.compile(r"(?<!\S)--([\w-]{1,64}) +([^\s-]\S*)"),  # A command line
    re.compile(r'"([\w.-]{1,64})": ?(\d+)'),  # A number in JSON
    re.compile(r'\\"([\w.-]{1,64})\\": ?\\"(.{0,256}?)\\"'),  # JSON within JSON
    re.compile(r"""[{,] ?([\w.-]{1,64}): ["']?([^,{}\n"']{1,256})(?=[^{}\n]{0,256}\})"""),  # YAML in braces
)
# A placeholder that Vault fills in, such as `{{password}}`; a flag; or nothing. Quotes in braces hold a literal.
NO_SECRET = re.compile(r"(\{\{|%7B%7B)[\w .|]*(\}\}|%7D%7D)|(?i:true|false)|")

# In a message, a URL's user is hidden too, since people put a token there.
URL_USER = r"(?<=://)\S+(?=@)"
# These fields say what a thing is or may do, so an error that quotes them is of use, and harmless.
DESCRIPTIVE_NAME = (
    r"(?:type|name|san|domain|policy|policies|role|path|format|method|algorithm|principal|cidr|version|usage|bit"
    r"|extension|alias|visibility|ref|mount|scope|audience|^cas)e?s?$"
)
QUANTITY_NAME = r"(?:ttl|period|duration|interval|increment|uses|length|after|timeout)$"


# The two rules


def is_secret_name(name: str) -> bool:
    """Tell whether a field of this name holds a secret. `apiKey`, `API-KEY` and `api_key` are the same name."""
    snake_case = re.sub(r"(?<=[a-z])(?=[A-Z])|\W", "_", name).lower()
    return bool(SECRET_NAME.search(snake_case)) and not HARMLESS_NAME.search(snake_case)


def secrets_in_text(text: str) -> list[str]:
    """Return the secrets within a text, such as the password in a URL, a connection string, an LDIF or SQL."""
    return [text[start:end] for start, end in _secret_spans(text)]


def _secret_spans(text: str) -> list[tuple[int, int]]:
    """Return where each secret in a text starts and ends, in order. Two of them can overlap."""
    matches = [*URL_PASSWORD.finditer(text), *SECRET_IN_TEXT.finditer(text)]
    matches += [match for pattern in NAMED_VALUES for match in pattern.finditer(text) if is_secret_name(match[1])]
    position = 0
    while assignment := ASSIGNMENT.search(text, position):
        position = assignment.end()
        name = assignment[_group(assignment)]
        if is_secret_name(name) and (value := re.compile(ASSIGNED_VALUE).match(text, position)):
            matches.append(value)
            position = value.end()
    spans = {match.span(_group(match)) for match in matches}
    return sorted((start, end) for start, end in spans if not NO_SECRET.fullmatch(text, start, end))


def _group(match: re.Match[str]) -> int:
    """Return the number of the last group that took part in a match."""
    return match.lastindex or 0


# Values for Ansible to mask


def texts(value: Any) -> list[str]:
    """Return each string and number in a value, as text."""
    return [str(leaf) for leaf in leaves(value) if leaf is not None and not isinstance(leaf, bool)]


def in_data(data: Any, mask: str) -> Iterator[str]:
    """Yield the values in some data that the setting `mask` chooses."""
    if mask == "all":
        yield from texts(data)
    if mask != "none":
        yield from _secrets_in(data)


def _secrets_in(value: Any) -> Iterator[str]:
    """Yield each value that has a secret name, and each secret within a text, at any depth."""
    if isinstance(value, dict):
        for name, item in value.items():
            if is_secret_name(name):
                yield from texts(item)
            yield from _secrets_in(item)
    elif isinstance(value, list):
        for item in value:
            yield from _secrets_in(item)
    elif isinstance(value, str):
        yield from secrets_in_text(value)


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
    return [match[_group(match)] for match in URL_PASSWORD.finditer(text)]


# Diffs and results


def hide_secrets(value: Any, placeholder: str = HIDDEN, *, is_secret: bool = False) -> Any:
    """Return a value with the placeholder for each secret in it. `is_secret` says that the whole value is one.

    A text with a secret within it is replaced as a whole, since we may be wrong about where that secret ends.
    """
    if value in (None, "") or isinstance(value, bool):
        return value
    if is_secret or (isinstance(value, str) and secrets_in_text(value)):
        return placeholder
    if isinstance(value, dict):
        return {name: hide_secrets(item, placeholder, is_secret=is_secret_name(name)) for name, item in value.items()}
    if isinstance(value, list):
        return [hide_secrets(item, placeholder) for item in value]
    return value


def diff_of_keys(path: str, before: Json | None, after: Json | None) -> Json:
    """Return a diff for Ansible that shows which keys change, and no values."""

    def outline(side: Json, other: Json, label: str) -> str:
        kept = {key for key in side.keys() & other.keys() if same_json(side[key], other[key])}
        return "".join(f"{key}: ({'unchanged' if key in kept else label})\n" for key in sorted(side))

    old, new = before or {}, after or {}
    return diff_with_headers(path, {"before": outline(old, new, "old value"), "after": outline(new, old, "new value")})


def diff_with_headers(path: str, sides: Json) -> Json:
    """Return a diff with the path as the header of both its sides."""
    return {**sides, "before_header": path, "after_header": path}


def replace_url_passwords(text: str, replacement: str) -> str:
    """Return a text with the replacement for the password of each URL in it."""
    return _replace_spans(text, [match.span(_group(match)) for match in URL_PASSWORD.finditer(text)], replacement)


# Messages


def redact(message: str) -> str:
    """Hide the secrets within an error or a warning. They get there in Vault's words, or typed into a path."""
    return re.sub(URL_USER, HIDDEN, _replace_spans(message, _secret_spans(message), HIDDEN))


def in_request(body: Any, name: str = "") -> Iterator[str]:
    """Yield the values of a request's body that no message may show: all but those that are plainly harmless."""
    if isinstance(body, dict) and not is_secret_name(name):
        for key, value in body.items():
            yield from in_request(value, key)
        return
    for text in texts(body):
        yield from secrets_in_text(text)
        is_harmless = re.search(DESCRIPTIVE_NAME, name) or (re.search(QUANTITY_NAME, name) and re.match(r"-?\d", text))
        if is_secret_name(name) or not is_harmless:
            yield text


def without(text: str, secrets: Iterable[str]) -> str:
    """Remove secrets from a server's text, which may quote what it was sent. A short one counts only as a word."""
    spellings = {spelling for secret in secrets if secret for spelling in _spellings(secret)}
    for secret in sorted(spellings, key=len, reverse=True):
        if len(secret) > 5:
            text = text.replace(secret, HIDDEN)
        else:
            text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", HIDDEN, text)
    return text


def _spellings(secret: str) -> list[str]:
    """Return a secret as it is, with the escapes of a quoted string, and with those of a URL."""
    quoted = [json.dumps(secret, ensure_ascii=is_ascii)[1:-1] for is_ascii in (True, False)]
    in_url = urllib.parse.quote(secret, safe="", errors="replace")
    return [secret, *quoted, in_url, in_url.replace("%20", "+")]


def _replace_spans(text: str, spans: Iterable[tuple[int, int]], replacement: str) -> str:
    """Replace spans that are in order. Those that overlap get one replacement."""
    pieces, position = [], 0
    for start, end in spans:
        if start >= position:
            pieces += [text[position:start], replacement]
        position = max(position, end)
    return "".join(pieces) + text[position:]
