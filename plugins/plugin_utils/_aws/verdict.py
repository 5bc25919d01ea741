# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Decides whether a node is accepted, from what AWS has said. The checks do no I/O, and stand in their order."""

from __future__ import annotations

import contextlib
import dataclasses
import ipaddress
from collections.abc import Sequence

from .._util.refusal import Refusal
from .arn import Arn, parse_arn
from .instance import Instance
from .policy import INSTANCE_ID, Policy


@dataclasses.dataclass(frozen=True)
class Principal:
    """Describes an identity in AWS: a caller as STS reports it, or a role as IAM does.

    The `id` tells a role from an earlier one of the same name that was deleted.
    """

    arn: Arn
    id: str


def check_signer(signer: Arn, controller: Arn, policy: Policy) -> None:
    """Refuse a signer that is not an EC2 instance's session of an allowed role, in an allowed account."""
    if signer.partition != controller.partition:
        raise Refusal(
            "wrong_partition",
            f"Expected a signer in the controller's partition, {controller.partition}, but found {signer}. "
            "Give this host a region and credentials of its own partition.",
        )
    accounts = policy.accounts or [controller.account]
    if signer.account not in accounts:
        raise Refusal(
            "wrong_account",
            f"Expected a signer in account {' or '.join(accounts)}, but found {signer}. If that account is yours, "
            "give this host a profile or assume_role_arn for it, and allow it in accounts.",
        )
    if (signer.service, signer.kind) != ("sts", "assumed-role") or not signer.path:
        raise Refusal(
            "not_a_role",
            f"Expected an instance's assumed role to sign, but found {signer}. "
            "A node must sign with the credentials of its instance profile.",
        )
    if not any(_is_role_of(signer, role) for role in policy.node_roles):
        raise _role_not_allowed(f"{signer.name} has the role {signer.path} of account {signer.account}", policy)
    if not INSTANCE_ID.fullmatch(signer.name):
        raise Refusal(
            "not_an_instance",
            f"Expected the signer's ARN to end in an instance ID, but found {signer}. Something other than EC2 "
            "assumed the role: limit its trust policy to ec2.amazonaws.com.",
        )
    if signer.account != controller.account:
        raise Refusal(
            "instance_not_found",
            f"Expected to find {signer.name}, but it is in account {signer.account}, and EC2 shows the controller only "
            f"the instances of {controller.account}. Give this host a profile or assume_role_arn for its account.",
        )


def check_running(instance: Instance | None, signer: Arn, region: str) -> Instance:
    """Return the signer's instance, or refuse it if EC2 does not know it or it is not running."""
    if instance is None:
        raise Refusal(
            "instance_not_found",
            f"Expected {signer.name} in {region} of account {signer.account}, but EC2 knows no such instance. "
            "Check the host's region, or try again if the instance is new.",
        )
    if instance.state != "running" or not instance.private_addresses:
        found = instance.state if instance.state != "running" else "without an address"
        raise Refusal(
            "instance_not_running",
            f"Expected {instance.id} to be running, but it is {found}. Try again if it is starting; "
            "otherwise something else holds its credentials.",
        )
    return instance


def check_profile(instance: Instance, roles: Sequence[Principal], signer: Principal, policy: Policy) -> None:
    """Refuse a signer whose role is not among `roles`, which are those of the instance's own profile.

    Whoever may assume a role can name the session after any instance, so the session's name alone proves nothing.
    """
    role = next((role.arn for role in roles if (role.arn.name, role.id) == (signer.arn.path, signer.id)), None)
    if role is None:
        names = ", ".join(f"{role.arn.name} ({role.id})" for role in roles) or "no role"
        found = f"its profile {instance.profile.name} holds {names}" if instance.profile else "it has no profile"
        raise Refusal(
            "profile_mismatch",
            f"Expected {instance.id} to have the signing role {signer.arn.path} ({signer.id}), but {found}. "
            "Unless its profile has just changed, something else assumed the role under this instance's ID: "
            "limit the role's trust policy to ec2.amazonaws.com.",
        )
    # The signer's ARN omits the role's path, so only now can a whole ARN be compared.
    if not {role.name, str(role)} & set(policy.node_roles):
        raise _role_not_allowed(f"{instance.id} has the role {role}", policy)


def check_host(instance: Instance, policy: Policy) -> None:
    """Refuse a genuine instance that is not the one which the inventory expects at this address."""
    if policy.instance_id not in (None, instance.id):
        raise Refusal(
            "host_mismatch",
            f"Expected the instance {policy.instance_id}, but found {instance.id}. "
            "The address may have passed to another instance: refresh the inventory.",
        )
    if policy.vpc_id not in (None, instance.vpc_id):
        raise Refusal(
            "host_mismatch",
            f"Expected an instance in {policy.vpc_id}, but {instance.id} is in {instance.vpc_id}. "
            "Check vpc_id, and which network this address leads to.",
        )
    if policy.address is not None and _canonical(policy.address) not in map(_canonical, instance.known_as):
        raise Refusal(
            "host_mismatch",
            f"Expected the instance at {policy.address}, but found {instance.id}, which is known as "
            f"{', '.join(instance.known_as)}. If you reach it through another name or a tunnel, set instance_id.",
        )


def _is_role_of(signer: Arn, role: str) -> bool:
    """Tell whether an entry of node_roles, which is a name or an ARN, matches the signer's role."""
    if not role.startswith("arn:"):
        return role == signer.path
    arn = parse_arn(role)
    return (arn.partition, arn.account, arn.name) == (signer.partition, signer.account, signer.path)


def _role_not_allowed(found: str, policy: Policy) -> Refusal:
    return Refusal(
        "role_not_allowed",
        f"Expected the role {' or '.join(policy.node_roles)}, but {found}. "
        "If such nodes belong here, add it to node_roles.",
    )


def _canonical(address: str) -> str:
    """Return an address or host name in one spelling, so that two can be compared."""
    with contextlib.suppress(ValueError):
        return str(ipaddress.ip_address(address.strip("[]")))
    return address.lower().removesuffix(".")
