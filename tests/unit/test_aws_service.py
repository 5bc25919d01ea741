"""Which endpoints and credentials the controller and the node choose, and how hosts share calls."""

import concurrent.futures
import types

import pytest
from ansible_collections.gatehouse.core.plugins.module_utils import _metadata
from ansible_collections.gatehouse.core.plugins.modules.aws_node_proof import metadata_endpoints
from ansible_collections.gatehouse.core.plugins.plugin_utils._aws import batching
from ansible_collections.gatehouse.core.plugins.plugin_utils._aws.access import read_access
from ansible_collections.gatehouse.core.plugins.plugin_utils._aws.service import Service
from ansible_collections.gatehouse.core.plugins.plugin_utils._util import singleflight
from ansible_collections.gatehouse.core.plugins.plugin_utils._util.errors import GatehouseError

from tests.rig import aws_front as faults
from tests.rig.aws_http import Reply
from tests.rig.aws_proofs import body_hash, fields_v1, token
from tests.rig.process import wait_until

KEYS = {"access_key": "AKID", "secret_key": "secret"}


def audience(**options):
    """This operation only resolves a name. It sends nothing."""
    return Service().handle({"operation": "audience", **read_access({**KEYS, **options}, {})})["sts_host"]


@pytest.mark.parametrize(
    ("region", "host"),
    [
        ("us-east-1", "sts.us-east-1.amazonaws.com"),
        ("nz-newer-1", "sts.nz-newer-1.amazonaws.com"),
        ("cn-north-1", "sts.cn-north-1.amazonaws.com.cn"),
        ("us-gov-west-1", "sts.us-gov-west-1.amazonaws.com"),
    ],
)
def test_a_node_signs_for_the_regional_sts_of_its_partition(region, host):
    assert audience(region=region) == host


@pytest.mark.parametrize("url", ["http://sts.example", "http://127.0.0.1.example", "http://localhost.example:80"])
def test_plain_http_is_refused_beyond_loopback(url, monkeypatch):
    with pytest.raises(GatehouseError, match="only for loopback"):
        audience(region="us-east-1", endpoint_url=url)
    monkeypatch.setenv("AWS_ENDPOINT_URL", url)
    with pytest.raises(GatehouseError, match="only for loopback"):
        audience(region="us-east-1")


def test_a_controller_without_credentials_is_told_where_to_put_them():
    with pytest.raises(GatehouseError, match="Set AWS_PROFILE") as error:
        audience(region="us-east-1", access_key=None, secret_key=None)
    assert error.value.fields == {"reason": "aws_unavailable"}


def test_a_profile_supplies_credentials_and_region_and_beats_keys_in_the_environment(aws, tmp_path, monkeypatch):
    user, instance = aws.user(), aws.launch(region="eu-west-1")
    keys = f"aws_access_key_id = {user.access_key}\r\naws_secret_access_key = {user.secret_key}"
    (tmp_path / "config").write_text(f"[profile ops]\r\nregion = eu-west-1\r\n{keys}\r\n")
    for name, value in {**aws.controller.env, "AWS_CONFIG_FILE": str(tmp_path / "config")}.items():
        monkeypatch.setenv(name, value)
    assert verify(Service(), aws, instance.credentials, profile="ops")["region"] == "eu-west-1"
    assert aws.calls(user)["DescribeInstances"] == 1


def test_a_key_is_never_paired_with_a_session_token_from_elsewhere(monkeypatch):
    monkeypatch.setenv("AWS_SESSION_TOKEN", "another identity's")
    assert read_access(KEYS, {})["access"]["session_token"] is None


def request(aws, signer, **options):
    fields = fields_v1(signer, aws.url, "body", region=options.get("region", "us-east-1"))
    proof = {"token": token(fields), "body_hash": body_hash("body")}
    access = read_access({"endpoint_url": aws.url, **options}, {})
    return {"operation": "verify", "policy": {"node_roles": ["web-node"]}, **proof, **access}


def verify(service, aws, signer, **options):
    return service.handle(request(aws, signer, **options))


@pytest.fixture
def waiting(monkeypatch):
    """A list with an entry for each thread that waits for a shared call."""
    entries = []

    class Watched(concurrent.futures.Future):
        def result(self, timeout=None):
            if self.done():
                return super().result()
            entries.append(self)
            try:
                return super().result(timeout)
            finally:
                entries.remove(self)

    for module in (batching, singleflight):
        monkeypatch.setattr(module, "Future", Watched)
    return entries


def test_all_the_waiting_for_one_host_has_a_deadline(aws, monkeypatch):
    monkeypatch.setitem(Service.handle.__globals__, "DEADLINE", 0.1)
    user = aws.user()
    aws.inject(faults.stall, "DescribeInstances", user, times=1)
    with pytest.raises(GatehouseError, match="seconds in all") as error:
        verify(Service(), aws, aws.launch().credentials, region="us-east-1", **user.options)
    assert error.value.fields == {"reason": "aws_unavailable"}


