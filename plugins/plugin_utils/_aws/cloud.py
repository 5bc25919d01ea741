# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Makes the controller's calls to STS, EC2 and IAM."""

from __future__ import annotations

import functools
import time
from typing import Any
from urllib.parse import urlsplit

from .._boto import aws_error
from .._util.refusal import Refusal
from .._util.singleflight import Once
from .arn import Arn, parse_arn
from .batching import Batcher
from .clients import Access, Clients, once_in_any_region, refusing_on_error
from .instance import Instance, read_instance
from .token import SignedRequest
from .verdict import Principal

# EC2 takes 200 values in a filter, and refills its quota for DescribeInstances 20 times a second.
BATCH_SIZE, BATCH_INTERVAL = 200, 1 / 20

# How STS's message starts for a request whose date is too far from its own clock.
SKEWED = ("Signature expired", "Signature not yet current")
# The error codes with which STS rejects a signature, as opposed to failing.
REJECTED = {
    "AccessDenied",
    "ExpiredToken",
    "IncompleteSignature",
    "InvalidClientTokenId",
    "MissingAuthenticationToken",
    "SignatureDoesNotMatch",
}


class Cloud:
    """AWS as one identity of the controller sees it. Answers that are the same for all hosts are cached for the run."""

    def __init__(self, access: Access) -> None:
        self.clients = Clients(access)
        self._cache = Once()

    def sts_url(self, region: str) -> str:
        """Return the region's STS endpoint as `SCHEME://HOST/`, spelt as a node must sign it."""
        parts = urlsplit(self._forwarder(region).meta.endpoint_url)
        default_port = ":443" if parts.scheme == "https" else ":80"
        return f"{parts.scheme}://{parts.netloc.removesuffix(default_port)}/"

    def controller(self, region: str) -> Arn:
        """Return the ARN of the controller's own identity."""

        def ask() -> Arn:
            sts = self.clients.signed("sts", region)
            with refusing_on_error(sts, "sts:GetCallerIdentity"):
                return parse_arn(sts.get_caller_identity()["Arn"])

        return once_in_any_region(self._cache, "controller", region, ask)

    def signer(self, request: SignedRequest, region: str) -> Principal:
        """Send a node's signed request to STS, and return who signed it."""
        sts = self._forwarder(region)
        with refusing_on_error(sts, "sts:GetCallerIdentity for the node"):
            try:
                answer = sts.get_caller_identity(signed=request)
            except Exception as error:
                _refuse_if_rejected(error, request)
                raise
            return Principal(parse_arn(answer["Arn"]), answer["UserId"].partition(":")[0])

    def instance(self, instance_id: str, region: str) -> Instance | None:
        """Return what EC2 says of an instance now, or None if it does not know it. Hosts share one call."""
        describe = functools.partial(self._describe, region)
        batcher = self._cache.get(("ec2", region), lambda: Batcher(describe, size=BATCH_SIZE, interval=BATCH_INTERVAL))
        described = batcher.get(instance_id)
        with refusing_on_error(self.clients.signed("ec2", region), "ec2:DescribeInstances"):
            return read_instance(described) if described else None

    def states(self, instance_ids: list[str], region: str) -> dict[str, str | None]:
        """Return the state of each instance, or None for one that EC2 does not know."""
        described: dict[str, Any] = {}
        for start in range(0, len(instance_ids), BATCH_SIZE):
            described |= self._describe(region, instance_ids[start : start + BATCH_SIZE])
        with refusing_on_error(self.clients.signed("ec2", region), "ec2:DescribeInstances"):
            return {each: described[each]["State"]["Name"] if each in described else None for each in instance_ids}

    def roles_in(self, profile: Arn, region: str) -> list[Principal]:
        """Return the roles of an instance profile. A profile that no longer exists has none."""

        def ask() -> list[Principal]:
            iam = self.clients.signed("iam", region)
            with refusing_on_error(iam, "iam:GetInstanceProfile"):
                try:
                    found = iam.get_instance_profile(InstanceProfileName=profile.name)["InstanceProfile"]
                except iam.exceptions.NoSuchEntityException:
                    return []
                roles = found["Roles"] if parse_arn(found["Arn"]) == profile else []
                return [Principal(parse_arn(role["Arn"]), role["RoleId"]) for role in roles]

        return self._cache.get(profile, ask)

    def _describe(self, region: str, instance_ids: list[str]) -> dict[str, Any]:
        """Return EC2's description of each instance that it knows, by ID.

        The IDs go in a filter, which omits an unknown one. With `InstanceIds`, that would fail the call for every host.
        """
        ec2 = self.clients.signed("ec2", region)
        with refusing_on_error(ec2, "ec2:DescribeInstances"):
            pages = ec2.get_paginator("describe_instances").paginate(
                Filters=[{"Name": "instance-id", "Values": instance_ids}]
            )
            reservations = [reservation for page in pages for reservation in page["Reservations"]]
            return {each["InstanceId"]: each for reservation in reservations for each in reservation["Instances"]}

    def _forwarder(self, region: str) -> Any:
        """Return an STS client that sends a node's signed request in place of its own.

        The request thus gets botocore's endpoint, proxy, TLS settings and retries, and follows no redirect.
        """

        def make() -> Any:
            sts = self.clients.unsigned("sts", region)
            sts.meta.events.register("provide-client-params", _take_signed)
            sts.meta.events.register("request-created", _send_signed)
            return sts

        return self._cache.get(("forwarder", region), make)


def _take_signed(params: dict[str, Any], context: dict[str, Any], **_event: Any) -> None:
    """Move the argument `signed` into the call's context, before botocore rejects it as unknown."""
    context["signed"] = params.pop("signed")


def _send_signed(request: Any, **_event: Any) -> None:
    """Replace the request that botocore has built by the node's."""
    signed: SignedRequest = request.context["signed"]
    request.method, request.url, request.data = signed.method, signed.url, signed.body.encode()
    request.headers = type(request.headers).from_dict(signed.headers)


def _refuse_if_rejected(error: Exception, request: SignedRequest) -> None:
    """Refuse the node if STS's error is about its signature. Return for any other error."""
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
