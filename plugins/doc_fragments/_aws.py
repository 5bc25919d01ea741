# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations


class ModuleDocFragment:
    """Declares the options with which the controller reaches AWS, and judges a node."""

    DOCUMENTATION = r"""
options:
  access_key:
    description:
      - The controller's AWS access key ID. It needs O(secret_key).
      - Without this option and O(profile), the credentials come from E(AWS_ACCESS_KEY_ID) and
        E(AWS_SECRET_ACCESS_KEY), from E(AWS_PROFILE), or from wherever else boto3 finds them on the controller.
      - The task's C(environment) overrides the controller's.
    type: str
    aliases: [aws_access_key_id, aws_access_key]
  secret_key:
    description: The secret key that belongs to O(access_key).
    type: str
    aliases: [aws_secret_access_key, aws_secret_key]
  session_token:
    description: The session token that belongs to a temporary O(access_key).
    type: str
    aliases: [aws_session_token]
  profile:
    description:
      - A profile in the controller's AWS configuration. It cannot be given together with O(access_key).
      - A profile's role is assumed at the STS endpoint of the host's region.
      - A profile with C(mfa_serial) cannot be used, because a play cannot ask for the code.
    type: str
    aliases: [aws_profile]
  assume_role_arn:
    description: A role that the controller assumes first, such as one in the node's account.
    type: str
  endpoint_url:
    description:
      - One URL for STS, EC2 and IAM, in place of AWS's own. Plain C(http) is accepted only for a loopback address.
      - Defaults to E(AWS_URL). E(AWS_ENDPOINT_URL) and its forms for one service, such as E(AWS_ENDPOINT_URL_STS),
        work as they do for boto3.
    type: str
    aliases: [aws_endpoint_url]
  aws_ca_bundle:
    description: A file on the controller with the certificate authorities to trust. Defaults to E(AWS_CA_BUNDLE).
    type: path
"""

    NODE = r"""
options:
  metadata_endpoint:
    description:
      - The base URL at which the node finds its metadata service.
      - Defaults to the node's E(AWS_EC2_METADATA_SERVICE_ENDPOINT), and then to EC2's IPv4 and IPv6 addresses.
        E(AWS_EC2_METADATA_DISABLED) on the node turns off only those two addresses.
    type: str
  host_key_files:
    description:
      - The node's public SSH host keys, as paths or glob patterns.
      - A node without host keys can still be verified. But it cannot be pinned, which means that ssh accepts only its
        verified keys.
    type: list
    elements: str
    default: [/etc/ssh/ssh_host_*_key.pub]
"""
