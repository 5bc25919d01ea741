# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The broker's AWS service. It verifies a node's proof, and reports the state of instances."""

from __future__ import annotations

import time
from typing import Any
from urllib.parse import urlsplit

from .._util.refusal import Refusal
from .._util.singleflight import Once
from .._util.threads import within
from . import verdict
from .clients import Access
from .cloud import Cloud
from .instance import Instance
from .policy import Policy
from .token import read_token

# An instance can boot before EC2 reports it as running. These are the waits between tries, 20 seconds in all.
PAUSES = (1, 2, 3, 4, 5, 5)
# The seconds that one request may take, with all its calls and retries.
DEADLINE = 300


class Service:
    """Answers the workers' requests, and keeps one `Cloud` for each AWS identity that the run uses."""

    def __init__(self) -> None:
        self._clouds = Once()

    def handle(self, request: dict[str, Any]) -> Any:
        """Answer one request, within the deadline."""
        try:
            return within(DEADLINE, lambda: self._answer(request))
        except TimeoutError:
            raise Refusal(
                "aws_unavailable",
                f"Expected AWS to answer within {DEADLINE} seconds in all, but it did not. "
                "Check the endpoint, and any proxy on the way.",
            ) from None

    def _answer(self, request: dict[str, Any]) -> Any:
        """Perform the request's operation.

        `audience` says for which STS endpoint a node must sign, `state` and `states` ask EC2 about one instance or
        many, and `verify` judges a proof.
        """
        access = Access(**request["access"])
        cloud = self._clouds.get(access, lambda: Cloud(access))
        region = cloud.clients.region(request["region"])
        if request["operation"] == "audience":
            return {"sts_host": urlsplit(cloud.sts_url(region)).netloc, "region": region}
        if request["operation"] == "state":
            instance = cloud.instance(request["instance_id"], region)
            return {"state": instance.state if instance else None}
        if request["operation"] == "states":
            return {"account_id": cloud.controller(region).account, "states": cloud.states(request["ids"], region)}
        return verify(cloud, region, request["token"], request["body_hash"], Policy(**request["policy"]))

    def close(self) -> None:
        """Do nothing, since the run has left nothing in AWS to clean up."""


def verify(cloud: Cloud, region: str, token: str, body_hash: str, policy: Policy) -> dict[str, Any]:
    """Return the identity of the instance that signed a proof, or refuse it.

    STS says who signed, EC2 describes that instance, and IAM says whether the signing role is the instance's own.
    """
    request = read_token(token, body_hash, cloud.sts_url(region))
    controller = cloud.controller(region)
    signer = cloud.signer(request, region)
    verdict.check_signer(signer.arn, controller, policy)

    instance = verdict.check_running(_wait_for_instance(cloud, signer.arn.name, region), signer.arn, region)
    roles = cloud.roles_in(instance.profile, region) if instance.profile else []
    verdict.check_profile(instance, roles, signer, policy)
    verdict.check_host(instance, policy)
    return {
        **instance.kops_result(policy.use_instance_id_for_node_name),
        "instance_id": instance.id,
        "account_id": signer.arn.account,
        "role": signer.arn.path,
        "arn": str(signer.arn),
        "region": region,
        "tags": instance.tags,
    }


def _wait_for_instance(cloud: Cloud, instance_id: str, region: str) -> Instance | None:
    """Return the instance. If EC2 does not know it yet or calls it pending, try again for a while."""
    for pause in PAUSES:
        instance = cloud.instance(instance_id, region)
        if instance and instance.state != "pending":
            return instance
        time.sleep(pause)
    return cloud.instance(instance_id, region)
