"""The reader of kOps tokens, and the node's signer."""

import base64
import contextlib
import datetime
import email.message
import json
from urllib.parse import parse_qs, urlsplit

import pytest
from ansible_collections.gatehouse.core.plugins.module_utils._proof import body_hash, sign
from ansible_collections.gatehouse.core.plugins.plugin_utils._aws.token import read_token
from ansible_collections.gatehouse.core.plugins.plugin_utils._util.refusal import Refusal
from hypothesis import given
from hypothesis import strategies as st

from tests.rig.aws_proofs import ACTION, fields_v1, fields_v2, token
from tests.rig.aws_signature import Denied, authenticate

# Nothing here sends a request.
STS = "https://sts.example"
HASH = body_hash(b"body")


class Keys:
    access_key, secret_key, session_token, expires = "fakeaccesskey", "fakesecretkey", None, None


V1, V2 = fields_v1(Keys, STS, "body"), fields_v2(Keys, STS, "body")
VECTOR = sign(
    b"test-body", ("fakeaccesskey", "fakesecretkey", None), "sts.amazonaws.com", "us-east-1", "20240518T131902Z"
)


def read(text):
    return read_token(text, HASH, f"{STS}/")


def test_the_nodes_signer_reproduces_the_test_vector_of_kops():
    fields = json.loads(base64.b64decode(VECTOR.removeprefix("x-aws-sts ")))
    assert fields["x-kops-request-sha"] == ["2dhlzFTsYGePGxGQhK15rn+TV9HEUZxkV94zFLf7uoo"]
    assert fields["authorization"] == [
        "AWS4-HMAC-SHA256 Credential=fakeaccesskey/20240518/us-east-1/sts/aws4_request, "
        "SignedHeaders=content-length;content-type;host;x-amz-date;x-kops-request-sha, "
        "Signature=198684464845d2d52947df10171b6291e1b2223ce4bd82a380087761d91246f9"
    ]


def test_the_request_built_from_the_test_vector_passes_the_rigs_check_for_its_own_host_alone():
    def check(host):
        request = read_token(VECTOR, body_hash(b"test-body"), f"https://{host}/")
        headers = email.message.Message()
        for name, value in request.headers.items():
            headers[name] = value
        world = {"keys": {Keys.access_key: Keys}, "regions": {"us-east-1"}, "service": "sts"}
        then = datetime.datetime(2024, 5, 18, 13, 20, tzinfo=datetime.timezone.utc)
        return authenticate(request.method, "/", headers, request.body.encode(), **world, now=then)

    assert check("sts.amazonaws.com") == (Keys, "us-east-1")
    with pytest.raises(Denied, match="SignatureDoesNotMatch"):
        check("sts.example")


def test_a_version_2_token_is_read_with_the_parameters_that_kops_signs():
    signed = {f"X-Amz-{name}" for name in ("Algorithm", "Credential", "Date", "SignedHeaders", "Signature")}
    assert parse_qs(urlsplit(read(token(V2)).url).query).keys() == {"Action", "Version", *signed}


def v1(**changes):
    fields = {**V1, **{name.replace("_", "-"): value for name, value in changes.items()}}
    return token({name: value for name, value in fields.items() if value is not None})


def v2_url(old, new):
    assert old in V2["url"]
    return token({**V2, "url": V2["url"].replace(old, new)})


