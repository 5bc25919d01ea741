"""ARNs, and what is made of EC2's description of an instance."""

import contextlib

import pytest
from ansible_collections.gatehouse.core.plugins.plugin_utils._aws.arn import Arn, parse_arn
from ansible_collections.gatehouse.core.plugins.plugin_utils._aws.instance import read_instance
from ansible_collections.gatehouse.core.plugins.plugin_utils._aws.policy import Policy
from ansible_collections.gatehouse.core.plugins.plugin_utils._aws.verdict import check_host, check_running, check_signer
from ansible_collections.gatehouse.core.plugins.plugin_utils._util.refusal import Refusal
from hypothesis import given
from hypothesis import strategies as st

ID = "i-0123456789abcdef0"
CONTROLLER = parse_arn("arn:aws:iam::111111111111:user/deploy")
SIGNER = f"arn:aws:sts::111111111111:assumed-role/web/{ID}"

names = st.text("abzAZ09_+=,.@-", min_size=1, max_size=8)
arns = st.builds(
    Arn,
    st.sampled_from(["aws", "aws-cn", "aws-us-gov", "aws-eusc"]),
    st.sampled_from(["iam", "sts"]),
    st.text("019", min_size=12, max_size=12),
    st.sampled_from(["role", "user", "assumed-role", "instance-profile"]),
    st.lists(names, max_size=3).map("/".join),
    names,
)


@given(arns)
def test_an_arn_is_read_back_whatever_its_path(arn):
    assert parse_arn(str(arn)) == arn


@given(st.integers(0, len(SIGNER)), st.integers(0, 4), st.text(":/\n -web1\u0661", max_size=4))
def test_no_altered_arn_passes_for_an_instance_of_the_role(at, cut, text):
    altered = SIGNER[:at] + text + SIGNER[at + cut :]
    with contextlib.suppress(ValueError, Refusal):
        check_signer(parse_arn(altered), CONTROLLER, Policy(["web"]))
        assert altered[:-17] == SIGNER[:-17]
        assert set(altered[-17:]) <= set("0123456789abcdef")


def interface(index, *ipv4, ipv6=(), public=None):
    association = {"Association": {"PublicIp": public, "PublicDnsName": "ec2-public.example"}} if public else {}
    return {
        "Attachment": {"DeviceIndex": index},
        "PrivateIpAddress": ipv4[0],
        "PrivateIpAddresses": [{"PrivateIpAddress": address} for address in reversed(ipv4)],
        "Ipv6Addresses": [{"Ipv6Address": address} for address in ipv6],
        **association,
    }


def instance(*interfaces):
    state = {"Name": "running", "Code": 272}
    return read_instance(
        {"InstanceId": ID, "State": state, "PrivateDnsName": "ip.example", "NetworkInterfaces": interfaces}
    )


BUSY = instance(
    interface(1, "10.0.9.9", public="203.0.113.9"),
    interface(0, "10.0.0.5", "10.0.0.6", ipv6=["2001:db8::5", "2001:db8::6"], public="203.0.113.5"),
)


def test_names_come_from_the_primary_interface_wherever_ec2_lists_it():
    result = BUSY.kops_result(use_instance_id=True)
    assert result["certificate_names"] == [ID, "ip.example", "10.0.0.5", "2001:db8::5", "203.0.113.5"]
    assert result["challenge_endpoint"] == "10.0.0.5:3987"


@pytest.mark.parametrize(
    "address", ["10.0.0.6", "10.0.9.9", "203.0.113.9", "2001:DB8:0::6", "IP.example.", "ec2-public.example", ID]
)
def test_an_instance_is_matched_by_each_of_its_addresses_and_by_no_near_one(address):
    check_host(BUSY, Policy(["web"], address=address))
    with pytest.raises(Refusal, match="Expected the instance at"):
        check_host(BUSY, Policy(["web"], address=f"{address}1"))


def test_an_instance_without_an_address_is_refused():
    with pytest.raises(Refusal, match="without an address"):
        check_running(instance(), parse_arn(SIGNER), "us-east-1")


def test_an_interface_that_is_not_attached_is_skipped():
    loose = {name: value for name, value in interface(0, "10.0.7.7").items() if name != "Attachment"}
    assert instance(loose, interface(0, "10.0.0.5")).known_as == ["10.0.0.5", "ip.example", ID]


@pytest.mark.parametrize("kind", ["PublicIp", "CarrierIp", "CustomerOwnedIp"])
def test_the_outer_address_of_a_secondary_one_reaches_the_instance_and_is_in_no_certificate(kind):
    described = interface(0, "10.0.0.5", "10.0.0.6")
    described["PrivateIpAddresses"][0]["Association"] = {kind: "203.0.113.6"}
    check_host(instance(described), Policy(["web"], address="203.0.113.6"))
    assert instance(described).kops_result(False)["certificate_names"] == ["ip.example", "10.0.0.5"]


def test_no_name_comes_from_a_secondary_interface():
    assert instance(interface(1, "10.0.9.9")).kops_result(False)["certificate_names"] == ["ip.example"]
