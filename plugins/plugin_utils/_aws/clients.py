# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""boto3 clients for one identity of the controller, and what it means when they fail."""

from __future__ import annotations

import contextlib
import dataclasses
import difflib
import ipaddress
import os
import threading
import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from .._boto import TIMEOUT, BotoSettings, aws_error, current_keys, make_session
from .._util.errors import GatehouseError
from .._util.refusal import Refusal, printable
from .access import REGION
from .sharing import Once

ATTEMPTS = 5
# An assumed role's credentials last an hour.
ASSUME_EVERY = 1800

DENIED = {"AccessDenied", "AccessDeniedException", "UnauthorizedOperation"}
THROTTLED = {"Throttling", "ThrottlingException", "RequestLimitExceeded"}
BAD_CREDENTIALS = {"AuthFailure", "ExpiredToken", "InvalidClientTokenId", "RequestExpired", "SignatureDoesNotMatch"}


@dataclasses.dataclass(frozen=True)
class Access(BotoSettings):
    """Everything that decides who the controller is, and whom it believes. Its region is unset."""

    assume_role_arn: str | None = None


class Clients:
    def __init__(self, access: Access) -> None:
        self._access = access
        self._session_lock = threading.Lock()
        self._once = Once()
        self._started = time.time()

    def region(self, given: str | None) -> str:
        """Return the region to use. botocore would invent a host name for any text."""
        region: str | None = given or self._session(None).region_name
        if not region:
            raise GatehouseError(
                "No AWS region is known for this host. Set the option region, AWS_REGION, or the host's variable "
                "region, which is passed over unless it is like us-east-1. The aws_ec2 inventory sets one."
            )
        if not REGION.fullmatch(region):
            with self._session_lock:
                known = self._session(None).get_available_regions("sts")
            nearest = difflib.get_close_matches(region, known, n=1, cutoff=0)[0]
            raise GatehouseError(
                f"{region!r} is not an AWS region. Give one such as {nearest}, in the option region, "
                "AWS_REGION or the AWS profile."
            )
        return region

    def signed(self, service: str, region: str) -> Any:
        if self._access.assume_role_arn:
            keys = self._assumed_keys(region)
            return self._once.get((service, region, *keys.values()), lambda: self._new(service, region, keys))
        return self._own(service, region)

    def unsigned(self, service: str, region: str) -> Any:
        """Return a new client that adds no credentials of the controller's."""
        from botocore import UNSIGNED

        return self._new(service, region, {}, signature_version=UNSIGNED)

    def _session(self, region: str | None) -> Any:
        """Each region has its own, because a session's credential chain asks the STS of one region."""
        settings = dataclasses.replace(self._access, region=region)
        with _as_refusal():
            return self._once.get(settings, lambda: make_session(settings))

    def _own(self, service: str, region: str) -> Any:
        """Making the client checks the endpoint, so that comes before the chain may send a credential there."""
        client = self._once.get((service, region), lambda: self._new(service, region, {}))
        with _as_refusal():
            current_keys(self._session(region))
        return client

    def _assumed_keys(self, region: str) -> dict[str, str]:
        def assume() -> dict[str, str]:
            sts, role = self._own("sts", region), self._access.assume_role_arn
            with asking(sts, f"sts:AssumeRole on {role}"):
                found = sts.assume_role(RoleArn=role, RoleSessionName="gatehouse")["Credentials"]
                return {
                    "aws_access_key_id": found["AccessKeyId"],
                    "aws_secret_access_key": found["SecretAccessKey"],
                    "aws_session_token": found["SessionToken"],
                }

        return self._once.get((time.time() - self._started) // ASSUME_EVERY, assume, region=region)

    def _new(self, service: str, region: str, keys: dict[str, str], **settings: Any) -> Any:
        from botocore.config import Config

        # The standard mode backs off, with jitter, on throttling, on 5xx and on a broken connection.
        retries = {"mode": "standard"} | ({} if "AWS_MAX_ATTEMPTS" in os.environ else {"total_max_attempts": ATTEMPTS})
        config = Config(retries=retries, **settings)
        session = self._session(region)
        try:
            with self._session_lock:
                client = session.client(service, region, config=config, **keys)
            _check_endpoint(client.meta.endpoint_url)
        except ValueError as error:
            raise GatehouseError(
                f"The controller's AWS settings are unusable: {error}. Check endpoint_url and the AWS_* variables."
            ) from None
        return client


def _check_endpoint(url: str) -> None:
    parts = urlsplit(url)
    if parts.path not in ("", "/") or parts.query or parts.username:
        raise GatehouseError("An AWS endpoint is a scheme, a host and perhaps a port. Remove the rest of its URL.")
    if parts.scheme != "https" and not _is_loopback(parts.hostname or ""):
        raise GatehouseError(
            f"The AWS endpoint {url} is not https, so anyone on the way could vouch for a node. "
            "Plain http is taken only for loopback: change endpoint_url, AWS_URL or AWS_ENDPOINT_URL."
        )


def _is_loopback(host: str) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


@contextlib.contextmanager
def _as_refusal() -> Iterator[None]:
    try:
        yield
    except GatehouseError as error:
        raise Refusal("aws_unavailable", str(error)) from None


@contextlib.contextmanager
def asking(client: Any, action: str) -> Iterator[None]:
    """Turn whatever goes wrong with a call, or with reading its reply, into a refusal."""
    try:
        yield
    except GatehouseError:
        raise
    except Exception as error:
        where = f"{client.meta.endpoint_url} to answer {action}"
        raise Refusal("aws_unavailable", f"Expected {where}, but {_cause(error, action)}") from None


def _cause(error: Exception, action: str) -> str:
    from botocore import exceptions

    if isinstance(error, exceptions.ClientError):
        code, metadata = aws_error(error)[0], error.response.get("ResponseMetadata", {})
        if code in DENIED:
            return f"the controller lacks that permission. Allow {action} in its IAM policy."
        if code in BAD_CREDENTIALS:
            return (
                f"it refuses the controller's own credentials ({code}). Renew them, and check the controller's clock."
            )
        attempts = f"attempts: {metadata.get('RetryAttempts', 0) + 1}"
        if code in THROTTLED:
            return f"it is throttling ({code}; {attempts}). Try again with fewer forks, or raise AWS_MAX_ATTEMPTS."
        status = f"HTTP {metadata.get('HTTPStatusCode')} {code}".strip()
        return f"it answered {status} ({attempts}). Check the endpoint, and try again."
    # botocore's own messages hold the URL, which for a presigned request is the proof.
    if isinstance(error, exceptions.SSLError):
        return f"TLS failed: {printable(error.kwargs['error'], 200)}. Check aws_ca_bundle and the endpoint."
    if isinstance(error, (exceptions.ReadTimeoutError, exceptions.ConnectTimeoutError)):
        return f"it gave no answer in {TIMEOUT} seconds. Check the controller's route to it, and try again."
    if isinstance(error, (exceptions.ConnectionError, exceptions.HTTPClientError)):
        return f"the connection failed ({type(error).__name__}). Check the region's name, the proxy and the network."
    if isinstance(error, exceptions.BotoCoreError):
        return f"the controller could not ask: {printable(error)}"
    return "its answer is not AWS's. Check the endpoint, and any proxy on the way."
