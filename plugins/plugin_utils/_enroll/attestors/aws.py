# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The attestor `aws`: the node signs a challenge with its instance credentials, and AWS says who signed.

This is the worker's side, which the task aws_node_verify shares. The broker asks AWS, and `_aws/verdict.py` judges.
"""

from __future__ import annotations

import dataclasses
import secrets
from collections.abc import Callable, Mapping
from typing import Any

from ansible.utils.display import Display

from ....module_utils._proof import HOST_KEY, body_hash, challenge
from ..._ansible.broker import ask
from ..._ansible.internals.versions import mask
from ..._aws.access import ENVIRONMENT, read_access, region_of
from ..._aws.policy import Policy, read_policy
from ..._aws.token import check_size, malformed
from ..._delivery.node import Node
from ..._registry.record import Record
from ..._util.errors import GatehouseError
from ..._util.refusal import Refusal, printable
from ..first_contact import first_contact
from .base import Attestation, Attestor

LONGEST_NODE_MESSAGE = 800
BY_ADDRESS_WARNING = (
    "A host without instance_id was matched to its instance by address alone, which cannot notice an address that "
    "passed to another instance in node_roles. Set instance_id, as the aws_ec2 inventory does."
)


class AwsAttestor(Attestor):
    """Vouches for an EC2 instance, and for the host keys that its proof covers."""

    variables = ("roles", "accounts", "region", "instance_id", "vpc_id", "metadata_endpoint", "aws")
    has_proof = True

    def __init__(self, node: Node, settings: Mapping[str, Any]) -> None:
        super().__init__(node, settings)
        if settings["roles"] is None:
            raise GatehouseError(
                "node_enroll: missing required arguments: node_enroll_roles. List the IAM roles that a node may have. "
                "For a host outside EC2, set node_enroll_attestor to host_key."
            )
        self._options = {**settings, **(settings["aws"] or {}), "node_roles": settings["roles"]}

    def expected_id(self) -> str | None:
        return _policy(self._options, self.node.variable).instance_id

    def attest(self, record: Record | None) -> Attestation:
        """Have the node sign a challenge over an untrusted connection, and have AWS verify it."""
        if self.settings["wait"]:
            _refuse_if_gone(self.node, self._options)
        with first_contact(self.node, any_host_key=self.settings["pin"]):
            if self.settings["wait"]:
                # Older cores guess the interpreter of a host that does not answer. If the host came up just after
                # that, its proof would fail.
                self.node.reach()
            identity = verify_host(self.node, self._options)
        if self.settings["pin"] and not identity["ssh_host_keys"]:
            raise GatehouseError(
                f"{identity['instance_id']} is verified, but has no public host key to pin in "
                f"{', '.join(self.settings['host_key_files'])}. "
                "Set node_enroll_host_key_files to where its sshd keeps them."
            )
        attributes = {name: identity[name] for name in ("account_id", "region")}
        return Attestation(identity["instance_id"], identity["ssh_host_keys"], identity, attributes)

    def explain_mismatch(self, attestation: Attestation) -> str:
        return (
            f"Expected the ssh server to hold a host key that {attestation.node_id} vouched for, but it has another. "
            "Either it passed on that instance's proof, or node_enroll_host_key_files does not name the keys that "
            "sshd uses."
        )


def verify_host(node: Node, options: dict[str, Any]) -> dict[str, Any]:
    """Challenge the host that the connection reaches, and return its identity."""
    aws, policy = _settings(node, options, node.variable)
    if policy.instance_id is None:
        policy = dataclasses.replace(policy, address=_address(node))

    nonce = secrets.token_hex(32)
    audience = _ask("audience", aws)
    given = {name: options[name] for name in ("metadata_endpoint", "host_key_files") if options[name] is not None}
    with node.unprivileged():
        token, host_keys = _read_answer(node.run("aws_node_proof", {"nonce": nonce, **audience, **given}))

    identity = _judge(aws, policy, token, challenge(nonce, host_keys))
    if policy.address is not None:
        Display().warning(BY_ADDRESS_WARNING)
    return {**identity, "ssh_host_keys": host_keys}


def _refuse_if_gone(node: Node, options: dict[str, Any]) -> None:
    """Refuse a host whose instance is stopped or terminated. An instance that EC2 does not know may just be new."""
    aws, policy = _settings(node, options, node.variable)
    if policy.instance_id is None:
        return
    state = _ask("state", aws, instance_id=policy.instance_id)["state"]
    if state not in (None, "pending", "running"):
        raise Refusal(
            "instance_not_running",
            f"Expected {policy.instance_id} to be starting or running, but it is {state}. Refresh the inventory.",
        )


def verify_token(node: Node, options: dict[str, Any]) -> dict[str, Any]:
    """Return the identity of whoever made a kOps token."""
    if options["token"] is None or options["body"] is None:
        raise GatehouseError("token and body go together. Give both, or neither to challenge the host itself.")
    aws, policy = _settings(node, options, node.task_variable)
    mask([options["token"]])
    check_size(options["token"])
    body = options["body"].encode(errors="surrogateescape")
    return {**_judge(aws, policy, options["token"].strip(), body), "ssh_host_keys": []}


def _settings(node: Node, options: dict[str, Any], variable: Callable[[str], Any]) -> tuple[dict[str, Any], Policy]:
    """Return how to ask AWS, and what to demand of the node. The aws_ec2 inventory's variables are the defaults."""
    region = options["region"] or region_of(variable)
    aws = read_access({**options, "region": region}, node.task_environment(ENVIRONMENT))
    mask(aws["access"][name] for name in ("secret_key", "session_token"))
    return aws, _policy(options, variable)


def _policy(options: dict[str, Any], variable: Callable[[str], Any]) -> Policy:
    instance_id = variable("instance_id") if options["instance_id"] is None else options["instance_id"]
    return read_policy({**options, "instance_id": instance_id})


def _address(node: Node) -> str:
    """Return the address that the connection really goes to, after ssh has applied its own configuration."""
    spec, ssh = node.connection()
    if ssh:
        return ssh["hostname"][0]
    # A local connection goes nowhere, whatever the host's address says.
    return "localhost" if spec["transport"] == "local" else str(spec["remote_addr"])


def _read_answer(result: dict[str, Any]) -> tuple[str, list[str]]:
    """Take the proof and the host keys from a module's result, and nothing else."""
    said = printable(result.get("msg", ""), LONGEST_NODE_MESSAGE)
    if result.get("reason") == "no_instance_credentials":
        raise Refusal("no_instance_credentials", f"Expected instance credentials on the host, but found none. {said}")
    if result.get("failed"):
        raise Refusal("malformed_proof", f"Expected a proof, but the module aws_node_proof failed on the host: {said}")
    token, keys = result.get("proof"), result.get("ssh_host_keys")
    if not isinstance(token, str) or not isinstance(keys, list) or not all(isinstance(key, str) for key in keys):
        raise malformed("the host returned none")
    check_size(token, *keys)
    if not all(map(HOST_KEY.fullmatch, keys)):
        raise malformed("one of its host keys is not a public key")
    return str(token), [str(key) for key in keys]


def _judge(aws: dict[str, Any], policy: Policy, token: str, body: bytes) -> dict[str, Any]:
    """Have the broker verify a token with AWS, and return the signer's identity."""
    return _ask("verify", aws, token=token, body_hash=body_hash(body), policy=dataclasses.asdict(policy))


def _ask(operation: str, aws: dict[str, Any], **question: Any) -> dict[str, Any]:
    return dict(ask("_aws", {"operation": operation, **aws, **question}))
