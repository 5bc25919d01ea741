"""The record's format, the rules for changing it, and the audit's judgement."""

import json
import re
from dataclasses import replace

import pytest
from ansible_collections.gatehouse.core.plugins.plugin_utils._registry import changes
from ansible_collections.gatehouse.core.plugins.plugin_utils._registry.audit import report
from ansible_collections.gatehouse.core.plugins.plugin_utils._registry.changes import Claim
from ansible_collections.gatehouse.core.plugins.plugin_utils._registry.exposure import Exposure
from ansible_collections.gatehouse.core.plugins.plugin_utils._registry.record import (
    Certificate,
    Record,
    Secret,
    check_id,
    from_json,
    to_json,
)
from ansible_collections.gatehouse.core.plugins.plugin_utils._util.errors import GatehouseError

from tests.rig.downloads import CHECKOUT

STORED = json.loads((CHECKOUT / "tests/data/node-record-1.json").read_text())
PATH = f"secret/nodes/{STORED['id']}"
OLD, NEW = "ssh-ed25519 AAAAold", "ssh-ed25519 AAAAnew"
CLAIM = Claim("web1", "web1", "host_key", [OLD])
PASSWORD = Secret("secret/app", "password", 1)
ENROLLED = replace(changes.enrolled(None, CLAIM, None, 10), secrets=(PASSWORD,))
WITHDRAWN = changes.withdrawn(ENROLLED, "id", "lost", 20)
READMITTED = changes.readmitted(WITHDRAWN)


def refusal(change, *arguments):
    with pytest.raises(GatehouseError) as error:
        change(*arguments)
    return error.value.fields["reason"]


def test_a_record_of_version_1_opens_whole():
    record = from_json(STORED, PATH)
    assert (record.is_banned, record.trusted_keys, record.secrets[0].version) == (True, (), 3)
    assert to_json(record) == STORED


def test_the_manual_describes_every_field():
    described = (CHECKOUT / "docs/registry.md").read_text().partition("## The record")[2]
    tables = [set(re.findall(r"^\| `(\w+)`", table, re.MULTILINE)) for table in described.split("| In ")]
    assert tables == [set(STORED), set(STORED["certificates"][0]), set(STORED["secrets"][0]), set(STORED["withdrawal"])]


def test_a_change_keeps_the_fields_of_a_later_release():
    later = {**STORED, "rack": 7, "secrets": [{**STORED["secrets"][0], "withdrawn": None, "origin": "x"}]}
    written = to_json(changes.withdrawn(from_json(later, PATH), "id", None, 30))
    assert (written["rack"], written["secrets"][0]["origin"], written["secrets"][0]["withdrawn"]) == (7, "x", "id")


@pytest.mark.parametrize(
    ("data", "said"),
    [
        ({"password": "hunter2"}, "is not a node's record"),
        ({**STORED, "version": True}, "is not a node's record"),
        ({**STORED, "version": 2}, "Upgrade the collection"),
        ({**STORED, "id": "web9"}, "field id is"),
        ({**STORED, "state": "hunter2"}, "field state is"),
        ({name: value for name, value in STORED.items() if name != "state"}, "field state is"),
        ({**STORED, "host_keys": [f"{OLD}\n@cert-authority * {NEW}"]}, "field host_keys is"),
        ({**STORED, "secrets": [{"path": "secret/app"}]}, "field field is"),
        ({**STORED, "certificates": ["hunter2"]}, "field certificates is"),
    ],
)
def test_anything_else_is_refused_and_not_quoted(data, said):
    with pytest.raises(GatehouseError, match=said) as error:
        from_json(data, PATH)
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize("text", ["", "Web1", "a/b", "..", "a b", "web1\n", "é", "a" * 65])
def test_an_id_that_could_mean_something_else_is_refused(text):
    with pytest.raises(GatehouseError, match="is not a node's ID"):
        check_id(text)


@pytest.mark.parametrize("text", ["i-0a1b2c3d4e5f67890", "web_1.example.com", "7", "a" * 64])
def test_an_ordinary_id_is_accepted(text):
    assert check_id(text) == text


def test_a_change_that_is_repeated_changes_nothing():
    assert changes.enrolled(ENROLLED, CLAIM, ENROLLED, 99) == ENROLLED
    assert changes.delivered(ENROLLED, ENROLLED, [PASSWORD], []) == ENROLLED
    assert changes.withdrawn(WITHDRAWN, "id", None, 99) == WITHDRAWN
    assert changes.withdrawn(WITHDRAWN, "terminated", None, 99) == WITHDRAWN
    assert changes.readmitted(ENROLLED) == ENROLLED


