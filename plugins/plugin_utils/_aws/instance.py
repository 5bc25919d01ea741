# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What EC2 says of an instance, and the names that kOps derives from it."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from typing import Any

from .arn import Arn, parse_arn

CHALLENGE_PORT = 3987
GROUP_TAG = "kops.k8s.io/instancegroup"
# Wavelength Zones and Outposts have kinds of their own.
OUTER_NAMES = ("PublicIp", "CarrierIp", "CustomerOwnedIp", "PublicDnsName")


@dataclasses.dataclass(frozen=True)
class Instance:
    id: str
    state: str
    vpc_id: str | None
    profile: Arn | None
    private_dns_name: str | None
    private_addresses: list[str]
    primary_addresses: list[str]
    """The primary interface's first private IPv4, first IPv6 and public address."""
    known_as: list[str]
    """Everything by which a connection can address this instance."""
    tags: dict[str, str]

    def kops_result(self, use_instance_id: bool) -> dict[str, Any]:
        address, own_names = self.private_addresses[0], [self.id if use_instance_id else None, self.private_dns_name]
        names = _present([*own_names, *self.primary_addresses]) or [self.id]
        return {
            "node_name": names[0],
            "certificate_names": names,
            "challenge_endpoint": f"[{address}]:{CHALLENGE_PORT}" if ":" in address else f"{address}:{CHALLENGE_PORT}",
            "instance_group_name": self.tags.get(GROUP_TAG, ""),
        }


def read_instance(described: dict[str, Any]) -> Instance:
    """Read one instance of a DescribeInstances reply, which lists interfaces in no fixed order."""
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
        ipv4 = _present(entry.get("PrivateIpAddress") for entry in entries)
        ipv6 = _present(entry.get("Ipv6Address") for entry in interface.get("Ipv6Addresses", []))
        private += ipv4 + ipv6
        others += [entry.get("PrivateDnsName") for entry in entries]
        others += [association.get(kind) for association in associations for kind in OUTER_NAMES]
        if interface is interfaces[0] and interface["Attachment"]["DeviceIndex"] == 0:
            primary = _present([*ipv4[:1], *ipv6[:1], associations[0].get("PublicIp")])
    return Instance(
        id=described["InstanceId"],
        state=described["State"]["Name"],
        vpc_id=described.get("VpcId"),
        profile=parse_arn(profile["Arn"]) if profile else None,
        private_dns_name=described.get("PrivateDnsName"),
        private_addresses=_present(private),
        primary_addresses=primary,
        known_as=_present([*private, *others, *map(described.get, ("PrivateDnsName", "PublicDnsName", "InstanceId"))]),
        tags={tag["Key"]: tag.get("Value", "") for tag in described.get("Tags", [])},
    )


def _present(values: Iterable[str | None]) -> list[str]:
    return list(dict.fromkeys(filter(None, values)))