MALFORMED = {
    "another scheme": ("Bearer abc", "starts with neither"),
    "stray characters": (v1() + "*", "not JSON in base64"),
    "a list": (token("[]", 2), "not a JSON object"),
    "too large": (v1(User_Agent=["x" * 50000]), "over 64 KiB"),
    "too deep": (token("[" * 40000, 1), "nested deeper|not JSON"),
    "a nested value": (v1(User_Agent=[["x"]]), "not one line of text"),
    "a repeated header": (token(json.dumps(V1)[:-1] + ', "X-Amz-Date": ["1"]}', 1), "a field twice"),
    "a header in two cases": (v1(x_kops_request_sha=[HASH]), "a field twice"),
    "two values": (v1(X_Kops_Request_Sha=[HASH, HASH]), "one value each"),
    "an unknown header": (v1(X_Amz_Target=["AssumeRole"]), "unexpected headers"),
    "a line break": (v1(User_Agent=["a\r\nHost: b"]), "not one line of text"),
    "another host": (v1(Host=["elsewhere.example"]), "its host is not"),
    "a wrong length": (v1(Content_Length=["44"]), "content-length is not 43"),
    "another content type": (v1(Content_Type=["application/json"]), "content-type is not"),
    "no hash": (v1(X_Kops_Request_Sha=None), "lack x-kops-request-sha"),
    "a bad date": (v1(X_Amz_Date=["today"]), "date is unreadable"),
    "an unsigned hash": (v1(Authorization=[V1["Authorization"][0].replace(";x-kops-request-sha", "")]), "not among"),
    "a signed header that is absent": (v1(Authorization=[V1["Authorization"][0].replace("host;", "host;x;")]), "lacks"),
    "two lists of signed headers": (v1(Authorization=[V1["Authorization"][0] + ", SignedHeaders=host"]), "unreadable"),
    "an unknown field": (token({**V2, "body": ""}), "unexpected fields"),
    "another method": (token({**V2, "method": "DELETE"}), "neither GET nor POST"),
    "plain http": (v2_url("https:", "http:"), "not the controller's STS"),
    "a longer host": (v2_url("sts.example", "sts.example.net"), "not the controller's STS"),
    "a host as user": (v2_url("sts.example", "sts.example@elsewhere.example"), "not the controller's STS"),
    "another path": (v2_url("/?", "/x?"), "not the controller's STS"),
    "another action": (v2_url("GetCallerIdentity", "AssumeRole"), "another action"),
    "two actions": (v2_url("?", "?Action=AssumeRole&"), "a field twice"),
    "an action in two cases": (v2_url("?", "?action=AssumeRole&"), "a field twice"),
    "an unknown parameter": (v2_url("?", "?RoleArn=x&"), "unexpected URL parameters"),
    "an unsigned hash in a URL": (v2_url("%3Bx-kops-request-sha", ""), "not among"),
}


@pytest.mark.parametrize(("text", "fault"), MALFORMED.values(), ids=MALFORMED)
def test_a_malformed_token_is_refused(text, fault):
    with pytest.raises(Refusal, match=fault) as refusal:
        read(text)
    assert refusal.value.fields == {"reason": "malformed_proof"}


@given(st.binary(), st.sampled_from([str.lower, str.upper, str.title]))
def test_a_token_is_read_for_its_own_body_in_any_letter_case(body, case):
    signed = sign(body, ("AKID", "secret", "session"), "sts.example", "eu-west-1", "20260101T000000Z")
    fields = json.loads(base64.b64decode(signed.removeprefix("x-aws-sts ")))
    text = token({case(name): value for name, value in fields.items()})
    assert read_token(text, body_hash(body), f"{STS}/").headers["authorization"] == fields["authorization"][0]
    with pytest.raises(Refusal, match="another body"):
        read_token(text, body_hash(body + b" "), f"{STS}/")


JSON = st.recursive(
    st.none() | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=4,
)


@st.composite
def damaged_tokens(draw):
    version, fields = draw(st.sampled_from([(1, V1), (2, V2)]))
    if draw(st.booleans()):
        return token(json.dumps({**fields, draw(st.sampled_from(list(fields)) | st.text()): draw(JSON)}), version)
    text = json.dumps(fields)
    at = draw(st.integers(0, len(text)))
    return token(
        text[:at] + draw(st.text('&=%#?/@;"\\ {[a0', max_size=4)) + text[at + draw(st.integers(0, 3)) :], version
    )


@given(damaged_tokens() | st.text().map("x-aws-sts {}".format))
def test_any_token_is_refused_or_asks_our_sts_who_signed_our_body(text):
    with contextlib.suppress(Refusal):
        request = read(text)
        url = urlsplit(request.url)
        asked = parse_qs(url.query or request.body)
        assert (url.scheme, url.netloc, url.path, request.headers["host"]) == (
            "https",
            "sts.example",
            "/",
            "sts.example",
        )
        assert parse_qs(ACTION).items() <= asked.items()
        assert request.headers["x-kops-request-sha"] == HASH
