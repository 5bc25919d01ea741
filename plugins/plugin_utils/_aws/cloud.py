# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The questions that the controller asks AWS, under one identity."""

from __future__ import annotations

import functools
import time
from typing import Any
from urllib.parse import urlsplit

from .._boto import aws_error
from .._util.refusal import Refusal
from .arn import Arn, parse_arn
from .clients import Access, Clients, asking
from .instance import Instance, read_instance
from .sharing import Batches, Once
from .token import SignedRequest
from .verdict import Principal

# EC2 takes 200 values in a filter, and refills its quota for DescribeInstances 20 times a second.
BATCH_SIZE, BATCH_INTERVAL = 200, 1 / 20

SKEWED = ("Signature expired", "Signature not yet current")
REJECTED = {
    "AccessDenied",
    "ExpiredToken",
    "IncompleteSignature",
    "InvalidClientTokenId",
    "MissingAuthenticationToken",
    "SignatureDoesNotMatch",
}


class Cloud:
    def __init__(self, access: Access) -> None:
        self.clients = Clients(access)
        self._once = Once()

    def sts_url(self, region: str) -> str:
        parts = urlsplit(self._courier(region).meta.endpoint_url)
        return f"{parts.scheme}://{parts.netloc.removesuffix(':443' if parts.scheme == 'https' else ':80')}/"

    def controller(self, region: str) -> Arn:
        def ask() -> Arn:
            sts = self.clients.signed("sts", region)
            with asking(sts, "sts:GetCallerIdentity"):
                return parse_arn(sts.get_caller_identity()["Arn"])

        return self._once.get("controller", ask, region=region)

    def signer(self, request: SignedRequest, region: str) -> Principal:
        sts = self._courier(region)
        with asking(sts, "sts:GetCallerIdentity for the node"):
            try:
                answer = sts.get_caller_identity(signed=request)
            except Exception as error:
                _refuse_if_rejected(error, request)
                raise
            return Principal(parse_arn(answer["Arn"]), answer["UserId"].partition(":")[0])

    def instance(self, instance_id: str, region: str) -> Instance | None:
        describe = functools.partial(self._describe, region)
        batches = self._once.get(("ec2", region), lambda: Batches(describe, size=BATCH_SIZE, interval=BATCH_INTERVAL))
        described = batches.get(instance_id)
        with asking(self.clients.signed("ec2", region), "ec2:DescribeInstances"):
            return read_instance(described) if described else None

    def roles_in(self, profile: Arn, region: str) -> list[Principal]:
        def ask() -> list[Principal]:
            iam = self.clients.signed("iam", region)
            with asking(iam, "iam:GetInstanceProfile"):
                try:
                    found = iam.get_instance_profile(InstanceProfileName=profile.name)["InstanceProfile"]
                except iam.exceptions.NoSuchEntityException:
                    return []
                roles = found["Roles"] if parse_arn(found["Arn"]) == profile else []
                return [Principal(parse_arn(role["Arn"]), role["RoleId"]) for role in roles]

        return self._once.get(profile, ask)

    def _describe(self, region: str, instance_ids: list[str]) -> dict[str, Any]:
        """A filter omits an unknown ID, where `InstanceIds` would fail the call for every host in it."""
        ec2 = self.clients.signed("ec2", region)
        with asking(ec2, "ec2:DescribeInstances"):
            pages = ec2.get_paginator("describe_instances").paginate(
                Filters=[{"Name": "instance-id", "Values": instance_ids}]
            )
            reservations = [reservation for page in pages for reservation in page["Reservations"]]
            return {each["InstanceId"]: each for reservation in reservations for each in reservation["Instances"]}

    def _courier(self, region: str) -> Any:
        """Return an STS client that sends a node's signed request in place of its own.

        That request thus has botocore's endpoint, proxy, TLS settings and retries, and like it follows no redirect.
        """

        def make() -> Any:
            sts = self.clients.unsigned("sts", region)
            sts.meta.events.register("provide-client-params", _take_signed)
            sts.meta.events.register("request-created", _send_signed)
            return sts

        return self._once.get(("courier", region), make)


def _take_signed(params: dict[str, Any], context: dict[str, Any], **_event: Any) -> None:
    context["signed"] = params.pop("signed")


def _send_signed(request: Any, **_event: Any) -> None:
    signed: SignedRequest = request.context["signed"]
    request.method, request.url, request.data = signed.method, signed.url, signed.body.encode()
    request.headers = type(request.headers).from_dict(signed.headers)


def _refuse_if_rejected(error: Exception, request: SignedRequest) -> None:
    code, message = aws_error(error)
    if code == "RequestExpired" or (code in REJECTED and message.startswith(SKEWED)):
        now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        raise Refusal(
            "clock_skew",
            f"Expected a proof dated within 15 minutes of now, {now}, but it is dated {request.signed_at}. "
            "Set the node's clock; if a token is that old, get a new one.",
        ) from None
    if code in REJECTED:
        raise Refusal(
            "sts_rejected",
            f"Expected STS to accept the node's signature, but it answered {code}. The credentials are forged, expired "
            f"or of another partition, or the proof was not signed for {request.headers['host']}. "
            "Check the host's region; if that is right, distrust the host.",
        ) from None
