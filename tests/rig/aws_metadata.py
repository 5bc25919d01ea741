"""An instance's metadata service, with tokens required as under IMDSv2."""

import json
import secrets

from .aws_http import Reply

CREDENTIALS = "/latest/meta-data/iam/security-credentials/"


class Metadata:
    """Answers for one instance. `credentials` are those of `role`, and both are None without a profile.

    While `ready` is false, the service has no credentials yet, as at boot.
    """

    def __init__(self, instance_id, region, role, credentials):
        self.requests, self.ready = [], True
        self._tokens = set()
        self._pages = {"/latest/meta-data/instance-id": instance_id, "/latest/meta-data/placement/region": region}
        if role:
            self._pages[CREDENTIALS] = role
            self._pages[CREDENTIALS + role] = json.dumps(
                {
                    "Code": "Success",
                    "Type": "AWS-HMAC",
                    "AccessKeyId": credentials.access_key,
                    "SecretAccessKey": credentials.secret_key,
                    "Token": credentials.session_token,
                    "Expiration": f"{credentials.expires:%Y-%m-%dT%H:%M:%SZ}",
                }
            )

    def __call__(self, request):
        self.requests.append(f"{request.method} {request.path}")
        if request.path == "/latest/api/token":
            return self._new_token(request)
        if request.headers.get("X-aws-ec2-metadata-token") not in self._tokens:
            return Reply(401)
        if request.method != "GET":
            return Reply(405)
        if not self.ready and request.path.startswith(CREDENTIALS):
            return Reply(404)
        return Reply(200, self._pages[request.path]) if request.path in self._pages else Reply(404)

    def _new_token(self, request):
        seconds = request.headers.get("X-aws-ec2-metadata-token-ttl-seconds", "")
        if request.method != "PUT":
            return Reply(405)
        if "X-Forwarded-For" in request.headers:
            return Reply(403)
        if not (seconds.isdigit() and 1 <= int(seconds) <= 21600):
            return Reply(400)
        self._tokens.add(token := secrets.token_urlsafe())
        return Reply(200, token, {"X-aws-ec2-metadata-token-ttl-seconds": seconds})
