"""One play in which each host is one case for `aws_node_verify`: honest, refused, or let down by AWS."""

import dataclasses
import functools
import json
import sys

import pytest
from botocore.auth import SigV4QueryAuth

from tests.rig import aws_front as faults
from tests.rig import tls
from tests.rig.aws import ACCOUNT
from tests.rig.aws_proofs import altering_python, fields_v1, fields_v2, token

OTHER_ACCOUNT = "222222222222"
UNKNOWN_ID = "i-0123456789abcdef0"
BODY = '{"certs": {"kubelet": "é"}}\n'
CALLER, DESCRIBE, PROFILE = "GetCallerIdentity", "DescribeInstances", "GetInstanceProfile"


class Cases:
    def __init__(self, aws, folder):
        self.aws, self.folder = aws, folder
        self.hosts, self.instances, self.users, self.tokens = {}, {}, {}, []

    def node(self, name, instance=None, variables=None, **options):
        """A host that runs the module."""
        instance = self.instances[name] = instance or self.aws.launch()
        options = {"node_roles": ["web-node"], "metadata_endpoint": instance.metadata_url, **options}
        self.hosts[name] = {
            "ansible_connection": "local",
            "ansible_python_interpreter": sys.executable,
            **instance.variables,
            **(variables or {}),
            "options": options,
        }
        return instance

    def altering(self, name, change):
        self.node(name, variables={"ansible_python_interpreter": altering_python(self.folder / name, change)})

    def token(self, name, text, **options):
        """A host that cannot be reached, for which a token is at hand."""
        self.tokens.append(text)
        options = {"node_roles": ["web-node"], "token": text, "body": BODY, **options}
        self.hosts[name] = {"ansible_ssh_executable": "false", "options": options}

    def signed_by(self, name, credentials, fields=fields_v1, minutes=0, **options):
        self.token(name, token(fields(credentials, self.aws.url, BODY, minutes=minutes)), **options)

    def instance(self, name, launch=None, **options):
        instance = self.instances[name] = self.aws.launch(**(launch or {}))
        self.signed_by(name, instance.credentials, **options)
        return instance

    def sts_does(self, name, fault, times=None, **options):
        self.aws.inject(fault, CALLER, self.instance(name, **options).credentials, times)

    def controller_meets(self, name, fault, action, times=None):
        user = self.users[name] = self.aws.user()
        self.instance(name, **user.options)
        self.aws.inject(fault, action, user, times)


def add_slow_cases(cases):
    """These come first, so that their waits pass while the others run."""
    aws = cases.aws
    cases.sts_does("sts_stalls", faults.stall, fields=fields_v2)
    cases.controller_meets("ec2_stalls", faults.stall, DESCRIBE)
    cases.signed_by("unknown_instance", aws.assume("web-node", UNKNOWN_ID))
    cases.instance("stays_pending").set_state("pending")
    cases.controller_meets("new_instance", faults.no_instances, DESCRIBE, times=2)
    cases.controller_meets("was_pending", faults.rewrite(">running<", ">pending<"), DESCRIBE, times=1)
    cases.node("silent_metadata", metadata_endpoint=aws.servers.add(faults.stall))


def add_honest_cases(cases):
    aws = cases.aws
    tags = {"kops.k8s.io/instancegroup": "nodes-a", "Name": "{{ 6 * 7 }}"}
    honest = cases.node("honest", aws.launch(tags=tags, public="203.0.113.7"), host_key_files=[f"{cases.folder}/key*"])
    (cases.folder / "key.pub").write_bytes(b"ssh-ed25519 AAAAC3Nz root@node\r\n")
    (cases.folder / "key").write_text("-----BEGIN OPENSSH PRIVATE KEY-----\n")
    cases.node("no_host_keys", host_key_files=[], vpc_id=honest.vpc_id, use_instance_id_for_node_name=True)
    cases.node("other_region", aws.launch(region="eu-west-1"))
    spaced = aws.launch(region="eu-west-1")
    cases.node("untidy", spaced, {"instance_id": f" {spaced.id}\r", "placement": None, "region": "eu-west-1 "})
    cases.node("local_zone", aws.launch(region="us-west-2"), {"placement": {"region": "us-west-2-lax-1"}})
    cases.node("own_region", variables={"placement": None, "region": "emea"})
    verifier = aws.role("verifier", OTHER_ACCOUNT)
    cases.node("other_account", aws.launch(account=OTHER_ACCOUNT), assume_role_arn=verifier)
    authority = tls.issue(cases.folder, "ca")
    secure = aws.serve_tls(tls.issue(cases.folder, "sts", authority))
    cases.node("over_tls", endpoint_url=secure, aws_ca_bundle=str(authority.cert))
    cases.node("untrusted_tls", endpoint_url=secure)

    cases.instance("v1")
    cases.instance("v2", fields=fields_v2)
    cases.instance("v2_with_expiry", fields=functools.partial(fields_v2, signer=SigV4QueryAuth))
    old_style = {"Content-Length": ["43"], "User-Agent": ["aws-sdk-go/1.44.0 (go1.19; linux; amd64)"]}
    cases.token("v1_with_length", token(fields_v1(aws.launch().credentials, aws.url, BODY) | old_style))
    cases.instance("slightly_fast_clock", minutes=10)
    cases.instance("ipv6_only", {"address": "2001:db8::7"})
    cases.instance("two_interfaces", {"address": "127.0.7.2", "more": ["127.0.7.1"]})
    cases.instance("role_arn", {"role": "pathed"}, node_roles=[aws.role("pathed", path="/fleet/")])


