# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The format of an EC2 node's proof, which the node and the controller share.

A proof is a signed STS request in the form of a kOps token, version 1. It covers a nonce and the node's host keys.
"""

import base64
import hashlib
import hmac
import json
import re
from typing import Optional, Sequence, Tuple

V1_PREFIX = "x-aws-sts "
STS_BODY = "Action=GetCallerIdentity&Version=2011-06-15"
CONTENT_TYPE = "application/x-www-form-urlencoded; charset=utf-8"
HASH_HEADER = "x-kops-request-sha"
HOST_KEY = re.compile(r"(?:ssh|ecdsa|sk)-[a-z0-9@.-]+ [A-Za-z0-9+/]+={0,2}")


def challenge(nonce: str, host_keys: Sequence[str]) -> bytes:
    """Return the text that a proof covers. It is a JSON list, so that it cannot pass for the body of a kOps request."""
    return json.dumps(["gatehouse.core node proof", nonce, list(host_keys)]).encode()


def body_hash(body: bytes) -> str:
    """Return the value of the signed header that ties a token to its body."""
    return base64.b64encode(hashlib.sha256(body).digest()).decode().rstrip("=")


def sign(body: bytes, credentials: Tuple[str, str, Optional[str]], sts_host: str, region: str, stamp: str) -> str:
    """Return a token for `body`, by Signature Version 4. `stamp` is the time, such as 20240518T131902Z."""
    access_key, secret_key, session_token = credentials
    sent = {"content-type": CONTENT_TYPE, "x-amz-date": stamp, HASH_HEADER: body_hash(body)}
    if session_token:
        sent["x-amz-security-token"] = session_token
    signed = sorted({**sent, "content-length": str(len(STS_BODY)), "host": sts_host}.items())
    names = ";".join(name for name, _value in signed)
    request = ["POST", "/", "", *(f"{name}:{value}" for name, value in signed), "", names, _sha256(STS_BODY)]
    scope = f"{stamp[:8]}/{region}/sts/aws4_request"

    key = f"AWS4{secret_key}".encode()
    for part in scope.split("/"):
        key = _hmac(key, part)
    string_to_sign = "\n".join(["AWS4-HMAC-SHA256", stamp, scope, _sha256("\n".join(request))])
    signature = _hmac(key, string_to_sign).hex()

    sent["authorization"] = (
        f"AWS4-HMAC-SHA256 Credential={access_key}/{scope}, SignedHeaders={names}, Signature={signature}"
    )
    return V1_PREFIX + base64.b64encode(json.dumps({name: [value] for name, value in sent.items()}).encode()).decode()


def _hmac(key: bytes, text: str) -> bytes:
    return hmac.new(key, text.encode(), hashlib.sha256).digest()


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
