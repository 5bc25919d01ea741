# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Parses a node's proof, which has the format of a kOps token, into the request that the controller sends to STS.

The token supplies only the values of known fields. The controller chooses where the request goes and what it asks. So a
node cannot aim it at another server, or make STS read it differently than we do.
"""

from __future__ import annotations

import base64
import dataclasses
import json
import re
from collections.abc import Collection, Iterable
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

from ...module_utils._proof import CONTENT_TYPE, HASH_HEADER, STS_BODY, V1_PREFIX
from .._util.refusal import Refusal

LIMIT = 64 * 1024
V2_PREFIX = "x-aws-sts-v2 "

ACTION = dict(parse_qsl(STS_BODY))
PRESIGNED = {f"X-Amz-{name}" for name in ("Algorithm", "Credential", "Date", "SignedHeaders", "Signature")}
# X-Amz-Expires is optional: kOps signs with Go's SDK, which leaves it out, and STS ignores it.
OPTIONAL_PRESIGNED = {"X-Amz-Expires", "X-Amz-Security-Token"}
V1_HEADERS = {"authorization", "x-amz-date", HASH_HEADER}
# AWS's SDKs add these headers to a request, and may sign them.
SDK_HEADERS = {"host", "user-agent", "amz-sdk-invocation-id", "amz-sdk-request"}
AUTHORIZATION = re.compile(
    r"AWS4-HMAC-SHA256 Credential=[\w/-]+, ?SignedHeaders=([a-z0-9;-]+), ?Signature=[0-9a-f]{64}"
)


@dataclasses.dataclass(frozen=True, repr=False)
class SignedRequest:
    """Holds a GetCallerIdentity request that a node has signed. It is a credential, so it has no repr."""

    method: str
    url: str
    headers: dict[str, str]
    body: str
    signed_at: str


def malformed(fault: str) -> Refusal:
    """Return the refusal for a malformed proof. `fault` must not quote the token, which is a credential."""
    return Refusal(
        "malformed_proof",
        f"Expected one signed GetCallerIdentity request as proof, but {fault}. "
        "Distrust the sender, unless the proof was damaged on its way.",
    )


def check_size(*parts: str) -> None:
    """Refuse a proof whose parts together are over the size limit."""
    if sum(map(len, parts)) > LIMIT:
        raise malformed(f"it is over {LIMIT // 1024} KiB")


def read_token(token: str, body_hash: str, sts_url: str) -> SignedRequest:
    """Return the request in a token, if it was signed for the body with that hash.

    `sts_url` is the controller's STS endpoint, as `SCHEME://HOST/`.
    """
    check_size(token)
    if token.startswith(V1_PREFIX):
        request = _version_1(_decode(token.removeprefix(V1_PREFIX)), sts_url)
    elif token.startswith(V2_PREFIX):
        request = _version_2(_decode(token.removeprefix(V2_PREFIX)), sts_url)
    else:
        raise malformed(f"it starts with neither '{V1_PREFIX}' nor '{V2_PREFIX}'")
    if not re.fullmatch(r"[0-9]{8}T[0-9]{6}Z", request.signed_at):
        raise malformed("its date is unreadable")
    if request.headers[HASH_HEADER] != body_hash:
        raise Refusal(
            "body_mismatch",
            "Expected a proof of this challenge, but it was made for another body or nonce. "
            "Give a token its body byte for byte; distrust a host, which is replaying or altering a proof.",
        )
    return request


def _version_1(fields: Any, sts_url: str) -> SignedRequest:
    """Parse a version 1 token, which holds the headers of a signed POST."""
    fixed = {"host": urlsplit(sts_url).netloc, "content-type": CONTENT_TYPE, "content-length": str(len(STS_BODY))}
    headers = _headers(fields, fixed, required=V1_HEADERS, optional={"x-amz-security-token"})
    if not (match := AUTHORIZATION.fullmatch(headers["authorization"])):
        raise malformed("its Authorization header is unreadable")
    _check_signed(match[1], headers)
    return SignedRequest("POST", sts_url, headers, STS_BODY, headers["x-amz-date"])


def _version_2(fields: Any, sts_url: str) -> SignedRequest:
    """Parse a version 2 token, which holds a presigned URL with its method and headers."""
    _check_names("fields", fields, required={"url", "method", "headers"})
    if fields["method"] not in ("GET", "POST"):
        raise malformed("its method is neither GET nor POST")
    base, _mark, query = _text(fields["url"]).partition("?")
    if base != sts_url or "#" in query:
        raise malformed(f"its URL is not the controller's STS endpoint, {sts_url}")
    try:
        parameters = _unique(parse_qsl(query, keep_blank_values=True, strict_parsing=True, errors="strict"))
    except ValueError:
        raise malformed("its URL is unreadable") from None
    _check_names("URL parameters", parameters, required={*ACTION, *PRESIGNED}, optional=OPTIONAL_PRESIGNED)
    if ACTION.items() - parameters.items():
        raise malformed("it is for another action")

    headers = _headers(fields["headers"], {"host": urlsplit(sts_url).netloc}, required={HASH_HEADER})
    _check_signed(parameters["X-Amz-SignedHeaders"], headers)
    url = f"{sts_url}?{urlencode(parameters, quote_via=quote)}"
    return SignedRequest(fields["method"], url, headers, "", parameters["X-Amz-Date"])


def _decode(text: str) -> Any:
    """Return the JSON that a token holds in base64."""
    try:
        return json.loads(base64.b64decode(text, validate=True).decode(), object_pairs_hook=_unique)
    except ValueError:
        raise malformed("it is not JSON in base64") from None
    except RecursionError:
        raise malformed("it is nested deeper than the three levels of a token") from None


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Return the pairs as a dict. Refuse a repeated name, since two parsers could pick different values."""
    if len({name.lower() for name, _value in pairs}) < len(pairs):
        raise malformed("it holds a field twice")
    return dict(pairs)


