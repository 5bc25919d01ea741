# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: aws_node_verify
short_description: Prove that a host is the EC2 instance that it should be
version_added: 0.1.0
author: The gatehouse.core maintainers (!UNKNOWN)
description:
  - The host signs a fresh challenge and its SSH host keys with its instance credentials. The controller asks STS who
    signed, and asks EC2 about that instance.
  - The task returns the node's identity, or fails with a RV(reason).
  - The host runs one module, M(gatehouse.core.aws_node_proof), without become and without the task's C(environment).
    Facts that the host returns are dropped.
  - The proof appears in no result or log, unless E(ANSIBLE_DEBUG) is set.
  - An option that reads a fact that a host returned earlier is an error, except for O(token) and O(body).
  - With O(token) and O(body), the task verifies a kOps token instead, and does not contact the host.
requirements:
  - boto3 1.34 or newer, on the controller
  - the permissions C(ec2:DescribeInstances) and C(iam:GetInstanceProfile), for the controller
notes:
  - Whoever can run code on the node, or holds its credentials, passes.
  - This task does not show that the proven host keys are those of the server that answered. The role
    P(gatehouse.core.node_enroll#role) does, by pinning them.
  - The controller tries each call to AWS five times, or E(AWS_MAX_ATTEMPTS) times, and waits 10 seconds for an answer.
    It waits 20 seconds for an instance that is new or C(pending); use C(retries) to wait longer.
attributes:
  action_group:
    description: Use C(group/gatehouse.core.aws) in C(module_defaults) to set defaults for this task.
    support: full
    membership: [gatehouse.core.aws]
  check_mode:
    description: Runs in check mode, and changes nothing.
    support: full
options:
  node_roles:
    description:
      - The IAM roles that a node may have, as names or ARNs. An empty list is an error.
      - A name admits that role in any of O(accounts).
    type: list
    elements: str
    required: true
  accounts:
    description:
      - The accounts that a node may be in. Defaults to the controller's own, after O(assume_role_arn).
      - EC2 shows an instance only to its own account, so give each host credentials for the account that it is in.
    type: list
    elements: str
  region:
    description:
      - The node's region.
      - Defaults to the host's variable C(placement.region) or C(region), then to E(AWS_REGION),
        E(AWS_DEFAULT_REGION) and the profile's region. It never comes from facts that a host returned.
      - A variable whose value does not look like an AWS region is ignored.
    type: str
    aliases: [aws_region]
  instance_id:
    description:
      - The instance that the host must be. Defaults to the host's variable C(instance_id), which the aws_ec2
        inventory sets. It never comes from facts that a host returned.
      - With neither, the address that Ansible connects to must be one of the instance's IP addresses, its DNS names
        or its ID. That cannot notice an address that passed to another instance in O(node_roles), so it warns.
    type: str
  vpc_id:
    description: The VPC that the instance must be in.
    type: str
  use_instance_id_for_node_name:
    description: Put the instance ID first in RV(node.certificate_names), which makes it RV(node.node_name).
    type: bool
    default: false
  token:
    description:
      - A kOps token, of version 1 or 2, that reached the play some other way. At most 64 KiB.
      - It holds no nonce of the controller's, so B(it can be replayed for 15 minutes).
    type: str
  body:
    description:
      - The exact text for which O(token) was made.
      - Before ansible-core 2.19, a template that yields JSON becomes a mapping unless it ends in C(| string).
    type: raw
extends_documentation_fragment:
  - gatehouse.core._aws
  - gatehouse.core._aws.node
"""

EXAMPLES = r"""
- name: Verify hosts of the aws_ec2 inventory
  gatehouse.core.aws_node_verify:
    node_roles: [web-node]
  register: verified

- name: Verify a host in another account
  gatehouse.core.aws_node_verify:
    node_roles: ["arn:aws:iam::222222222222:role/db-node"]
    assume_role_arn: arn:aws:iam::222222222222:role/node-verifier
    region: eu-west-1
    instance_id: i-0123456789abcdef0

- name: Verify a kOps bootstrap request
  gatehouse.core.aws_node_verify:
    node_roles: [nodes.example.k8s.local]
    token: "{{ request.authorization }}"
    body: "{{ request.body }}"
"""

RETURN = r"""
node:
  description: The verified identity. Everything but the host keys comes from AWS.
  returned: success
  type: dict
  contains:
    instance_id:
      description: The instance's ID.
      type: str
      sample: i-0123456789abcdef0
    account_id:
      description: The instance's account.
      type: str
    role:
      description: The name of the role that signed.
      type: str
    arn:
      description: The signer, as STS names it.
      type: str
      sample: arn:aws:sts::111111111111:assumed-role/web-node/i-0123456789abcdef0
    region:
      description: The instance's region.
      type: str
    tags:
      description: The instance's tags. They are never templated; whoever may tag the instance chooses them.
      type: dict
    ssh_host_keys:
      description: The public host keys that the proof covers. Empty for a O(token).
      type: list
      elements: str
    node_name:
      description: The first of RV(node.certificate_names).
      type: str
    certificate_names:
      description: The private DNS name, then the primary interface's private IPv4, first IPv6 and public address.
      type: list
      elements: str
    challenge_endpoint:
      description: Where kOps would challenge the node.
      type: str
      sample: 10.0.1.5:3987
    instance_group_name:
      description: The tag C(kops.k8s.io/instancegroup), or an empty string.
      type: str
reason:
  description:
    - Why the node was refused. A mistake in the task or in the controller's set-up fails without one.
    - V(no_instance_credentials) - The host has no metadata service, or no instance profile.
    - V(malformed_proof) - The proof is unreadable, over 64 KiB, or anything but one signed C(GetCallerIdentity)
      request. Or the host could not run the module that makes it, and C(msg) has the host's own words.
    - V(body_mismatch) - The proof was made for another body or nonce.
    - V(sts_rejected) - STS refuses the signature.
    - V(clock_skew) - STS refuses the signature for its date.
    - V(wrong_partition) - The signer is not in the controller's partition.
    - V(wrong_account) - The signer is not in O(accounts).
    - V(not_a_role) - The signer is no assumed role.
    - V(role_not_allowed) - The signer's role is not in O(node_roles).
    - V(not_an_instance) - The last part of the signer's ARN is no instance ID.
    - V(instance_not_found) - EC2 does not know the instance.
    - V(instance_not_running) - The instance is not running.
    - V(profile_mismatch) - The instance's own profile does not hold the signing role.
    - V(host_mismatch) - The instance is genuine, but is not O(instance_id), is outside O(vpc_id), or has another
      address.
    - V(aws_unavailable) - AWS could not be asked, or the controller lacks a permission.
  returned: when the node is refused
  type: str
"""
