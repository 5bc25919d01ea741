# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Resolves AWS settings, for node verification and for Vault's aws_iam login.

A plugin's options come first, then the task's environment, then the controller's.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

# Each setting's environment variables, strongest first. boto3 reads further ones itself, on the controller only.
VARIABLES = {
    "access_key": ("AWS_ACCESS_KEY_ID", "AWS_ACCESS_KEY", "EC2_ACCESS_KEY"),
    "secret_key": ("AWS_SECRET_ACCESS_KEY", "AWS_SECRET_KEY", "EC2_SECRET_KEY"),
    "session_token": ("AWS_SESSION_TOKEN", "AWS_SECURITY_TOKEN", "EC2_SECURITY_TOKEN"),
    "profile": ("AWS_PROFILE", "AWS_DEFAULT_PROFILE"),
    "region": ("AWS_REGION", "AWS_DEFAULT_REGION", "EC2_REGION"),
    "endpoint_url": ("AWS_URL",),
    "aws_ca_bundle": ("AWS_CA_BUNDLE",),
}
# The controller's AWS_ENDPOINT_URL is left to boto3, which ranks it below AWS_ENDPOINT_URL_STS and the like.
# boto3 cannot see a task's environment, so there we read it ourselves.
TASK_VARIABLES = {**VARIABLES, "endpoint_url": ("AWS_URL", "AWS_ENDPOINT_URL")}
CREDENTIALS = ("access_key", "secret_key", "session_token", "profile")
KEY_PAIR = ("access_key", "secret_key")
TEMPORARY_KEY_PREFIX = "ASIA"


def aws_settings(given: Mapping[str, Any], task_environment: Mapping[str, Any]) -> dict[str, str | None]:
    """Return a value, or None, for each name in `VARIABLES`. `given` holds the plugin's options."""
    sources = [
        _read(given, {name: (name,) for name in VARIABLES}),
        _read(task_environment, TASK_VARIABLES),
        _read(os.environ, VARIABLES),
    ]
    merged = sources[2] | sources[1] | sources[0]
    credentials = _credentials(sources, merged)
    return {name: credentials.get(name) if name in CREDENTIALS else merged.get(name) for name in VARIABLES}


def _credentials(sources: list[dict[str, str]], merged: dict[str, str]) -> dict[str, str | None]:
    """Return the credentials of the strongest source that has any.

    Other sources add only what those cannot work without: the other half of a key pair, and a temporary key's session
    token. So a key is never combined with another identity's profile, nor a permanent key with a session token.
    """
    chosen = next((source for source in sources if source.keys() & {*KEY_PAIR, "profile"}), {})
    needed: list[str] = []
    if chosen.keys() & KEY_PAIR:
        needed += KEY_PAIR
        if (merged | chosen).get("access_key", "").startswith(TEMPORARY_KEY_PREFIX):
            needed.append("session_token")
    return {**{name: merged.get(name) for name in needed}, **chosen}


def _read(source: Mapping[str, Any], spellings: Mapping[str, tuple[str, ...]]) -> dict[str, str]:
    """Return the settings that a source has, each from the first of its spellings that is not blank."""
    found = {}
    for setting, names in spellings.items():
        values = (str(source.get(name) or "").strip() for name in names)
        if value := next(filter(None, values), ""):
            found[setting] = value
    return found
