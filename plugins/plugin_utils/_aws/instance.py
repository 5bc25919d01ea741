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
class Interface:
    """Each list of addresses starts with the primary one."""

    device_index: int
    ipv4: list[str]
    ipv6: list[str]
    public: str | None
    """That of the primary address."""
    other_names: list[str]


@dataclasses.dataclass(frozen=True)
class Instance:
    id: str
    state: str
    vpc_id: str | None
    profile: Arn | None
    private_dns_name: str | None
    public_dns_name: str | None
    interfaces: list[Interface]
    tags: dict[str, str]

    @property
    def private_addresses(self) -> list[str]:
        return _present(address for each in self.interfaces for address in (*each.ipv4, *each.ipv6))

    @property
    def known_as(self) -> list[str]:
        """Everything by which a connection can address this instance."""
        others = (name for each in self.interfaces for name in each.other_names)
        return _present([*self.private_addresses, *others, self.private_dns_name, self.public_dns_name, self.id])

    def kops_result(self, use_instance_id: bool) -> dict[str, Any]:
        first, address = self.interfaces[0], self.private_addresses[0]
        addresses = [*first.ipv4[:1], *first.ipv6[:1], first.public] if first.device_index == 0 else []
        names = _present([self.id if use_instance_id else None, self.private_dns_name, *addresses]) or [self.id]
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
    return Instance(
        id=described["InstanceId"],
        state=described["State"]["Name"],
        vpc_id=described.get("VpcId"),
        profile=parse_arn(profile["Arn"]) if profile else None,
        private_dns_name=described.get("PrivateDnsName"),
        public_dns_name=described.get("PublicDnsName"),
        interfaces=[_read_interface(each) for each in interfaces],
        tags={tag["Key"]: tag.get("Value", "") for tag in described.get("Tags", [])},
    )


def _read_interface(described: dict[str, Any]) -> Interface:
    # The interface itself repeats its primary address, and so puts it first.
    entries = [described, *described.get("PrivateIpAddresses", [])]
    associations = [entry.get("Association", {}) for entry in entries]
    return Interface(
        device_index=described["Attachment"]["DeviceIndex"],
        ipv4=_present(entry.get("PrivateIpAddress") for entry in entries),
        ipv6=_present(entry.get("Ipv6Address") for entry in described.get("Ipv6Addresses", [])),
        public=associations[0].get("PublicIp"),
        other_names=_present(
            [
                *(entry.get("PrivateDnsName") for entry in entries),
                *(entry.get(kind) for entry in associations for kind in OUTER_NAMES),
            ]
        ),
    )


def _present(values: Iterable[str | None]) -> list[str]:
    return list(dict.fromkeys(filter(None, values)))
