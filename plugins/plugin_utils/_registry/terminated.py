# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Asks EC2 which enrolled instances are gone."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .._ansible.broker import ask
from .._util.errors import GatehouseError
from .record import Record

# EC2 is eventually consistent, so an instance that it does not show is asked for again after this many seconds.
SECOND_LOOK = 2


def find_terminated(records: Sequence[Record], access: Mapping[str, Any], warn: Callable[[str], None]) -> list[str]:
    """Return the IDs of the enrolled instances that no longer exist. If any call to AWS fails, this fails as a whole.

    EC2 forgets a terminated instance within an hour, and never shows those of another account or region. So an
    instance counts as gone only if it is missing from the account and the region in which it enrolled.

    Instances that were withdrawn as terminated before are included if a step failed then, so that it is tried again.
    """
    instances = [record for record in records if record.state == "enrolled" and record.attestor == "aws"]
    gone, elsewhere, account = [], [], None
    for region in sorted({record.attributes.get("region", "") for record in instances}):
        here = [record for record in instances if record.attributes.get("region", "") == region]
        if region:
            account = _ask(access, region, [])["account_id"]
        ours = [record.id for record in here if region and record.attributes.get("account_id") == account]
        elsewhere += [record for record in here if record.id not in ours]
        gone += _gone(access, region, ours)

    if elsewhere:
        accounts = ", ".join(sorted({record.attributes.get("account_id", "unknown") for record in elsewhere}))
        message = (
            f"The controller's AWS credentials are for account {account}, so EC2 cannot tell about {len(elsewhere)} of "
            f"the {len(instances)} enrolled instances, which are in {accounts}. Run this with credentials for each "
            "account, in the AWS_* variables or in node_enroll_aws."
        )
        if len(elsewhere) == len(instances):
            raise GatehouseError(message)
        warn(message)
    unfinished = [
        record.id
        for record in records
        if record.withdrawal and record.withdrawal.cause == "terminated" and not record.withdrawal.complete
    ]
    return sorted({*gone, *unfinished})


def _gone(access: Mapping[str, Any], region: str, instance_ids: list[str]) -> list[str]:
    """Return those of the instances that are terminated, or that EC2 twice does not show."""
    if not instance_ids:
        return []
    states = _ask(access, region, instance_ids)["states"]
    if missing := [instance_id for instance_id in instance_ids if states[instance_id] is None]:
        time.sleep(SECOND_LOOK)
        states |= _ask(access, region, missing)["states"]
    return [instance_id for instance_id in instance_ids if states[instance_id] in (None, "terminated")]


def _ask(access: Mapping[str, Any], region: str, instance_ids: list[str]) -> dict[str, Any]:
    return dict(ask("_aws", {"operation": "states", "access": access, "region": region, "ids": instance_ids}))
