# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Works out the controller's AWS credentials, endpoint and region, from a task's options and its environment."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from typing import Any

from .._aws_environment import CREDENTIALS, TASK_VARIABLES, aws_settings
from .._util.errors import GatehouseError

ENVIRONMENT = tuple(name for names in TASK_VARIABLES.values() for name in names)
# This is a pattern and not a list, because AWS opens regions faster than controllers get a new botocore.
REGION = re.compile(r"[a-z]{2,4}(-[a-z]+)+-[0-9]+")


def read_access(options: Mapping[str, Any], task_environment: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields `access` and `region` of a request to the broker's AWS service."""
    given = {name: str(options.get(name) or "").strip() for name in ("access_key", "profile", "assume_role_arn")}
    if given["access_key"] and given["profile"]:
        raise GatehouseError("Both profile and access_key are given. Give one of them.")
    settings = aws_settings(options, task_environment)

    bundle = settings["aws_ca_bundle"]
    if bundle:
        bundle = os.path.abspath(os.path.expanduser(bundle))
        if not os.path.exists(bundle):
            raise GatehouseError(f"The controller has no file {bundle}. Correct aws_ca_bundle or AWS_CA_BUNDLE.")
    access = {
        **{name: settings[name] for name in CREDENTIALS},
        "assume_role_arn": given["assume_role_arn"] or None,
        "endpoint_url": settings["endpoint_url"],
        "ca_bundle": bundle,
    }
    return {"access": access, "region": settings["region"]}


def region_of(variable: Callable[[str], Any]) -> str | None:
    """Return a host's region from the variables of the aws_ec2 inventory.

    A value that is no AWS region, such as another inventory's `region: emea`, is ignored.
    """
    placement = variable("placement")
    return _region(placement.get("region") if isinstance(placement, dict) else None) or _region(variable("region"))


def _region(value: Any) -> str | None:
    """Return the region that a value names, or None.

    The inventory makes a region by cutting the last letter off the zone. For a Local Zone that leaves a name like us-
    west-2-lax-1, which is cut down to us-west-2 here.
    """
    text = re.sub(r"(?<=\d)-.*", "", str(value or "").strip())
    return text if REGION.fullmatch(text) else None
