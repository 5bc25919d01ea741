# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Parses EC2's description of an instance, and derives the names that kOps would give it."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from typing import Any

from .arn import Arn, parse_arn

CHALLENGE_PORT = 3987
GROUP_TAG = "kops.k8s.io/instancegroup"
# How an interface is known from outside its VPC. Wavelength Zones and Outposts have their own kinds of address.
EXTERNAL_NAMES = ("PublicIp", "CarrierIp", "CustomerOwnedIp", "PublicDnsName")


@dataclasses.dataclass(frozen=True)
class Instance:
    """Holds the facts about an EC2 instance that verification needs."""

    id: str
    state: str
    vpc_id: str | None
    profile: Arn | None
    private_dns_name: str | None
    private_addresses: list[str]
    primary_addresses: list[str]
    """The primary interface's first private IPv4, first IPv6 and public address."""
    known_as: list[str]
    """Every name and address by which a connection can reach this instance."""
    tags: dict[str, str]

    def kops_result(self, use_instance_id: bool) -> dict[str, Any]:
        """Return the fields that kOps' verifier returns for this instance."""
        address = self.private_addresses[0]
        own_names = [self.id if use_instance_id else None, self.private_dns_name]
        names = _distinct([*own_names, *self.primary_addresses]) or [self.id]
        return {
            "node_name": names[0],
            "certificate_names": names,
            "challenge_endpoint": f"[{address}]:{CHALLENGE_PORT}" if ":" in address else f"{address}:{CHALLENGE_PORT}",
            "instance_group_name": self.tags.get(GROUP_TAG, ""),
        }


def read_instance(described: dict[str, Any]) -> Instance:
    """Parse one instance of a DescribeInstances reply. Its interfaces are sorted, since EC2's order is not fixed."""
    profile = described.get("IamInstanceProfile")
    interfaces = sorted(
        (each for each in described.get("NetworkInterfaces", []) if "DeviceIndex" in each.get("Attachment", {})),
        key=lambda each: (each["Attachment"]["DeviceIndex"], each["Attachment"].get("NetworkCardIndex", 0)),
    )
    private, primary, others = [], [], []
    for interface in interfaces:
        # The interface itself repeats its primary address, and so puts it first.
        entries = [interface, *interface.get("PrivateIpAddresses", [])]
        associations = [entry.get("Association", {}) for entry in entries]
        ipv4 = _distinct(entry.get("PrivateIpAddress") for entry in entries)
        ipv6 = _distinct(entry.get("Ipv6Address") for entry in interface.get("Ipv6Addresses", []))
        private += ipv4 + ipv6
        others += [entry.get("PrivateDnsName") for entry in entries]
        others += [association.get(kind) for association in associations for kind in EXTERNAL_NAMES]
        if interface is interfaces[0] and interface["Attachment"]["DeviceIndex"] == 0:
            primary = _distinct([*ipv4[:1], *ipv6[:1], associations[0].get("PublicIp")])
    return Instance(
        id=described["InstanceId"],
        state=described["State"]["Name"],
        vpc_id=described.get("VpcId"),
        profile=parse_arn(profile["Arn"]) if profile else None,
        private_dns_name=described.get("PrivateDnsName"),
        private_addresses=_distinct(private),
        primary_addresses=primary,
        known_as=_distinct([*private, *others, *map(described.get, ("PrivateDnsName", "PublicDnsName", "InstanceId"))]),
        tags={tag["Key"]: tag.get("Value", "") for tag in described.get("Tags", [])},
    )


def _distinct(values: Iterable[str | None]) -> list[str]:
    """Return the values in their order, without empty ones and repeats."""
    return list(dict.fromkeys(filter(None, values)))
