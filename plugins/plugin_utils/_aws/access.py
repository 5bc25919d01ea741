# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Decides, from a task's options and the environment, as whom the controller asks AWS."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from .._errors import GatehouseError

# The variables of amazon.aws. boto3 reads its further ones by itself, from the controller's environment.
VARIABLES = {
    "access_key": ("AWS_ACCESS_KEY_ID", "AWS_ACCESS_KEY"),
    "secret_key": ("AWS_SECRET_ACCESS_KEY", "AWS_SECRET_KEY"),
    "session_token": ("AWS_SESSION_TOKEN", "AWS_SECURITY_TOKEN"),
    "profile": ("AWS_PROFILE", "AWS_DEFAULT_PROFILE"),
    "region": ("AWS_REGION", "AWS_DEFAULT_REGION"),
    "endpoint_url": ("AWS_URL",),
    "aws_ca_bundle": ("AWS_CA_BUNDLE",),
}
ENVIRONMENT = ("AWS_ENDPOINT_URL", *(name for names in VARIABLES.values() for name in names))
CREDENTIALS = ("access_key", "secret_key", "session_token", "profile")


def read_access(options: Mapping[str, Any], task_environment: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `access` and `region` of a request to the broker.

    Credentials come whole from the strongest place that has any, so a key is never paired with another's token.
    """
    given = _clean(options, {name: (name,) for name in (*VARIABLES, "assume_role_arn")})
    if "access_key" in given and "profile" in given:
        raise GatehouseError("Both profile and access_key are given. Give one of them.")
    # boto3 reads AWS_ENDPOINT_URL too, but cannot see a task's environment.
    in_task = _clean(task_environment, {**VARIABLES, "endpoint_url": ("AWS_URL", "AWS_ENDPOINT_URL")})
    places = [given, in_task, _clean(os.environ, VARIABLES)]
    credentials = next((place for place in places if place.keys() & {"access_key", "secret_key", "profile"}), {})
    settings = places[2] | places[1] | places[0]

    bundle = settings.get("aws_ca_bundle")
    if bundle and not os.path.exists(bundle := os.path.abspath(os.path.expanduser(bundle))):
        raise GatehouseError(f"The controller has no file {bundle}. Correct aws_ca_bundle or AWS_CA_BUNDLE.")
    access = {
        "credentials": {name: credentials.get(name) for name in CREDENTIALS},
        "assume_role_arn": settings.get("assume_role_arn"),
        "endpoint_url": settings.get("endpoint_url"),
        "ca_bundle": bundle,
    }
    return {"access": access, "region": settings.get("region")}


def _clean(place: Mapping[str, Any], spellings: Mapping[str, tuple[str, ...]]) -> dict[str, str]:
    found = {
        option: next(filter(None, (str(place.get(name) or "").strip() for name in names)), "")
        for option, names in spellings.items()
    }
    return {option: value for option, value in found.items() if value}
