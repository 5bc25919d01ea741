"""kOps tokens, and nodes that do not answer as they should.

botocore signs them, and so not the collection. Their shape is that of Go's SDK, as kOps' own
pkg/bootstrap/awsbootstrap/authenticator_test.go lists it.
"""

import base64
import datetime
import hashlib
import json
import sys
import textwrap
from unittest import mock

from botocore.auth import SigV4Auth, SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

ACTION = "Action=GetCallerIdentity&Version=2011-06-15"
FORM = "application/x-www-form-urlencoded; charset=utf-8"


class GoPresigner(SigV4QueryAuth):
    """Go's SDK signs no X-Amz-Expires, and sorts the parameters."""

    def _modify_request_before_signing(self, request):
        super()._modify_request_before_signing(request)
        base, _, query = request.url.partition("?")
        kept = [pair for pair in query.split("&") if not pair.startswith("X-Amz-Expires=")]
        request.url = f"{base}?{'&'.join(sorted(kept))}"


def body_hash(body):
    return base64.b64encode(hashlib.sha256(body.encode()).digest()).decode().rstrip("=")


def _sign(signer, request, credentials, minutes, region):
    keys = Credentials(credentials.access_key, credentials.secret_key, credentials.session_token)

    class Skewed(datetime.datetime):
        @classmethod
        def now(cls, tz=None):
            return super().now(tz) + datetime.timedelta(minutes=minutes)

        @classmethod
        def utcnow(cls):
            return cls.now(datetime.timezone.utc)

    with mock.patch("datetime.datetime", Skewed):
        signer(keys, "sts", region).add_auth(request)
    return {name: [value] for name, value in request.headers.items()}


def fields_v1(credentials, url, body, *, minutes=0, region="us-east-1"):
    """Return the JSON object of a version 1 token, from a signer whose clock is `minutes` ahead."""
    headers = {"Content-Length": "43", "Content-Type": FORM, "X-Kops-Request-Sha": body_hash(body)}
    fields = _sign(SigV4Auth, AWSRequest("POST", f"{url}/", headers, ACTION), credentials, minutes, region)
    # Go signs the length, and keeps it outside the headers.
    return {name: value for name, value in fields.items() if name != "Content-Length"}


def fields_v2(credentials, url, body, *, minutes=0, region="us-east-1", signer=GoPresigner):
    request = AWSRequest("GET", f"{url}/?{ACTION}", {"X-Kops-Request-Sha": body_hash(body)})
    headers = _sign(signer, request, credentials, minutes, region)
    return {"url": request.url, "method": "GET", "headers": {"Host": [url.partition("//")[2]], **headers}}


def token(fields, version=None):
    """`fields` is a token's JSON object, or, with `version`, any text."""
    version = version or (2 if "url" in fields else 1)
    text = fields if isinstance(fields, str) else json.dumps(fields).replace("&", r"\u0026")
    return {1: "x-aws-sts ", 2: "x-aws-sts-v2 "}[version] + base64.b64encode(text.encode()).decode()


def altering_python(path, change):
    """Write an interpreter that runs a module, then the code `change`, which may alter the module's `result`."""
    path.write_text(
        f"#!{sys.executable} -S\n"
        "import json, subprocess, sys\n"
        f"result = json.loads(subprocess.run([{sys.executable!r}, *sys.argv[1:]], stdout=subprocess.PIPE).stdout)\n"
        f"{textwrap.dedent(change)}\n"
        "print(json.dumps(result))\n"
    )
    path.chmod(0o755)
    return str(path)