def _headers(fields: Any, fixed: dict[str, str], required: set[str], optional: Iterable[str] = ()) -> dict[str, str]:
    """Return the token's headers in lower case, with the `fixed` ones. It may repeat those, but not change them."""
    if not isinstance(fields, dict) or not all(isinstance(each, list) and len(each) == 1 for each in fields.values()):
        raise malformed("its headers do not have one value each")
    headers = {name.lower(): _text(value) for name, (value,) in fields.items()}
    _check_names("headers", headers, required, {*fixed, *SDK_HEADERS, *optional})
    for name, value in fixed.items():
        if headers.setdefault(name, value) != value:
            raise malformed(f"its {name} is not {value}")
    return headers


def _check_names(what: str, fields: Any, required: set[str], optional: Collection[str] = ()) -> None:
    """Refuse an object that lacks a required name, or has one that is neither required nor optional."""
    if not isinstance(fields, dict):
        raise malformed("it is not a JSON object")
    if missing := required - fields.keys():
        raise malformed(f"its {what} lack {', '.join(sorted(missing))}")
    if fields.keys() - {*required, *optional}:
        raise malformed(f"it has unexpected {what}")


def _check_signed(signed_headers: str, headers: dict[str, str]) -> None:
    """Refuse a signature that does not cover the body's hash, or that covers a missing header."""
    signed = set(signed_headers.split(";"))
    if HASH_HEADER not in signed:
        raise malformed("the body's hash is not among its signed headers")
    if not signed <= headers.keys():
        raise malformed("it signs a header that it lacks")


def _text(value: Any) -> str:
    """Return a value if it is one line of printable ASCII, which cannot start another header."""
    if not isinstance(value, str) or not re.fullmatch(r"[!-~][ -~]*", value):
        raise malformed("it holds a value that is not one line of text")
    return value
