"""The judgements behind declared state."""

import pytest
from ansible_collections.gatehouse.core.plugins.plugin_utils._vault.http.messages import Call, Reply
from ansible_collections.gatehouse.core.plugins.plugin_utils._vault.resource.compare import Verdict, compare
from ansible_collections.gatehouse.core.plugins.plugin_utils._vault.resource.schema import Field

SAME, UNSURE, DIFFERENT = Verdict
DURATION, TEXT, NUMBER = Field("ttl", "string", "duration"), Field("a", "string"), Field("a", "integer")
FLAG, MAP, PAIRS = Field("a", "boolean"), Field("a", "object", "map"), Field("a", "object", "kvpairs")
ID = "4d2e3fdf-b958-22de-49dd-a6f24d6bc9fa"


def array(name):
    return Field(name, "array")


@pytest.mark.parametrize(
    ("field", "given", "current", "verdict"),
    [
        (DURATION, "1h30m", 5400, SAME),
        (DURATION, "1.5h", "1h30m0s", SAME),
        (DURATION, "", 0, SAME),
        (DURATION, "1m", 1, DIFFERENT),
        (DURATION, "soon", 0, DIFFERENT),
        (DURATION, 0, 60, DIFFERENT),
        (NUMBER, "3", 3, SAME),
        (NUMBER, 2**63 - 1, 2**63 - 2, DIFFERENT),
        (NUMBER, "three", 0, DIFFERENT),
        (Field("key_bits", "integer"), 0, 2048, UNSURE),
        (FLAG, "True", True, SAME),
        (FLAG, "maybe", False, DIFFERENT),
        (TEXT, "007", "7", DIFFERENT),
        (TEXT, "true", "1", DIFFERENT),
        (TEXT, "b,a", "a,b", DIFFERENT),
        (TEXT, "UID", "uid", UNSURE),
        (TEXT, "Two words", "two words", DIFFERENT),
        (TEXT, "transit", "transit/", UNSURE),
        (TEXT, "http://a", "http://a/b", DIFFERENT),
        (TEXT, "root", ID, UNSURE),
        (TEXT, "", ID, DIFFERENT),
        (TEXT, ID.replace("4", "5"), ID, DIFFERENT),
        (TEXT, "x://a:b@host", "x://a:xxxxx@host", SAME),
        (TEXT, "x://a:b@other", "x://a:xxxxx@host", DIFFERENT),
        (array("policies"), "B, a,a", ["a", "b"], SAME),
        (array("policies"), "a", ["a", "b"], DIFFERENT),
        (array("policies"), [], None, SAME),
        (array("policies"), [], ["a"], DIFFERENT),
        (array("allowed_names"), "B,a", ["a", "b"], UNSURE),
        (array("allowed_names"), ["a", "b"], ["a,b"], DIFFERENT),
        (array("token_bound_cidrs"), "::1/128", ["::1"], SAME),
        (array("token_bound_cidrs"), "10.0.0.0/8", ["10.0.0.0"], DIFFERENT),
        (array("unheard_of"), "b,a", ["a", "b"], UNSURE),
        (array("unheard_of"), "a,b", ["b", "a"], DIFFERENT),
        (array("unheard_of"), "a,b", ["a,b"], UNSURE),
        (array("usage"), "crl-signing", ["crl-signing", "read-only"], SAME),
        (array("usage"), "crl-signing", ["crl-signing", "ocsp-signing", "read-only"], DIFFERENT),
        (array("creation_statements"), ["b", "a"], ["a", "b"], DIFFERENT),
        (PAIRS, {"a": 1}, {"a": "1"}, SAME),
        (PAIRS, {}, {"a": ""}, DIFFERENT),
        (MAP, {"a": True}, {"a": "true"}, UNSURE),
        (MAP, {"a": {"b": 1}}, {"a": {"b": 2}}, DIFFERENT),
    ],
)
def test_values_are_compared_as_vault_reads_them(field, given, current, verdict):
    assert compare(field, given, current) is verdict


@pytest.mark.parametrize(
    ("name", "value", "is_shown"),
    [
        ("secret_key", "a", False),
        ("pin", 1234, False),
        ("url", "vault:a@tcp(db)/app", False),
        ("url", "server=db;Pwd=a", False),
        ("url", "otpauth://totp/a?secret=B", False),
        ("statements", ["ALTER ROLE a PASSWORD 'b'"], False),
        ("settings", {"api_token": "a"}, False),
        ("public_key", "a", True),
        ("password_policy", "a", True),
        ("key_type", "ec", True),
        ("url", "postgresql://{{username}}:{{password}}@db:5432/app", True),
        ("statements", ["ALTER ROLE a PASSWORD '{{password}}'"], True),
    ],
)
def test_a_secret_is_known_by_its_name_or_its_text(name, value, is_shown):
    assert (Field(name).show(value) == value) == is_shown


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (403, {"errors": ["permission denied"]}),
        (404, None),
        (404, {"message": "Not Found"}),
        (404, {"errors": ["1 error occurred:\n\t* unsupported path\n\n"]}),
        (500, {"errors": ["internal error"]}),
        (503, {"errors": ["Vault is sealed"]}),
    ],
)
def test_a_failure_is_no_absence(status, body):
    assert not Reply(Call("GET", "any"), status, body).is_absent
