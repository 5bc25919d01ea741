# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Creates boto3 sessions, for node verification and for Vault's aws_iam login."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ._imports.require import require
from ._util.errors import GatehouseError

if TYPE_CHECKING:
    from boto3.session import Session
    from botocore.loaders import Loader

TIMEOUT = 10


class CredentialsError(GatehouseError):
    """The controller has no AWS credentials, or cannot get them."""


@dataclasses.dataclass(frozen=True)
class BotoSettings:
    """Holds the settings of a session. A key pair outranks a profile. With neither, boto3 uses its credential chain.

    `region`, `endpoint_url` and `ca_bundle` also apply when that chain calls STS, as it does for a profile's role or a
    web identity.
    """

    access_key: str | None = None
    secret_key: str | None = dataclasses.field(default=None, repr=False)
    session_token: str | None = dataclasses.field(default=None, repr=False)
    profile: str | None = None
    region: str | None = None
    endpoint_url: str | None = None
    ca_bundle: str | None = None


def make_session(settings: BotoSettings) -> Session:
    """Return a session that has credentials, or raise CredentialsError. A session is for one thread at a time."""
    require("boto3")
    import boto3.session

    if bool(settings.access_key) != bool(settings.secret_key):
        raise CredentialsError("An AWS access key and its secret key go together, and only one of them is set.")
    with _explaining_credential_errors():
        core = _botocore_session(settings)
        session = boto3.session.Session(
            aws_access_key_id=settings.access_key or None,
            aws_secret_access_key=settings.secret_key or None,
            aws_session_token=(settings.session_token or None) if settings.access_key else None,
            profile_name=None if settings.access_key else settings.profile or None,
            region_name=settings.region or None,
            botocore_session=core,
        )
        found = session.get_credentials()
    if found is None:
        raise CredentialsError(
            "The controller has no AWS credentials. Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "
            "or the options of the same meaning, or give the controller an instance profile."
        )
    if found.method == "assume-role":
        _refuse_mfa(dict(core.full_config["profiles"]), session.profile_name)
    return session


def current_keys(session: Session) -> Any:
    """Return the session's keys, and refresh them if they are due.

    Call this before an API call. Otherwise a failure to refresh would be reported as a failure of that call.
    """
    with _explaining_credential_errors():
        return session.get_credentials().get_frozen_credentials()


def aws_error(error: Exception) -> tuple[str, str]:
    """Return the code and message of an error from AWS, or empty strings for any other error.

    Never show the message to the user, since it can quote a session token.
    """
    detail = (getattr(error, "response", None) or {}).get("Error") or {}
    code = str(detail.get("Code") or "")
    return code if re.fullmatch(r"[A-Za-z][\w.]{0,63}", code) else "", str(detail.get("Message") or "")


def _botocore_session(settings: BotoSettings) -> Any:
    """Return a botocore session whose clients all have our timeouts, endpoint and CA bundle."""
    import botocore.session
    from botocore.config import Config

    core: Any = botocore.session.Session()
    core.register_component("data_loader", _service_models())
    # Older botocore uses STS's global host for many regions, but nodes sign for the regional one.
    core.set_config_variable("sts_regional_endpoints", "regional")
    core.set_default_client_config(Config(connect_timeout=TIMEOUT, read_timeout=TIMEOUT))
    create = core.create_client

    def create_client(service: str, **options: Any) -> Any:
        # The credential chain creates its own clients, and offers no other way to set their endpoint.
        endpoint = settings.endpoint_url if service in ("ec2", "iam", "sts") else None
        return create(service, **{**options, "endpoint_url": endpoint, "verify": settings.ca_bundle})

    core.create_client = create_client
    return core


def _refuse_mfa(profiles: dict[str, Any], name: str) -> None:
    """Refuse a profile that needs an MFA code, itself or through its source profiles.

    botocore would wait for the code at a terminal, and the broker has none.
    """
    while "role_arn" in (profile := profiles.pop(name, {})):
        if profile.get("mfa_serial"):
            raise CredentialsError(
                f"The AWS profile {name} has mfa_serial, and a play cannot ask for the code. Get temporary keys "
                'first, and use those in place of the profile: eval "$(aws configure export-credentials --format env)".'
            )
        name = profile.get("source_profile")


@contextlib.contextmanager
def _explaining_credential_errors() -> Iterator[None]:
    """Report any failure to load credentials as a CredentialsError."""
    from botocore.exceptions import ClientError

    try:
        yield
    except ClientError as error:
        code, call = aws_error(error)[0] or "an error", error.operation_name
        cause = (
            f"STS answered sts:{call} with {code}. Check the role in the profile or AWS_ROLE_ARN, its trust policy, "
            "and the identity that assumes it."
            if call.startswith("AssumeRole")
            else f"AWS answered {call} with {code}. Log in again, and check the profile."
        )
        raise CredentialsError(f"The controller's AWS credentials could not be loaded: {cause}") from None
    except Exception as error:  # The credential chain reads files and runs programs, and passes on their errors.
        raise CredentialsError(f"The controller's AWS credentials could not be loaded: {error}") from None


@functools.cache
def _service_models() -> Loader:
    """Return the loader that all sessions share, because EC2's model takes tens of megabytes once parsed."""
    from botocore.loaders import Loader

    return Loader()