@pytest.mark.parametrize(
    ("record", "seen", "claim", "reason"),
    [
        pytest.param(WITHDRAWN, ENROLLED, replace(CLAIM, host_keys=[NEW]), "withdrawn", id="withdrawn"),
        pytest.param(READMITTED, READMITTED, replace(CLAIM, host_keys=[NEW, OLD]), "withdrawn", id="an old key"),
        pytest.param(ENROLLED, ENROLLED, replace(CLAIM, attestor="first_use"), "host_mismatch", id="other attestor"),
        pytest.param(ENROLLED, None, replace(CLAIM, host_keys=[NEW]), "host_mismatch", id="lost the race"),
        pytest.param(ENROLLED, ENROLLED, replace(CLAIM, host="web2", host_keys=[NEW]), "host_mismatch", id="ID twice"),
    ],
)
def test_a_claim_is_refused(record, seen, claim, reason):
    assert refusal(changes.enrolled, record, claim, seen, 30) == reason


def test_a_withdrawal_also_revokes_keys_that_were_replaced_before():
    rekeyed = changes.enrolled(ENROLLED, replace(CLAIM, host_keys=[NEW]), ENROLLED, 15)
    assert rekeyed.trusted_keys == (NEW,)
    assert changes.withdrawn(rekeyed, "id", None, 20).revoked_host_keys == (NEW, OLD)


def test_a_rebuilt_host_enrolls_and_what_the_old_one_knew_stays_marked():
    rebuilt = changes.enrolled(READMITTED, replace(CLAIM, host="other", host_keys=[NEW]), READMITTED, 30)
    rebuilt = changes.delivered(rebuilt, rebuilt, [PASSWORD], [])
    assert (rebuilt.trusted_keys, rebuilt.revoked_host_keys) == ((NEW,), (OLD,))
    assert [secret.withdrawn for secret in rebuilt.secrets] == ["id", None]
    assert changes.withdrawn(rebuilt, "id", None, 40).is_banned


def test_a_secret_that_was_cleared_and_delivered_again_is_exposed_by_the_next_withdrawal():
    cleared = changes.rotated(READMITTED, READMITTED.secrets)
    rebuilt = changes.enrolled(cleared, replace(CLAIM, host_keys=[NEW]), cleared, 30)
    again = changes.withdrawn(changes.delivered(rebuilt, rebuilt, [PASSWORD], []), "id", None, 40)
    assert [(secret.withdrawn, secret.rotated) for secret in again.secrets] == [("id", True), ("id", False)]


def test_nothing_is_delivered_to_a_host_that_was_withdrawn_while_it_enrolled():
    keyless = changes.enrolled(None, replace(CLAIM, host_keys=[]), None, 10)
    reopened = changes.readmitted(changes.withdrawn(keyless, "id", None, 20))
    successor = changes.enrolled(reopened, replace(CLAIM, host_keys=[]), reopened, 30)
    for record, admitted in ((WITHDRAWN, ENROLLED), (READMITTED, ENROLLED), (successor, keyless)):
        assert refusal(changes.delivered, record, admitted, [], []) == "withdrawn"


def certificate(kind, not_before, expiration, **fields):
    return Certificate(kind, "pki", f"{expiration:x}", not_before, expiration, **fields)


@pytest.mark.parametrize(
    ("certificates", "problems"),
    [
        ([], []),
        ([("tls", 501, 1101)], []),
        ([("tls", 500, 1100)], ["web1: its tls certificate expires at 1970-01-01T00:18:20Z"]),
        ([("tls", 0, 600)], ["web1: its tls certificate expired at 1970-01-01T00:10:00Z"]),
        ([("tls", 410, 1010), ("tls", 900, 1500)], []),
        ([("login", 410, 1010), ("tls", 900, 1500)], ["web1: its login certificate expires at 1970-01-01T00:16:50Z"]),
    ],
)
def test_the_audit_fails_for_a_newest_certificate_in_its_last_sixth(certificates, problems):
    record = replace(ENROLLED, certificates=tuple(certificate(*each) for each in certificates))
    assert report([record], [], now=1000).problems == problems
    assert report([changes.withdrawn(record, "id", None, 20)], [], now=1000).problems == []


def test_the_audit_only_lists_the_secrets_of_terminated_instances():
    gone = changes.withdrawn(ENROLLED, "terminated", None, 20)
    lines, problems = report([gone], [Exposure("web1", gone.secrets[0], True, "same")], now=0)
    assert "  secret/app, known to web1: same" in lines
    assert problems == []
    by_id = changes.withdrawn(gone, "id", None, 30)
    assert report([by_id], [Exposure("web1", by_id.secrets[0], True, "same")], now=0).problems


def test_the_audit_prints_no_control_characters():
    assert report([Record("web1", "enrolled", host="a\x1b[2Jb")], [], now=0).lines[1].isprintable()
