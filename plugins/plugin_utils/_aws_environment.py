# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The one rule for AWS's settings, for node verification and for Vault's aws_iam login.

They come from a plugin's options, then the task's environment, then the controller's. Credentials count as a set.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

# The strongest spelling comes first. boto3 reads its further variables by itself, from the controller's environment.
VARIABLES = {
    "access_key": ("AWS_ACCESS_KEY_ID", "AWS_ACCESS_KEY", "EC2_ACCESS_KEY"),
    "secret_key": ("AWS_SECRET_ACCESS_KEY", "AWS_SECRET_KEY", "EC2_SECRET_KEY"),
    "session_token": ("AWS_SESSION_TOKEN", "AWS_SECURITY_TOKEN", "EC2_SECURITY_TOKEN"),
    "profile": ("AWS_PROFILE", "AWS_DEFAULT_PROFILE"),
    "region": ("AWS_REGION", "AWS_DEFAULT_REGION", "EC2_REGION"),
    "endpoint_url": ("AWS_URL",),
    "aws_ca_bundle": ("AWS_CA_BUNDLE",),
}
# boto3 ranks the controller's AWS_ENDPOINT_URL below its variables for single services, but cannot see a task's.
TASK_VARIABLES = {**VARIABLES, "endpoint_url": ("AWS_URL", "AWS_ENDPOINT_URL")}
CREDENTIALS = ("access_key", "secret_key", "session_token", "profile")
TEMPORARY_KEY = "ASIA"


def aws_settings(given: Mapping[str, Any], task_environment: Mapping[str, Any]) -> dict[str, str | None]:
    """Return a value, or None, for each name in `VARIABLES`.

    Credentials are those of the strongest place that has any. Another place adds only what they cannot work without.
    """
    places = [
        _read(given, {name: (name,) for name in VARIABLES}),
        _read(task_environment, TASK_VARIABLES),
        _read(os.environ, VARIABLES),
    ]
    anywhere = places[2] | places[1] | places[0]
    chosen = next((place for place in places if place.keys() & {"access_key", "secret_key", "profile"}), {})
    borrowed = {"access_key", "secret_key"} if chosen.keys() & {"access_key", "secret_key"} else set()
    if borrowed and (anywhere | chosen).get("access_key", "").startswith(TEMPORARY_KEY):
        borrowed.add("session_token")
    credentials = {name: anywhere.get(name) for name in borrowed} | chosen
    return {name: credentials.get(name) if name in CREDENTIALS else anywhere.get(name) for name in VARIABLES}


def _read(place: Mapping[str, Any], spellings: Mapping[str, tuple[str, ...]]) -> dict[str, str]:
    found = {
        option: next(filter(None, (str(place.get(name) or "").strip() for name in names)), "")
        for option, names in spellings.items()
    }
    return {option: value for option, value in found.items() if value}