def test_hosts_that_ask_at_once_share_calls_and_each_gets_its_own_verdict(aws, waiting):
    service, user = Service(), aws.user()
    instances = [aws.launch() for _ in range(40)]
    instances[7].set_state("stopped")

    def answer_once_all_wait(_call, proceed):
        wait_until(lambda: sum(not each.done() for each in list(waiting)) == 40, "every host")
        return proceed()

    aws.inject(answer_once_all_wait, "DescribeInstances", user, times=1)
    requests = [request(aws, each.credentials, region="us-east-1", **user.options) for each in instances]
    with concurrent.futures.ThreadPoolExecutor(len(requests)) as pool:
        answers = [pool.submit(service.handle, each) for each in requests]

    assert answers.pop(7).exception().fields == {"reason": "instance_not_running"}
    del instances[7]
    assert [answer.result()["instance_id"] for answer in answers] == [each.id for each in instances]
    calls = aws.calls(user)
    assert (calls["GetCallerIdentity"], calls["GetInstanceProfile"]) == (1, 1)
    assert calls["DescribeInstances"] <= 3  # The delayed call, the rest, and a repeat if the first timed out.


@pytest.mark.parametrize("action", ["GetCallerIdentity", "AssumeRole"])
def test_a_region_that_fails_does_not_fail_a_host_of_another_that_waits_for_the_same_answer(aws, waiting, action):
    service, user = Service(), aws.user()
    options = {**user.options, "assume_role_arn": aws.role("verifier") if action == "AssumeRole" else None}
    failing, sound = (
        request(aws, aws.launch(region=region).credentials, region=region, **options)
        for region in ("eu-west-1", "us-east-1")
    )

    def deny_once_the_other_waits(call, proceed):
        wait_until(lambda: waiting, "the other host")
        return faults.deny(call, proceed)

    aws.inject(deny_once_the_other_waits, action, user, times=1)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        refused = pool.submit(service.handle, failing)
        wait_until(lambda: aws.calls(user)[action], "the first host's call")
        assert service.handle(sound)["region"] == "us-east-1"
    assert refused.exception().fields == {"reason": "aws_unavailable"}


def test_the_state_of_an_instance_is_asked_anew_each_time_and_an_unknown_one_has_none(aws):
    service, instance = Service(), aws.launch()
    access = read_access({"endpoint_url": aws.url, "region": "us-east-1", **aws.controller.options}, {})

    def state(instance_id):
        return service.handle({"operation": "state", "instance_id": instance_id, **access})["state"]

    assert state(instance.id) == "running"
    instance.set_state("terminated")
    assert state(instance.id) == "terminated"
    assert state("i-0123456789abcdef0") is None


def test_a_failure_is_not_remembered(aws):
    service, user, signer = Service(), aws.user(), aws.launch().credentials
    aws.inject(faults.deny, "GetInstanceProfile", user, times=1)
    with pytest.raises(GatehouseError, match="lacks that permission"):
        verify(service, aws, signer, region="us-east-1", **user.options)
    assert verify(service, aws, signer, region="us-east-1", **user.options)["role"] == "web-node"


def test_disabling_metadata_turns_off_the_default_addresses_alone():
    assert metadata_endpoints("http://127.0.0.1:1") == ["http://127.0.0.1:1"]
    with pytest.raises(_metadata.NoCredentials, match="AWS_EC2_METADATA_DISABLED"):
        metadata_endpoints(None)


def test_a_node_tries_its_second_metadata_address_and_uses_no_proxy(aws, monkeypatch):
    closed, instance = f"http://127.0.0.1:{aws.closed_port()}", aws.launch()
    monkeypatch.setenv("http_proxy", closed)
    monkeypatch.delenv("no_proxy", raising=False)
    found = _metadata.instance_credentials([closed, f"{instance.metadata_url}/"])
    assert found.access_key == instance.credentials.access_key


@pytest.mark.parametrize("busy", [Reply(429), Reply(503), None], ids=["429", "503", "hangs up"])
def test_a_node_backs_off_while_its_metadata_service_throttles(aws, monkeypatch, busy):
    instance, pauses = aws.launch(), []
    monkeypatch.setattr(_metadata, "time", types.SimpleNamespace(sleep=pauses.append))
    briefly = aws.servers.add(lambda request: busy if sum(pauses) < 1 else instance.metadata(request))
    assert _metadata.instance_credentials([briefly]).access_key == instance.credentials.access_key
    with pytest.raises(_metadata.NoCredentials, match="it is busy"):
        _metadata.instance_credentials([aws.servers.add(lambda _request: busy)])
