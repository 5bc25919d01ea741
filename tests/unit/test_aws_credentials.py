"""Where the controller's AWS credentials come from, for node verification and for Vault's aws_iam login alike."""

import pytest
from ansible_collections.gatehouse.core.plugins.plugin_utils._aws.access import read_access
from ansible_collections.gatehouse.core.plugins.plugin_utils._aws.service import Service
from ansible_collections.gatehouse.core.plugins.plugin_utils._aws_environment import CREDENTIALS, aws_settings
from ansible_collections.gatehouse.core.plugins.plugin_utils._util.errors import GatehouseError
from ansible_collections.gatehouse.core.plugins.plugin_utils._vault.auth import methods

from tests.rig import aws_front as faults

PAIR = {"access_key": "AKIA1", "secret_key": "one"}
OTHER = {"AWS_ACCESS_KEY_ID": "ASIA2", "AWS_SECRET_ACCESS_KEY": "two", "AWS_SESSION_TOKEN": "token"}
TEMPORARY = {"access_key": "ASIA2", "secret_key": "two", "session_token": "token"}
RULE = {
    "options beat both environments": (PAIR, OTHER, OTHER, PAIR),
    "a profile beats weaker keys": ({"profile": "ops"}, {}, OTHER, {"profile": "ops"}),
    "the task beats the controller": ({}, {"EC2_ACCESS_KEY": "AKIA1", "EC2_SECRET_KEY": " one\n"}, OTHER, PAIR),
    "empty is unset": ({"profile": ""}, {"AWS_ACCESS_KEY_ID": ""}, OTHER, TEMPORARY),
    "the present spelling wins": ({}, {}, {**OTHER, "AWS_SECURITY_TOKEN": "stale"}, TEMPORARY),
    "half a pair is completed": ({"access_key": "AKIA1"}, {}, {"AWS_SECRET_ACCESS_KEY": "one"}, PAIR),
    "a temporary key gets its token": ({"access_key": "ASIA2", "secret_key": "two"}, {}, OTHER, TEMPORARY),
}


@pytest.mark.parametrize(("given", "task", "controller", "expected"), RULE.values(), ids=RULE)
def test_credentials_are_those_of_the_strongest_place(monkeypatch, given, task, controller, expected):
    for name, value in controller.items():
        monkeypatch.setenv(name, value)
    found = aws_settings(given, task)
    assert {name: found[name] for name in CREDENTIALS if found[name]} == expected


@pytest.fixture
def user(aws, tmp_path, monkeypatch):
    """The user behind the profiles, all of which reach STS on loopback."""
    user, role = aws.user(), aws.role("verifier")
    (tmp_path / "jwt").write_text("a-web-identity")
    profiles = {
        "user": f"aws_access_key_id = {user.access_key}\naws_secret_access_key = {user.secret_key}",
        "role": f"role_arn = {role}\nsource_profile = user",
        "mfa": f"role_arn = {role}\nsource_profile = user\nmfa_serial = arn:aws:iam::111111111111:mfa/user",
        "after_mfa": f"role_arn = {role}\nsource_profile = mfa",
        "web": f"role_arn = {role}\nweb_identity_token_file = {tmp_path}/jwt",
        "no_token": f"role_arn = {role}\nweb_identity_token_file = {tmp_path}/missing-jwt",
        "no_program": f"credential_process = {tmp_path}/missing-helper",
    }
    (tmp_path / "config").write_text("".join(f"[profile {name}]\n{text}\n" for name, text in profiles.items()))
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_ENDPOINT_URL", aws.url)
    return user


def ask_ec2(profile, region, **options):
    access = read_access({"profile": profile, "region": region, **options}, {})
    return Service().handle({"operation": "state", "instance_id": "i-0123456789abcdef0", **access})


def log_in(profile, region):
    unset = ("aws_access_key", "aws_secret_key", "aws_security_token", "aws_iam_server_id")
    return methods._login_call(
        "aws_iam", "aws", {**dict.fromkeys(unset, ""), "aws_profile": profile, "region": region, "role_id": "ops"}
    )


@pytest.mark.parametrize("use", [ask_ec2, log_in])
def test_a_profiles_role_is_assumed_in_the_region_that_is_in_use(aws, user, use):
    use("role", "eu-west-1")
    assert [(call.action, call.region) for call in aws.front.calls if call.signer == user] == [
        ("AssumeRole", "eu-west-1")
    ]


def test_a_profiles_role_is_assumed_at_the_given_endpoint(aws, user, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{aws.closed_port()}")
    assert ask_ec2("role", "us-east-1", endpoint_url=aws.url) == {"state": None}


@pytest.mark.parametrize("use", [ask_ec2, log_in])
@pytest.mark.parametrize(
    ("profile", "cause"),
    [
        ("role", "STS answered sts:AssumeRole with AccessDenied"),
        ("web", "STS answered sts:AssumeRoleWithWebIdentity with"),
        ("mfa", "profile mfa has mfa_serial"),
        ("after_mfa", "profile mfa has mfa_serial"),
        ("no_token", "missing-jwt"),
        ("no_program", "missing-helper"),
    ],
)
def test_credentials_that_cannot_be_had_are_an_error_that_names_the_cause(aws, user, use, profile, cause):
    aws.inject(faults.deny, "AssumeRole", user)
    with pytest.raises(GatehouseError, match=cause) as error:
        use(profile, "us-east-1")
    assert error.value.fields["reason"] == ("aws_unavailable" if use is ask_ec2 else "login_failed")
