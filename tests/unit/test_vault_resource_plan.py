"""The plan of a resource: what differs, what is sent, what is shown, and what is refused."""

import pytest
from ansible_collections.gatehouse.core.plugins.plugin_utils._vault.errors import VaultError
from ansible_collections.gatehouse.core.plugins.plugin_utils._vault.resource.plan import Plan, exportable
from ansible_collections.gatehouse.core.plugins.plugin_utils._vault.resource.quirks import quirks_of
from ansible_collections.gatehouse.core.plugins.plugin_utils._vault.resource.refusals import cautions, refuse_unsound
from ansible_collections.gatehouse.core.plugins.plugin_utils._vault.resource.schema import Field, Schema

pytestmark = pytest.mark.any_core

FIELDS = [
    Field("app_client_id", "string"),
    Field("app_client_secret", "string"),
    Field("token_ttl", "string", "duration"),
    Field("ttl", "string", "duration", deprecated=True, successor="token_ttl"),
    Field("strict", "boolean", default=True),
    Field("premium", "boolean"),
    Field("labels", "object", "map"),
]
SCHEMA = Schema({field.name: field for field in FIELDS}, frozenset({"get", "post", "delete"}), knows_updates=True)
CURRENT = {"app_client_id": "a", "token_ttl": 60, "strict": False, "premium": False, "labels": {"a": "b"}}
CURRENT |= {"id": "7", "update_time": "now"}
CREDENTIAL = {"app_client_id": "a", "app_client_secret": "hidden"}


@pytest.mark.parametrize(
    ("desired", "is_done"),
    [
        ({}, True),
        (CURRENT, True),
        (CREDENTIAL, True),
        ({"ttl": "1m"}, True),
        ({"ttl": "2m", "token_ttl": "1m"}, True),
        ({"ttl": "2m"}, False),
        ({"labels": {"a": "B"}}, False),
    ],
)
def test_only_what_is_known_to_be_equal_needs_no_write(desired, is_done):
    assert Plan(SCHEMA, desired, CURRENT).is_done is is_done


def test_an_update_repeats_what_a_reset_would_lose_and_withholds_the_secret():
    body = Plan(SCHEMA, {**CURRENT, **CREDENTIAL, "token_ttl": "2m"}, CURRENT).post()
    assert body == {"app_client_id": "a", "token_ttl": "2m", "strict": False, "labels": {"a": "b"}}


def test_a_patch_removes_the_keys_that_are_not_desired():
    assert Plan(SCHEMA, {"labels": {"c": "d"}}, CURRENT).patch() == {"labels": {"a": None, "c": "d"}}


@pytest.mark.parametrize("current", [None, {**CURRENT, "app_client_id": ""}])
def test_a_first_credential_is_sent_whole_even_in_create_only(current):
    plan = Plan(SCHEMA, CREDENTIAL, current, create_only=frozenset(CREDENTIAL))
    refuse_unsound("app/config", plan)
    assert plan.post().items() >= CREDENTIAL.items()
    assert plan.diff()["after"]["app_client_secret"] == "(new value)"


def test_a_field_in_create_only_is_not_compared():
    assert Plan(SCHEMA, {"token_ttl": 5}, CURRENT, create_only=frozenset({"token_ttl"})).is_done


@pytest.mark.parametrize(
    ("desired", "words"),
    [
        ({**CREDENTIAL, "app_client_id": "b"}, "holds another app_client_id"),
        ({"id": "8"}, "read-only here"),
        ({"strikt": True}, "Did you mean 'strict'"),
        ({"token_ttl": "soon"}, "a duration"),
    ],
)
def test_an_unsound_plan_is_refused(desired, words):
    with pytest.raises(VaultError, match=words):
        refuse_unsound("app/config", Plan(SCHEMA, desired, CURRENT))


@pytest.mark.parametrize("desired", [{"update_time": "earlier"}, {"app_client_id": ""}, {"token_ttl": "2m"}])
def test_an_ordinary_plan_is_let_through(desired):
    plan = Plan(SCHEMA, desired, CURRENT)
    refuse_unsound("app/config", plan)
    assert cautions("app/config", plan) == []


def test_a_secret_that_an_old_vault_does_not_show_counts_as_set():
    fields = {name: Field(name, "string") for name in ("issuer", "token_reviewer_jwt")}
    schema = Schema(fields, quirks=quirks_of("config", fields))
    with pytest.raises(VaultError, match="would drop token_reviewer_jwt"):
        refuse_unsound("auth/kubernetes/config", Plan(schema, {"issuer": "b"}, {"issuer": "a"}))
    refuse_unsound("auth/kubernetes/config", Plan(schema, {"issuer": "b", "token_reviewer_jwt": ""}, {"issuer": "a"}))


def test_an_old_name_that_is_overruled_draws_a_warning():
    assert "ttl is left out" in cautions("app/config", Plan(SCHEMA, {"ttl": "2m", "token_ttl": "1m"}, CURRENT))[0]


def test_a_field_that_the_write_has_altered_is_noticed():
    before, after = (Plan(SCHEMA, {"strict": True}, each) for each in (CURRENT, {**CURRENT, "token_ttl": 0}))
    assert before.altered_in(after) == ["token_ttl"]


def test_an_export_holds_what_was_configured_and_is_no_change():
    exported = exportable(SCHEMA, {**CURRENT, "ttl": 60, "app_client_secret": "hidden"})
    assert exported == {"app_client_id": "a", "token_ttl": 60, "strict": False, "labels": {"a": "b"}}
    assert Plan(SCHEMA, exported, CURRENT).is_done