def add_refused_cases(cases):
    aws, good = cases.aws, cases.aws.launch()
    cases.node("no_metadata", metadata_endpoint=f"http://127.0.0.1:{aws.closed_port()}")
    cases.node("no_profile", aws.launch(role=None))
    cases.node("other_instance", variables={"instance_id": UNKNOWN_ID})
    cases.instance("other_vpc", vpc_id="vpc-0a1b2c3d")
    cases.instance("token_of_other_instance", instance_id=UNKNOWN_ID)

    cases.altering("other_host_key", "result['ssh_host_keys'] = ['ssh-ed25519 AAAA']")
    cases.altering("key_with_newline", "result['ssh_host_keys'] = ['ssh-ed25519 AAAA\\n* ssh-ed25519 BBBB']")
    cases.altering("huge_answer", "result['ssh_host_keys'] = ['ssh-ed25519 ' + 'A' * 70000]")
    cases.altering("no_proof", "del result['proof']")
    cases.altering("garbled", "print(json.dumps(result)[:-9]); sys.exit()")
    cases.altering("deep_answer", "print('{\"a\":' * 50000 + '1' + '}' * 50000); sys.exit()")
    cases.token("unreadable", "x-aws-sts !!!")
    cases.token("foreign_url", token(fields_v2(good.credentials, good.metadata_url, BODY)))
    cases.instances["foreign_url"] = good
    cases.signed_by("other_body", good.credentials, body=BODY.strip())

    forged = dataclasses.replace(good.credentials, secret_key="guessed")
    cases.signed_by("forged_v1", forged)
    cases.signed_by("forged_v2", forged, fields_v2)
    cases.signed_by("expired_credentials", aws.assume("web-node", good.id, seconds=-60))
    cases.signed_by("slow_clock", good.credentials, minutes=-20)
    cases.signed_by("fast_clock", good.credentials, fields_v2, minutes=20)
    cases.sts_does("china", faults.rewrite("arn:aws:", "arn:aws-cn:"))
    cases.instance("foreign_account", {"account": OTHER_ACCOUNT})
    cases.instance("unseen_account", {"account": OTHER_ACCOUNT}, accounts=[int(OTHER_ACCOUNT)])
    cases.signed_by("iam_user", aws.user())
    cases.instance("other_role", {"role": "db-node"})
    cases.instance("role_of_other_account", node_roles=[f"arn:aws:iam::{OTHER_ACCOUNT}:role/web-node"])
    cases.instance("role_of_other_path", {"role": "pathed"}, node_roles=[f"arn:aws:iam::{ACCOUNT}:role/pathed"])
    cases.signed_by("human_session", aws.assume("web-node", "alice"))
    cases.instance("stopped").set_state("stopped")
    cases.signed_by("borrowed_id", aws.assume("web-node", aws.launch(role="db-node").id))
    cases.signed_by("borrowed_id_without_profile", aws.assume("web-node", aws.launch(role=None).id))
    cases.sts_does("role_made_again", faults.rewrite("<UserId>AROA", "<UserId>AROAOLD"))


def add_fault_cases(cases):
    elsewhere = cases.instances["redirect_target"] = cases.aws.launch()
    cases.sts_does("sts_throttles_once", faults.throttle, times=1)
    cases.sts_does("sts_throttles", faults.throttle)
    cases.sts_does("sts_breaks", faults.break_down)
    cases.sts_does("sts_hangs_up", faults.hang_up, fields=fields_v2)
    cases.sts_does("sts_redirects", faults.answer(307, Location=elsewhere.metadata_url))
    cases.sts_does("sts_says_html", faults.answer(200, "<html><p>Sign in</html>"))
    cases.sts_does("sts_names_nobody", faults.rewrite("arn:aws:sts", "nobody"))
    cases.controller_meets("ec2_throttles_once", faults.throttle, DESCRIBE, times=1)
    cases.controller_meets("ec2_throttles", faults.throttle, DESCRIBE)
    cases.controller_meets("ec2_breaks", faults.answer(502, "<html>Bad gateway</html>"), DESCRIBE)
    cases.controller_meets("ec2_says_html", faults.answer(200, "<html/>"), DESCRIBE)
    cases.controller_meets("ec2_denied", faults.deny, DESCRIBE)
    cases.controller_meets("iam_denied", faults.deny, PROFILE)
    cases.instance("bad_controller", access_key=cases.aws.controller.access_key, secret_key="not-the-secret")


