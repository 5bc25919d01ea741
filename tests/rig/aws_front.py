"""A front for moto, which accepts any signature. It adds authentication, EC2's quota, faults and a call log."""

import dataclasses
import datetime
import math
import threading
import time
from urllib.parse import parse_qsl, urlsplit
from xml.sax.saxutils import escape

import boto3
from moto.server import create_backend_app

from .aws_http import Reply
from .aws_signature import Denied, authenticate

SERVICES = {"2011-06-15": "sts", "2010-05-08": "iam", "2016-11-15": "ec2"}
DESCRIBE_BURST, DESCRIBE_RATE = 100, 20


@dataclasses.dataclass(frozen=True)
class Call:
    """An authenticated request."""

    service: str
    action: str
    signer: object
    region: str
    parameters: dict
    headers: dict


def error(service, status, code, message):
    detail = f"<Error><Code>{code}</Code><Message>{escape(message)}</Message></Error>"
    if service == "ec2":
        return Reply(status, f"<Response><Errors>{detail}</Errors></Response>")
    return Reply(status, f"<ErrorResponse>{detail}</ErrorResponse>")


# A fault takes the call, and a function that returns moto's reply. It returns a reply, or None to hang up.


def throttle(call, _):
    if call.service == "ec2":
        return error("ec2", 503, "RequestLimitExceeded", "Request limit exceeded.")
    return error(call.service, 400, "Throttling", "Rate exceeded")


def deny(call, _):
    code = "UnauthorizedOperation" if call.service == "ec2" else "AccessDenied"
    return error(call.service, 403, code, "You are not authorized to perform this operation.")


def break_down(call, _):
    return error(call.service, 500, "InternalError", "An internal error has occurred.")


def hang_up(_call, _):
    return None


def answer(status, body="", **headers):
    return lambda _call, _: Reply(status, body, headers)


def stall(*_):
    threading.Event().wait()


def rewrite(old, new):
    return lambda _call, proceed: Reply(200, proceed().body.replace(old, new))


no_instances = answer(200, "<DescribeInstancesResponse><reservationSet/></DescribeInstancesResponse>")


class Front:
    """Checks each request's signature and records the call. It then answers with an injected fault, or asks moto."""

    def __init__(self, issue):
        """`issue(role_arn)` registers the credentials that moto has just handed out for that role."""
        self.keys, self.calls, self.denials = {}, [], []
        self.moto_lock = threading.RLock()
        self._issue = issue
        self._lock = threading.Lock()
        self._faults, self._buckets = [], {}
        self._moto = {name: create_backend_app(name).test_client(use_cookies=False) for name in SERVICES.values()}
        session = boto3.Session()
        self._regions = {
            region
            for name in session.get_available_partitions()
            for region in session.get_available_regions("ec2", name)
        }

    def inject(self, fault, action, signer, times):
        self._faults.append({"fault": fault, "match": (action, signer), "left": times or math.inf})

    def __call__(self, request):
        parameters = dict(parse_qsl(urlsplit(request.path).query) + parse_qsl(request.body.decode()))
        service = SERVICES.get(parameters.get("Version"))
        if service is None or "Action" not in parameters:
            return error("sts", 400, "InvalidAction", "Could not find the operation.")
        try:
            signer, region = authenticate(
                *(request.method, request.path, request.headers, request.body),
                keys=self.keys,
                regions=self._regions,
                service=service,
                now=datetime.datetime.now(datetime.timezone.utc),
            )
        except Denied as denial:
            self.denials.append(denial.args)
            return error(service, 403, *denial.args)
        call = Call(service, parameters["Action"], signer, region, parameters, dict(request.headers))
        with self._lock:
            self.calls.append(call)
            fault = self._next_fault(call)
        return fault(call, lambda: self._ask_moto(call)) if fault else self._ask_moto(call)

    def _next_fault(self, call):
        for entry in self._faults:
            if entry["left"] and entry["match"] == (call.action, call.signer):
                entry["left"] -= 1
                return entry["fault"]
        if call.action == "DescribeInstances":
            now, bucket = time.monotonic(), (call.signer.account, call.region)
            tokens, then = self._buckets.get(bucket, (DESCRIBE_BURST, now))
            tokens = min(DESCRIBE_BURST, tokens + (now - then) * DESCRIBE_RATE)
            if tokens < 1:
                return throttle
            self._buckets[bucket] = (tokens - 1, now)
        return None

    def _ask_moto(self, call):
        """moto takes no presigned request, so every call reaches it as a form, with the caller already settled."""
        scope = f"{call.signer.access_key}/20000101/{call.region}/{call.service}/aws4_request"
        headers = {"Authorization": f"AWS4-HMAC-SHA256 Credential={scope}, ", "x-moto-account-id": call.signer.account}
        with self.moto_lock:
            response = self._moto[call.service].post("/", data=call.parameters, headers=headers)
            if call.action == "AssumeRole" and response.status_code == 200:
                self._issue(call.parameters["RoleArn"])
        return Reply(response.status_code, response.text, {"Content-Type": "text/xml"})
