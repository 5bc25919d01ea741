# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The broker's side of node verification: proof -> signer -> instance -> verdict."""

from __future__ import annotations

import time
from typing import Any
from urllib.parse import urlsplit

from .._util.refusal import Refusal
from .._util.threads import within
from . import verdict
from .clients import Access
from .cloud import Cloud
from .instance import Instance
from .policy import Policy
from .sharing import Once
from .token import read_token

# The waits, 20 seconds in all, for an instance that has booted before EC2 reports it as running.
PAUSES = (1, 2, 3, 4, 5, 5)
DEADLINE = 300


class Service:
    def __init__(self) -> None:
        self._clouds = Once()

    def handle(self, request: dict[str, Any]) -> Any:
        try:
            return within(DEADLINE, lambda: self._answer(request))
        except TimeoutError:
            raise Refusal(
                "aws_unavailable",
                f"Expected AWS to answer within {DEADLINE} seconds in all, but it did not. "
                "Check the endpoint, and any proxy on the way.",
            ) from None

    def _answer(self, request: dict[str, Any]) -> Any:
        access = Access(**request["access"])
        cloud = self._clouds.get(access, lambda: Cloud(access))
        region = cloud.clients.region(request["region"])
        if request["operation"] == "audience":
            return {"sts_host": urlsplit(cloud.sts_url(region)).netloc, "region": region}
        if request["operation"] == "state":
            instance = cloud.instance(request["instance_id"], region)
            return {"state": instance.state if instance else None}
        return verify(cloud, region, request["token"], request["body_hash"], Policy(**request["policy"]))

    def close(self) -> None:
        """AWS holds nothing for the run."""


def verify(cloud: Cloud, region: str, token: str, body_hash: str, policy: Policy) -> dict[str, Any]:
    request = read_token(token, body_hash, cloud.sts_url(region))
    controller = cloud.controller(region)
    signer = cloud.signer(request, region)
    verdict.check_signer(signer.arn, controller, policy)

    instance = verdict.check_running(_settled(cloud, signer.arn.name, region), signer.arn, region)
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


def _settled(cloud: Cloud, instance_id: str, region: str) -> Instance | None:
    for pause in PAUSES:
        instance = cloud.instance(instance_id, region)
        if instance and instance.state != "pending":
            return instance
        time.sleep(pause)
    return cloud.instance(instance_id, region)
