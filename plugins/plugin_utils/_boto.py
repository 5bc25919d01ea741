# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The one place where settings become a boto3 session, for node verification and for Vault's aws_iam login."""

from __future__ import annotations

import dataclasses
import functools
from typing import TYPE_CHECKING

from ._errors import GatehouseError
from ._imports.require import require

if TYPE_CHECKING:
    from boto3.session import Session
    from botocore.loaders import Loader


@dataclasses.dataclass(frozen=True)
class BotoSettings:
    """Who to be in AWS. A key pair beats a profile; with neither, boto3 searches its usual chain."""

    access_key: str | None = None
    secret_key: str | None = dataclasses.field(default=None, repr=False)
    session_token: str | None = dataclasses.field(default=None, repr=False)
    profile: str | None = None
    region: str | None = None


def make_session(settings: BotoSettings) -> Session:
    """Return a session whose `get_credentials()` is not None. Like any session, it is for one thread at a time."""
    require("boto3")
    import boto3.session
    import botocore.session
    from botocore.exceptions import BotoCoreError, ClientError

    if bool(settings.access_key) != bool(settings.secret_key):
        raise GatehouseError("An AWS access key and its secret key go together, and only one of them is set.")
    core = botocore.session.Session()
    core.register_component("data_loader", _service_models())
    # Older botocore sends many regions to STS's global host, for which no node signs.
    core.set_config_variable("sts_regional_endpoints", "regional")
    try:
        session = boto3.session.Session(
            aws_access_key_id=settings.access_key or None,
            aws_secret_access_key=settings.secret_key or None,
            aws_session_token=(settings.access_key and settings.session_token) or None,
            profile_name=None if settings.access_key else settings.profile or None,
            region_name=settings.region or None,
            botocore_session=core,
        )
        found = session.get_credentials()
    except (BotoCoreError, ClientError) as error:
        raise GatehouseError(f"The controller's AWS credentials could not be loaded: {error}") from None
    if found is None:
        raise GatehouseError(
            "The controller has no AWS credentials. Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "
            "or the options of the same meaning, or give the controller an instance profile."
        )
    return session


@functools.cache
def _service_models() -> Loader:
    """One loader serves every session, because EC2's model is tens of megabytes once parsed."""
    from botocore.loaders import Loader

    return Loader()
