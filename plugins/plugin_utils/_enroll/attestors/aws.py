# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The worker's side of node verification: challenge the host, and hand its answer to the broker."""

from __future__ import annotations

import dataclasses
import secrets
from collections.abc import Callable
from typing import Any

from ansible.utils.display import Display

from ....module_utils._proof import HOST_KEY, body_hash, challenge
from ..._ansible.broker import ask
from ..._ansible.internals.versions import mask
from ..._aws.access import ENVIRONMENT, read_access, region_of
from ..._aws.policy import Policy, read_policy
from ..._aws.token import check_size, malformed
from ..._delivery.node import Node
from ..._util.errors import GatehouseError
from ..._util.refusal import Refusal, printable

BY_ADDRESS = (
    "A host without instance_id was matched to its instance by address alone, which cannot notice an address that "
    "passed to another instance in node_roles. Set instance_id, as the aws_ec2 inventory does."
)


def verify_host(node: Node, options: dict[str, Any]) -> dict[str, Any]:
    """Return the identity of the host that the connection reaches."""
    aws, policy = _settings(node, options, node.variable)
    if policy.instance_id is None:
        policy = dataclasses.replace(policy, address=_address(node))

    nonce = secrets.token_hex(32)
    audience = _ask("audience", aws)
    wishes = {name: options[name] for name in ("metadata_endpoint", "host_key_files") if options[name] is not None}
    with node.unprivileged():
        token, host_keys = _read_answer(node.run("aws_node_proof", {"nonce": nonce, **audience, **wishes}))

    identity = _judge(aws, policy, token, challenge(nonce, host_keys))
    if policy.address is not None:
        Display().warning(BY_ADDRESS)
    return {**identity, "ssh_host_keys": host_keys}


def refuse_if_gone(node: Node, options: dict[str, Any]) -> None:
    """Refuse a host whose instance will not answer. One that EC2 does not know may be too new for it."""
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
    """Fill in what the aws_ec2 inventory knows of the host, and return the settings for AWS and the policy."""
    options = dict(options)
    if options["instance_id"] is None:
        options["instance_id"] = variable("instance_id")
    if not options["region"]:
        options["region"] = region_of(variable)
    aws = read_access(options, node.task_environment(ENVIRONMENT))
    mask(aws["access"][name] for name in ("secret_key", "session_token"))
    return aws, read_policy(options)


def _address(node: Node) -> str:
    spec, ssh = node.connection()
    if ssh:
        return ssh["hostname"][0]
    # A local connection goes nowhere, whatever the host's address says.
    return "localhost" if spec["transport"] == "local" else str(spec["remote_addr"])


def _read_answer(result: dict[str, Any]) -> tuple[str, list[str]]:
    """Take the proof and the host keys from a module's result, and nothing else."""
    said = printable(result.get("msg", ""))
    if result.get("reason") == "no_instance_credentials":
        raise Refusal("no_instance_credentials", f"Expected instance credentials on the host, but found none. {said}")
    if result.get("failed"):
        raise Refusal(
            "malformed_proof",
            f"Expected a proof, but the module aws_node_proof failed on the host: {said} "
            "Check that the module ping works there.",
        )
    token, keys = result.get("proof"), result.get("ssh_host_keys")
    if not isinstance(token, str) or not isinstance(keys, list) or not all(isinstance(key, str) for key in keys):
        raise malformed("the host returned none")
    check_size(token, *keys)
    if not all(map(HOST_KEY.fullmatch, keys)):
        raise malformed("one of its host keys is not a public key")
    return str(token), [str(key) for key in keys]


def _judge(aws: dict[str, Any], policy: Policy, token: str, body: bytes) -> dict[str, Any]:
    return _ask("verify", aws, token=token, body_hash=body_hash(body), policy=dataclasses.asdict(policy))


def _ask(operation: str, aws: dict[str, Any], **question: Any) -> dict[str, Any]:
    return dict(ask("_aws", {"operation": operation, **aws, **question}))
