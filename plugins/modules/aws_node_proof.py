#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: aws_node_proof
short_description: Sign a challenge with an EC2 instance's credentials
version_added: 0.1.0
author: The gatehouse.core maintainers (!UNKNOWN)
description:
  - This module is the part of M(gatehouse.core.aws_node_verify) that runs on the node. That task runs it for you.
  - It gets the instance's credentials over IMDSv2, and signs an STS C(GetCallerIdentity) request with them. The
    signature covers a nonce and the node's public SSH host keys.
  - It does not send the request, and the secret key stays on the node.
  - It needs Python 3.6 or newer with the standard library, and no privileges.
notes:
  - For 15 minutes, whoever holds a proof can show it to any service that identifies callers through STS.
    Set C(no_log) if you run this module yourself.
attributes:
  check_mode:
    description: Runs in check mode, and changes nothing.
    support: full
options:
  nonce:
    description: The verifier's challenge.
    type: str
    required: true
  sts_host:
    description: The host to which the verifier will send the request, with its port if that is not the default.
    type: str
    required: true
  region:
    description: The region for which to sign.
    type: str
    required: true
extends_documentation_fragment:
  - gatehouse.core._aws.node
"""

EXAMPLES = r"""
- name: Sign a challenge
  gatehouse.core.aws_node_proof:
    nonce: "{{ challenge }}"
    sts_host: sts.eu-west-1.amazonaws.com
    region: eu-west-1
  register: signed
  no_log: true
"""

RETURN = r"""
proof:
  description: The signed headers, as a kOps token of version 1.
  returned: success
  type: str
ssh_host_keys:
  description: The public host keys that the proof covers.
  returned: success
  type: list
  elements: str
  sample: [ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIGb3]
reason:
  description: Always V(no_instance_credentials).
  returned: when the node has no metadata service, or no instance profile
  type: str
"""

import os
import time
from typing import Optional, Sequence

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._host_keys import host_keys
from ..module_utils._metadata import DEFAULT_ENDPOINTS, NoCredentials, instance_credentials
from ..module_utils._proof import challenge, sign


def metadata_endpoints(given: Optional[str]) -> Sequence[str]:
    """Return the addresses at which to look for the metadata service. AWS's own variables on the node apply."""
    endpoint = given or os.environ.get("AWS_EC2_METADATA_SERVICE_ENDPOINT")
    if endpoint:
        return [endpoint.strip()]
    if os.environ.get("AWS_EC2_METADATA_DISABLED", "").strip().lower() == "true":
        raise NoCredentials(
            "AWS_EC2_METADATA_DISABLED is set on the host, so its metadata service was not asked. "
            "Unset it, or give metadata_endpoint."
        )
    return DEFAULT_ENDPOINTS


def main() -> None:
    """Sign the controller's nonce and this node's host keys with the instance's credentials."""
    module = AnsibleModule(
        argument_spec={
            "nonce": {"type": "str", "required": True},
            "sts_host": {"type": "str", "required": True},
            "region": {"type": "str", "required": True},
            "metadata_endpoint": {"type": "str"},
            "host_key_files": {
                "type": "list",
                "elements": "str",
                "default": ["/etc/ssh/ssh_host_*_key.pub"],
                "no_log": False,
            },
        },
        supports_check_mode=True,
    )
    options = module.params
    try:
        credentials = instance_credentials(metadata_endpoints(options["metadata_endpoint"]))
    except NoCredentials as error:
        module.fail_json(msg=str(error), reason="no_instance_credentials")
    keys = sorted(set(host_keys(options["host_key_files"]).values()))
    stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    proof = sign(challenge(options["nonce"], keys), credentials, options["sts_host"], options["region"], stamp)
    module.exit_json(changed=False, proof=proof, ssh_host_keys=keys)


if __name__ == "__main__":
    main()
