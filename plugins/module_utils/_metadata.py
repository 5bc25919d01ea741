# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Fetches an EC2 instance's credentials from its metadata service, over IMDSv2.

It uses `http.client`, which ignores proxy settings and follows no redirect, so the credentials go nowhere else.
"""

import http.client
import json
import time
from typing import Dict, NamedTuple, Optional, Sequence
from urllib.parse import urlsplit

# An instance that has only IPv6 can reach only the second address.
DEFAULT_ENDPOINTS = ("http://169.254.169.254", "http://[fd00:ec2::254]")
CREDENTIALS_PATH = "/latest/meta-data/iam/security-credentials/"
TIMEOUT = 2
# The seconds between attempts. Only a service that throttles us gets more than two attempts.
PAUSES = (0.1, 0.2, 0.4, 0.8, 1.6, 3.2)


class Credentials(NamedTuple):
    """Holds the temporary credentials of the instance's role."""

    access_key: str
    secret_key: str
    session_token: Optional[str]


class NoCredentials(Exception):
    """Reports that the node has no instance credentials. Its message names the cause and the fix."""


class Busy(OSError):
    """Reports that the metadata service answered, but throttles us or has a passing fault."""


def instance_credentials(endpoints: Sequence[str]) -> Credentials:
    """Return the credentials from the first endpoint that answers, or raise `NoCredentials`."""
    faults = {}
    busy = False
    for attempt, pause in enumerate((0, *PAUSES)):
        if attempt > 1 and not busy:
            break
        time.sleep(pause)
        for endpoint in endpoints:
            try:
                return _credentials_from(endpoint)
            except (Busy, ConnectionResetError) as error:
                # Stay with this address. The other leads to the same service, and may only time out.
                endpoints = [endpoint]
                faults[endpoint] = f"it is busy: {error}"
                busy = True
                break
            except OSError as error:
                faults[endpoint] = error.strerror or str(error)
            except (http.client.HTTPException, ValueError, KeyError, TypeError):
                faults[endpoint] = "its answer is not a metadata service's"
    raise NoCredentials(
        "No metadata service answered at "
        + " or ".join(f"{endpoint} ({fault})" for endpoint, fault in faults.items())
        + ". If the host is an EC2 instance, enable its metadata service; a container needs a hop limit of 2."
    )


def _credentials_from(endpoint: str) -> Credentials:
    token = _fetch(endpoint, "PUT", "/latest/api/token", {"X-aws-ec2-metadata-token-ttl-seconds": "60"})
    if not token:
        raise OSError("it has no IMDSv2")
    headers = {"X-aws-ec2-metadata-token": token}
    role = _fetch(endpoint, "GET", CREDENTIALS_PATH, headers)
    if not role:
        raise NoCredentials("The instance has no instance profile. Attach one that holds a role in node_roles.")
    found = json.loads(_fetch(endpoint, "GET", CREDENTIALS_PATH + role, headers))
    if "AccessKeyId" not in found:
        raise NoCredentials(f"EC2 has no credentials for the role {role}. Let it trust ec2.amazonaws.com.")
    return Credentials(found["AccessKeyId"], found["SecretAccessKey"], found["Token"])


def _fetch(endpoint: str, method: str, path: str, headers: Dict[str, str]) -> str:
    """Return the body of the reply. It is empty if the path does not exist."""
    base = urlsplit(endpoint)
    if base.scheme != "http" or not base.hostname:
        raise OSError("it is not an http:// URL")
    connection = http.client.HTTPConnection(base.hostname, base.port or 80, timeout=TIMEOUT)
    try:
        connection.request(method, base.path.rstrip("/") + path, headers=headers)
        response = connection.getresponse()
        if response.status == 429 or response.status >= 500:
            raise Busy(f"HTTP {response.status}")
        if response.status not in (200, 404):
            raise OSError(f"HTTP {response.status}")
        return response.read(65536).decode().strip() if response.status == 200 else ""
    finally:
        connection.close()
