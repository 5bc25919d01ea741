# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Creates boto3 clients for one AWS identity of the controller, and explains their failures."""

from __future__ import annotations

import contextlib
import dataclasses
import difflib
import ipaddress
import os
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from typing import Any, TypeVar
from urllib.parse import urlsplit

from .._boto import TIMEOUT, BotoSettings, aws_error, current_keys, make_session
from .._util.errors import GatehouseError
from .._util.refusal import Refusal, printable
from .._util.singleflight import Once
from .access import REGION

T = TypeVar("T")

ATTEMPTS = 5
# An assumed role's credentials last an hour, so the role is assumed again after this many seconds.
ASSUME_EVERY = 1800

DENIED = {"AccessDenied", "AccessDeniedException", "UnauthorizedOperation"}
THROTTLED = {"Throttling", "ThrottlingException", "RequestLimitExceeded"}
BAD_CREDENTIALS = {"AuthFailure", "ExpiredToken", "InvalidClientTokenId", "RequestExpired", "SignatureDoesNotMatch"}


@dataclasses.dataclass(frozen=True)
class Access(BotoSettings):
    """Holds the settings that decide who the controller is in AWS, and which endpoint it trusts.

    Requests with equal settings share their clients. `region` stays unset, since each request names its own.
    """

    assume_role_arn: str | None = None


class _RegionalError(Exception):
    """Carries an error to the threads that waited for the call, with the region in which it happened."""

    def __init__(self, error: Exception, region: str) -> None:
        super().__init__(region)
        self.error, self.region = error, region


def once_in_any_region(cache: Once, key: Hashable, region: str, call: Callable[[], T]) -> T:
    """Return the cached result of a call that every region answers alike. `call` asks in `region`.

    A failure is shared only within its region. A thread that waited for another region's call then makes its own.
    """

    def call_here() -> T:
        try:
            return call()
        except Exception as error:
            raise _RegionalError(error, region) from None

    def happened_elsewhere(error: Exception) -> bool:
        return isinstance(error, _RegionalError) and error.region != region

    try:
        return cache.get(key, call_here, retry_if=happened_elsewhere)
    except _RegionalError as failure:
        raise failure.error from None


class Clients:
    """Creates each boto3 session and client of one identity once, for all the broker's threads."""

    def __init__(self, access: Access) -> None:
        self._access = access
        self._session_lock = threading.Lock()
        self._cache = Once()
        self._started = time.time()

    def region(self, given: str | None) -> str:
        """Return the given region, or else the profile's. Refuse a malformed one, for which botocore invents a host."""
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
        """Return a client that signs as the controller, or as the role in `assume_role_arn`."""
        if self._access.assume_role_arn:
            keys = self._assumed_keys(region)
            return self._cache.get((service, region, *keys.values()), lambda: self._new_client(service, region, keys))
        return self._with_own_keys(service, region)

    def unsigned(self, service: str, region: str) -> Any:
        """Return a new client that does not sign its requests."""
        from botocore import UNSIGNED

        return self._new_client(service, region, {}, signature_version=UNSIGNED)

    def _session(self, region: str | None) -> Any:
        """Return the region's session. Each has its own, because a credential chain asks the STS of one region."""
        settings = dataclasses.replace(self._access, region=region)
        with _as_refusal():
            return self._cache.get(settings, lambda: make_session(settings))

    def _with_own_keys(self, service: str, region: str) -> Any:
        """Return a client that signs with the controller's own credentials.

        The client is created first, because that checks the endpoint, and loading the credentials may send a secret
        there.
        """
        client = self._cache.get((service, region), lambda: self._new_client(service, region, {}))
        with _as_refusal():
            current_keys(self._session(region))
        return client

    def _assumed_keys(self, region: str) -> dict[str, str]:
        """Return current credentials of the role in `assume_role_arn`, as boto3's keyword arguments."""

        def assume() -> dict[str, str]:
            sts, role = self._with_own_keys("sts", region), self._access.assume_role_arn
            with refusing_on_error(sts, f"sts:AssumeRole on {role}"):
                found = sts.assume_role(RoleArn=role, RoleSessionName="gatehouse")["Credentials"]
                return {
                    "aws_access_key_id": found["AccessKeyId"],
                    "aws_secret_access_key": found["SecretAccessKey"],
                    "aws_session_token": found["SessionToken"],
                }

        period = (time.time() - self._started) // ASSUME_EVERY
        return once_in_any_region(self._cache, ("assumed", period), region, assume)

    def _new_client(self, service: str, region: str, keys: dict[str, str], **settings: Any) -> Any:
        """Create a client, and check its endpoint. `settings` go to botocore's `Config`."""
        from botocore.config import Config

        # The standard mode backs off, with jitter, on throttling, on 5xx and on a broken connection.
        retries: dict[str, Any] = {"mode": "standard"}
        if "AWS_MAX_ATTEMPTS" not in os.environ:
            retries["total_max_attempts"] = ATTEMPTS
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
    """Refuse an endpoint whose answers could be forged on the way, or whose URL has more than an origin."""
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
    """Report a problem with the controller's credentials as the refusal `aws_unavailable`."""
    try:
        yield
    except GatehouseError as error:
        raise Refusal("aws_unavailable", str(error)) from None


@contextlib.contextmanager
def refusing_on_error(client: Any, action: str) -> Iterator[None]:
    """Report any failure of a call to AWS, or of parsing its reply, as the refusal `aws_unavailable`."""
    try:
        yield
    except GatehouseError:
        raise
    except Exception as error:
        where = f"{client.meta.endpoint_url} to answer {action}"
        raise Refusal("aws_unavailable", f"Expected {where}, but {_cause(error, action)}") from None


def _cause(error: Exception, action: str) -> str:
    """Return why a call failed and what to do, as the end of a sentence. It never quotes AWS's own message."""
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
