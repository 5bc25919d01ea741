"""AWS's check of a Signature Version 4, in a header or in the URL. It shares no code with the collection's signer."""

import datetime
import hashlib
import hmac
import re
from urllib.parse import parse_qsl, quote

TOLERANCE = datetime.timedelta(minutes=15)
STAMP = "%Y%m%dT%H%M%SZ"
AUTHORIZATION = re.compile(r"AWS4-HMAC-SHA256 Credential=([^,]+), ?SignedHeaders=([^,]+), ?Signature=(\w+)")
SCOPE = re.compile(r"(\w+)/((\d{8})/([^/]+)/([^/]+)/aws4_request)")


class Denied(Exception):
    """The arguments are AWS's error code and its message."""


def authenticate(method, target, headers, body, *, keys, regions, service, now):
    """Return the signer's credentials, from the mapping `keys`, and the region that the signature is scoped to."""
    path, _, query = target.partition("?")
    pairs = parse_qsl(query, keep_blank_values=True)
    if presigned := "X-Amz-Signature" in dict(pairs):
        fields = dict(pairs)
        credential, signed, signature = (
            fields.get(f"X-Amz-{name}", "") for name in ("Credential", "SignedHeaders", "Signature")
        )
    elif match := AUTHORIZATION.fullmatch(headers.get("Authorization", "")):
        fields = headers
        credential, signed, signature = match.groups()
    else:
        raise Denied("MissingAuthenticationToken", "Request is missing Authentication Token")

    stamp, names = fields.get("X-Amz-Date", ""), signed.split(";")
    if not (match := SCOPE.fullmatch(credential)) or "host" not in names or not re.fullmatch(r"\d{8}T\d{6}Z", stamp):
        raise Denied("IncompleteSignature", "The request signature does not conform to AWS standards.")
    key_id, scope, day, region, signed_service = match.groups()
    signer = keys.get(key_id)
    if signer is None or fields.get("X-Amz-Security-Token") != signer.session_token:
        raise Denied("InvalidClientTokenId", "The security token included in the request is invalid.")
    if region not in regions:
        raise Denied("SignatureDoesNotMatch", "Credential should be scoped to a valid region.")
    if signed_service != service or day != stamp[:8]:
        raise Denied("SignatureDoesNotMatch", f"Credential should be scoped to correct service and date: '{service}'.")

    age = now - datetime.datetime.strptime(stamp, STAMP).replace(tzinfo=datetime.timezone.utc)
    if age > TOLERANCE:
        raise Denied("SignatureDoesNotMatch", f"Signature expired: {stamp} is now earlier than {now:{STAMP}} - 15 min.")
    if age < -TOLERANCE:
        raise Denied("SignatureDoesNotMatch", f"Signature not yet current: {stamp} is later than {now:{STAMP}}.")

    covered = [pair for pair in pairs if not (presigned and pair[0] == "X-Amz-Signature")]
    canonical = "\n".join(
        [
            method,
            path,
            "&".join(map("=".join, sorted((quote(name, safe=""), quote(value, safe="")) for name, value in covered))),
            *(f"{name}:{','.join(' '.join(value.split()) for value in headers.get_all(name, []))}" for name in names),
            "",
            signed,
            hashlib.sha256(body).hexdigest(),
        ]
    )
    digest = f"AWS4{signer.secret_key}".encode()
    for text in [
        *scope.split("/"),
        f"AWS4-HMAC-SHA256\n{stamp}\n{scope}\n{hashlib.sha256(canonical.encode()).hexdigest()}",
    ]:
        digest = hmac.digest(digest, text.encode(), "sha256")
    if digest.hex() != signature:
        # AWS may quote the canonical request, session token and all, so a client must not repeat this message.
        raise Denied(
            "SignatureDoesNotMatch",
            "The request signature we calculated does not match the signature you provided.\n\n"
            f"The Canonical String for this request should have been\n'{canonical}'",
        )
    if signer.expires and signer.expires < now:
        raise Denied("ExpiredToken", "The security token included in the request is expired")
    return signer, region