@pytest.fixture(scope="module")
def cases(aws, tmp_path_factory):
    cases = Cases(aws, tmp_path_factory.mktemp("cases"))
    for add in (add_slow_cases, add_honest_cases, add_refused_cases, add_fault_cases):
        add(cases)
    return cases


@pytest.fixture(scope="module")
def run(cases, aws, module_ansible):
    cases.controller = aws.user()
    names = sorted({name for host in cases.hosts.values() for name in host["options"]})
    task = {
        "name": "verify",
        "gatehouse.core.aws_node_verify": {name: f"{{{{ options.{name} | default(omit) }}}}" for name in names},
    }
    env = {**aws.env, **cases.controller.env, "AWS_MAX_ATTEMPTS": 2, "ANSIBLE_LOG_PATH": cases.folder / "log"}
    return module_ansible.tasks([task], "-vvvvv", "--check", "--forks", 12, hosts=cases.hosts, env=env, check=False)


def test_an_honest_node_is_described_as_aws_knows_it(run, cases):
    instance, result = cases.instances["honest"], run.ok("verify", "honest")
    name = f"ip-{instance.address.replace('.', '-')}.ec2.internal"
    assert result["node"] == {
        "node_name": name,
        "certificate_names": [name, instance.address, "203.0.113.7"],
        "challenge_endpoint": f"{instance.address}:3987",
        "instance_group_name": "nodes-a",
        "instance_id": instance.id,
        "account_id": ACCOUNT,
        "role": "web-node",
        "arn": f"arn:aws:sts::{ACCOUNT}:assumed-role/web-node/{instance.id}",
        "region": "us-east-1",
        "tags": {"kops.k8s.io/instancegroup": "nodes-a", "Name": "{{ 6 * 7 }}"},
        "ssh_host_keys": ["ssh-ed25519 AAAAC3Nz"],
    }
    assert (result["changed"], result["warnings"], "reason" in result) == (False, [], False)


def test_the_node_asks_its_metadata_service_for_credentials_once(run, cases):
    assert [line.split()[0] for line in cases.instances["honest"].metadata.requests] == ["PUT", "GET", "GET"]


@pytest.mark.parametrize(
    ("host", "expected"),
    [
        ("no_host_keys", {"ssh_host_keys": []}),
        ("other_region", {"region": "eu-west-1"}),
        ("untidy", {"region": "eu-west-1"}),
        ("local_zone", {"region": "us-west-2"}),
        ("own_region", {"region": "us-east-1"}),
        ("other_account", {"account_id": OTHER_ACCOUNT}),
        ("over_tls", {}),
        ("v1", {"ssh_host_keys": []}),
        ("v1_with_length", {"role": "web-node"}),
        ("v2_with_expiry", {}),
        ("v2", {}),
        ("slightly_fast_clock", {}),
        ("ipv6_only", {"challenge_endpoint": "[2001:db8::7]:3987"}),
        ("two_interfaces", {"certificate_names": ["ip-127-0-7-2.ec2.internal", "127.0.7.2"]}),
        ("role_arn", {"role": "pathed"}),
        ("new_instance", {}),
        ("was_pending", {}),
        ("sts_throttles_once", {}),
        ("ec2_throttles_once", {}),
    ],
)
def test_a_genuine_node_is_admitted(run, cases, host, expected):
    if host in cases.instances:
        expected = {**expected, "instance_id": cases.instances[host].id}
    node = run.ok("verify", host)["node"]
    assert {name: node[name] for name in expected} == expected


def test_the_instance_id_can_be_the_nodes_name(run, cases):
    node = run.ok("verify", "no_host_keys")["node"]
    assert node["node_name"] == node["certificate_names"][0] == cases.instances["no_host_keys"].id


