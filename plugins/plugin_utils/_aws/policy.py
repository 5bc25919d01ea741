# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Validates what a task requires of a node, so that a mistake is found before any host is contacted."""

from __future__ import annotations

import contextlib
import dataclasses
import re
from collections.abc import Mapping
from typing import Any

from .._util.errors import GatehouseError
from .arn import NAME, parse_arn

INSTANCE_ID = re.compile(r"i-(?:[0-9a-f]{8}|[0-9a-f]{17})")


@dataclasses.dataclass(frozen=True)
class Policy:
    """Holds the conditions that an EC2 node must meet. A condition that is None is not checked, or has its default."""

    node_roles: list[str]
    accounts: list[str] | None = None
    instance_id: str | None = None
    vpc_id: str | None = None
    use_instance_id_for_node_name: bool = False
    address: str | None = None
    """The address that Ansible connects to. It is checked only for a host that has no `instance_id`."""


def read_policy(options: Mapping[str, Any]) -> Policy:
    """Return the policy in a task's options. An empty value is an error, since ignoring it would turn a check off."""
    for name in ("node_roles", "accounts"):
        if options[name] == []:
            raise GatehouseError(f"{name} is empty, which would admit no node. List at least one.")
    accounts = None
    if options["accounts"]:
        wanted = "an account's 12 digits, quoted in YAML"
        accounts = [_matching("accounts", account, r"[0-9]{12}", wanted) for account in options["accounts"]]
    return Policy(
        node_roles=[_role(role.strip()) for role in options["node_roles"]],
        accounts=accounts,
        instance_id=_optional_id(options, "instance_id", INSTANCE_ID.pattern, "i-0123456789abcdef0"),
        vpc_id=_optional_id(options, "vpc_id", r"vpc-[0-9a-f]+", "vpc-0a1b2c3d"),
        use_instance_id_for_node_name=options["use_instance_id_for_node_name"],
    )


def _optional_id(options: Mapping[str, Any], name: str, pattern: str, example: str) -> str | None:
    """Return an option that holds an AWS ID, or None if it is not set."""
    return None if options[name] is None else _matching(name, options[name], pattern, f"an ID such as {example}")


def _matching(option: str, value: object, pattern: str, wanted: str) -> str:
    """Return an option's value as text if it matches the pattern. `wanted` describes the pattern to the user."""
    text = str(value).strip()
    if not re.fullmatch(pattern, text):
        raise GatehouseError(f"{option} holds {text!r}. Give {wanted}.")
    return text


def _role(text: str) -> str:
    """Return an entry of node_roles if it is a role's name or a role's ARN."""
    with contextlib.suppress(ValueError):
        if re.fullmatch(NAME, text, re.ASCII) or ((arn := parse_arn(text)).kind == "role" and arn.name):
            return text
    raise GatehouseError(
        f"node_roles holds {text!r}. Give a role's name, or its ARN such as arn:aws:iam::111111111111:role/web-node, "
        "and not that of an instance profile or a session."
    )
