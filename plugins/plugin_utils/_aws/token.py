# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Reads a kOps token, which is also the form of our own proof, into the request that the controller will send.

The token contributes only the values of known fields. Where the request goes and what it asks are the controller's
choice, so a node can neither aim it elsewhere nor have STS and us read it in two ways.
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
# Go's SDK, with which kOps signs, gives a URL no lifetime. STS ignores one.
PERHAPS_PRESIGNED = {"X-Amz-Expires", "X-Amz-Security-Token"}
V1_HEADERS = {"authorization", "x-amz-date", HASH_HEADER}
# What AWS's SDKs add to a request, and may sign.
SDK_HEADERS = {"host", "user-agent", "amz-sdk-invocation-id", "amz-sdk-request"}
AUTHORIZATION = re.compile(
    r"AWS4-HMAC-SHA256 Credential=[\w/-]+, ?SignedHeaders=([a-z0-9;-]+), ?Signature=[0-9a-f]{64}"
)


@dataclasses.dataclass(frozen=True, repr=False)
class SignedRequest:
    method: str
    url: str
    headers: dict[str, str]
    body: str
    signed_at: str


def malformed(fault: str) -> Refusal:
    """`fault` never quotes the token, which is a credential."""
    return Refusal(
        "malformed_proof",
        f"Expected one signed GetCallerIdentity request as proof, but {fault}. "
        "Distrust the sender, unless the proof was damaged on its way.",
    )


def check_size(*parts: str) -> None:
    if sum(map(len, parts)) > LIMIT:
        raise malformed(f"it is over {LIMIT // 1024} KiB")


def read_token(token: str, body_hash: str, sts_url: str) -> SignedRequest:
    """`sts_url` is the controller's STS endpoint, as `SCHEME://HOST/`."""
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
    ours = {"host": urlsplit(sts_url).netloc, "content-type": CONTENT_TYPE, "content-length": str(len(STS_BODY))}
    headers = _headers(fields, ours, required=V1_HEADERS, optional={"x-amz-security-token"})
    if not (match := AUTHORIZATION.fullmatch(headers["authorization"])):
        raise malformed("its Authorization header is unreadable")
    _check_signed(match[1], headers)
    return SignedRequest("POST", sts_url, headers, STS_BODY, headers["x-amz-date"])


def _version_2(fields: Any, sts_url: str) -> SignedRequest:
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
    _check_names("URL parameters", parameters, required={*ACTION, *PRESIGNED}, optional=PERHAPS_PRESIGNED)
    if ACTION.items() - parameters.items():
        raise malformed("it is for another action")

    headers = _headers(fields["headers"], {"host": urlsplit(sts_url).netloc}, required={HASH_HEADER})
    _check_signed(parameters["X-Amz-SignedHeaders"], headers)
    url = f"{sts_url}?{urlencode(parameters, quote_via=quote)}"
    return SignedRequest(fields["method"], url, headers, "", parameters["X-Amz-Date"])


def _decode(text: str) -> Any:
    try:
        return json.loads(base64.b64decode(text, validate=True).decode(), object_pairs_hook=_unique)
    except ValueError:
        raise malformed("it is not JSON in base64") from None
    except RecursionError:
        raise malformed("it is nested deeper than the three levels of a token") from None


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len({name.lower() for name, _value in pairs}) < len(pairs):
        raise malformed("it holds a field twice")
    return dict(pairs)


def _headers(fields: Any, ours: dict[str, str], required: set[str], optional: Iterable[str] = ()) -> dict[str, str]:
    """Return the token's headers and `ours`, which it may repeat but not contradict."""
    if not isinstance(fields, dict) or not all(isinstance(each, list) and len(each) == 1 for each in fields.values()):
        raise malformed("its headers do not have one value each")
    headers = {name.lower(): _text(value) for name, (value,) in fields.items()}
    _check_names("headers", headers, required, {*ours, *SDK_HEADERS, *optional})
    for name, value in ours.items():
        if headers.setdefault(name, value) != value:
            raise malformed(f"its {name} is not {value}")
    return headers


def _check_names(what: str, fields: Any, required: set[str], optional: Collection[str] = ()) -> None:
    if not isinstance(fields, dict):
        raise malformed("it is not a JSON object")
    if missing := required - fields.keys():
        raise malformed(f"its {what} lack {', '.join(sorted(missing))}")
    if fields.keys() - {*required, *optional}:
        raise malformed(f"it has unexpected {what}")


def _check_signed(signed_headers: str, headers: dict[str, str]) -> None:
    signed = set(signed_headers.split(";"))
    if HASH_HEADER not in signed:
        raise malformed("the body's hash is not among its signed headers")
    if not signed <= headers.keys():
        raise malformed("it signs a header that it lacks")


def _text(value: Any) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"[!-~][ -~]*", value):
        raise malformed("it holds a value that is not one line of text")
    return value