@pytest.mark.parametrize(
    ("host", "reason", "cause"),
    [
        ("no_metadata", "no_instance_credentials", "Connection refused"),
        ("silent_metadata", "no_instance_credentials", "timed out"),
        ("no_profile", "no_instance_credentials", "no instance profile"),
        ("unreadable", "malformed_proof", "not JSON in base64"),
        ("foreign_url", "malformed_proof", "not the controller's STS endpoint"),
        ("key_with_newline", "malformed_proof", "not a public key"),
        ("huge_answer", "malformed_proof", "over 64 KiB"),
        ("no_proof", "malformed_proof", "returned none"),
        ("garbled", "malformed_proof", "failed on the host"),
        ("deep_answer", "malformed_proof", ""),
        ("other_body", "body_mismatch", "another body"),
        ("other_host_key", "body_mismatch", "another body"),
        ("forged_v1", "sts_rejected", "SignatureDoesNotMatch"),
        ("forged_v2", "sts_rejected", "SignatureDoesNotMatch"),
        ("expired_credentials", "sts_rejected", "ExpiredToken"),
        ("slow_clock", "clock_skew", "Set the node's clock"),
        ("fast_clock", "clock_skew", "Set the node's clock"),
        ("china", "wrong_partition", "arn:aws-cn:"),
        ("foreign_account", "wrong_account", f"account {ACCOUNT}, but found arn:aws:sts::{OTHER_ACCOUNT}"),
        ("iam_user", "not_a_role", ":user/"),
        ("other_role", "role_not_allowed", "has the role db-node"),
        ("role_of_other_account", "role_not_allowed", f"web-node of account {ACCOUNT}"),
        ("role_of_other_path", "role_not_allowed", "role/fleet/pathed"),
        ("human_session", "not_an_instance", "web-node/alice"),
        ("unknown_instance", "instance_not_found", f"{UNKNOWN_ID} in us-east-1"),
        ("unseen_account", "instance_not_found", "assume_role_arn"),
        ("stays_pending", "instance_not_running", "it is pending"),
        ("stopped", "instance_not_running", "it is stopped"),
        ("borrowed_id", "profile_mismatch", "db-node-profile holds db-node"),
        ("borrowed_id_without_profile", "profile_mismatch", "it has no profile"),
        ("role_made_again", "profile_mismatch", "AROAOLD"),
        ("other_instance", "host_mismatch", f"Expected the instance {UNKNOWN_ID}, but found i-"),
        ("token_of_other_instance", "host_mismatch", UNKNOWN_ID),
        ("other_vpc", "host_mismatch", "vpc-0a1b2c3d"),
        ("sts_stalls", "aws_unavailable", "no answer in 10 seconds"),
        ("sts_throttles", "aws_unavailable", "Throttling; attempts: 2"),
        ("sts_breaks", "aws_unavailable", "HTTP 500 InternalError (attempts: 2)"),
        ("sts_hangs_up", "aws_unavailable", "the connection failed"),
        ("sts_redirects", "aws_unavailable", "sts:GetCallerIdentity for the node"),
        ("sts_says_html", "aws_unavailable", "its answer is not AWS's"),
        ("sts_names_nobody", "aws_unavailable", "its answer is not AWS's"),
        ("ec2_stalls", "aws_unavailable", "ec2:DescribeInstances, but it gave no answer"),
        ("ec2_throttles", "aws_unavailable", "RequestLimitExceeded; attempts: 2"),
        ("ec2_breaks", "aws_unavailable", "HTTP 502"),
        ("ec2_says_html", "aws_unavailable", "its answer is not AWS's"),
        ("ec2_denied", "aws_unavailable", "Allow ec2:DescribeInstances"),
        ("iam_denied", "aws_unavailable", "Allow iam:GetInstanceProfile"),
        ("bad_controller", "aws_unavailable", "the controller's own credentials"),
        ("untrusted_tls", "aws_unavailable", "TLS failed"),
    ],
)
def test_a_refusal_has_its_reason_and_its_cause(run, host, reason, cause):
    result = run.failed("verify", host)
    assert result.get("reason") == reason, result
    assert result["msg"].startswith("Expected ")
    assert cause in result["msg"]
    assert "node" not in result


@pytest.mark.parametrize("host", ["foreign_url", "redirect_target"])
def test_a_proof_goes_nowhere_but_to_the_controllers_sts(run, cases, host):
    assert cases.instances[host].metadata.requests == []


def test_the_controllers_identity_and_each_profile_are_asked_for_once(run, cases, aws):
    calls = [call for call in aws.front.calls if call.signer == cases.controller and call.headers["Host"] in aws.url]
    profiles = sorted(call.parameters["InstanceProfileName"] for call in calls if call.action == PROFILE)
    assert profiles == ["db-node-profile", "pathed-profile", "web-node-profile"]
    assert [call.action for call in calls].count(CALLER) == 1


def test_a_denial_is_not_retried(run, cases, aws):
    assert aws.calls(cases.users["ec2_denied"])[DESCRIBE] == 1


def test_no_credential_or_token_is_shown_at_the_highest_verbosity(run, cases, aws):
    shown = run.output + (cases.folder / "log").read_text() + json.dumps(run.events)
    secrets = [value for each in aws.front.keys.values() for value in (each.secret_key, each.session_token) if value]
    tokens = [text[-80:] for text in cases.tokens if len(text) > 80]
    assert "aws_node_proof.py" in shown
    assert [text for text in [*secrets, *tokens, "Signature=", "not-the-secret"] if text in shown] == []
