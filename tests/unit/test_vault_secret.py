"""What is stored is what the task said, or the task fails and nothing changes."""

import functools

import pytest

from tests.rig.proxy import Proxy

KEPT = {"kept": 1}
V1, V2 = "kv/parent", "secret/data/parent"
ENVELOPE = {"request_id": "1", "lease_id": "", "warnings": None}
GAP = "empty segment"


def secret(path, **options):
    return "vault_secret", {"path": path, "state": "present", "rotate": False, **options}


def kv2(verb, path, **options):
    return f"vault_kv2_{verb}", {"engine_mount_point": "secret", "path": path, "read_before_write": False, **options}


def raw(verb, path, data=None):
    return f"vault_{verb}", {"path": path, "data": data or {}}


def nested(levels):
    return functools.reduce(lambda inner, _level: {"a": inner}, range(levels), 1)


def megabytes(count, character):
    """Return data of that size in several fields. Vault takes no single string of over a mebibyte."""
    return dict.fromkeys(map(str, range(count)), character * 1000000)


@pytest.fixture(autouse=True)
def parent(vault):
    vault.put("parent", KEPT)
    vault.write("kv/parent", **KEPT)


def is_unchanged(vault):
    has_one_version = vault.read("secret/metadata/parent")["data"]["current_version"] == 1
    return has_one_version and vault.get("parent") == vault.read("kv/parent")["data"] == KEPT


REFUSED = {
    "destroy a parent": (secret("secret/parent/", state="destroyed"), GAP),
    "delete a parent": (secret("kv/parent/", state="absent"), GAP),
    "delete across a gap": (secret("secret//parent", state="absent"), GAP),
    "kv2_delete of a parent": (kv2("delete", "parent/"), GAP),
    "vault_delete of a parent": (raw("delete", "secret/metadata/parent/"), GAP),
    "encoded gap": (raw("delete", "secret/metadata/parent%2F?a=b"), GAP),
    "raw destroy of a parent": (raw("write", "secret/destroy/parent/", {"versions": [1]}), GAP),
    "revoke every role's leases": (raw("write", "sys/leases/revoke-prefix/database/creds/"), GAP),
    "18 MB": (secret("secret/parent", data=megabytes(18, "x")), "16 MiB"),
    "3 MB that Vault spells as 18": (secret("kv/parent", data=megabytes(3, "<")), "16 MiB"),
    "raw and too large": (raw("write", V1, megabytes(3, "&")), "16 MiB"),
    "63 levels": (secret("secret/parent", data=nested(63)), "62 levels"),
    "63 levels by kv2_write": (kv2("write", "parent", data=nested(63)), "62 levels"),
    "63 raw levels": (raw("write", V2, {"data": nested(63)}), "62 levels"),
    "raw large integer": (raw("write", V2, {"data": {"n": [2**53 + 1]}}), "would round"),
    "negative version": (kv2("get", "parent", version=-1), "count from 1"),
}


@pytest.mark.parametrize(("task", "words"), REFUSED.values(), ids=REFUSED)
def test_what_would_not_be_stored_as_said_is_refused_before_any_write(vault, run, task, words):
    assert words in run.task(*task)["msg"]
    assert is_unchanged(vault)


def test_a_merge_may_not_grow_a_secret_past_the_limit(vault, run):
    vault.put("half-full", dict.fromkeys("ab", "<" * 2**20))
    assert "16 MiB" in run.task(*secret("secret/half-full", data=megabytes(1, "<"), merge=True))["msg"]


def test_an_empty_list_of_versions_deletes_none(vault, run):
    result = run.task(*kv2("delete", "parent", versions=[]))
    assert not result["changed"]
    assert is_unchanged(vault)
    assert "versions is empty" in result["warnings"][0]


@pytest.mark.parametrize(
    "task",
    [
        secret("secret//gap", data=KEPT),
        ("secret_get", {"path": "secret/parent/"}),
        kv2("write", "gap/", data=KEPT),
        raw("write", "kv/gap/", KEPT),
    ],
    ids=["write", "read", "kv2_write", "raw write"],
)
def test_an_empty_segment_draws_a_warning_where_nothing_is_deleted(run, task):
    result = run.task(*task)
    assert "msg" not in result
    assert GAP in result["warnings"][0]


# Replies that a gateway, an outage or a namespace changes

MERGE = {"data": {"new": 1}, "merge": True}
# The task, an API path, and a gateway's answers to the requests for it. None passes one on.
GATEWAYS = {
    "v2 write": (secret("secret/parent", **MERGE), V2, [None, {"status": "maintenance"}]),
    "v2 write, empty": (secret("secret/parent", **MERGE), V2, [None, {**ENVELOPE, "data": {}}]),
    "v1 write": (secret("kv/parent", **MERGE), V1, [None, {"status": "maintenance"}]),
    "v1 read": (secret("kv/parent", **MERGE), V1, [{"data": None}]),
    "v1 read, empty": (secret("kv/parent", **MERGE), V1, [{**ENVELOPE, "data": None}]),
    "v2 read, no data": (
        secret("secret/parent", **MERGE),
        V2,
        [{**ENVELOPE, "data": {"data": None, "metadata": {"version": 1}}}],
    ),
    "v2 read, no version": (kv2("get", "parent"), V2, [{**ENVELOPE, "data": {"data": {}}}]),
    "kv2_write": (kv2("write", "parent", data={}), V2, [{**ENVELOPE, "data": None}]),
    "raw write": (raw("write", V2), V2, [{**ENVELOPE, "data": None}]),
    "raw write, text": (raw("write", V1), V1, [b"maintenance"]),
    "raw read, text": (raw("read", V1), V1, [b"maintenance"]),
}


@pytest.mark.parametrize(("task", "path", "bodies"), GATEWAYS.values(), ids=GATEWAYS)
def test_a_reply_that_lacks_what_vaults_has_is_an_error(vault, run, task, path, bodies):
    def answer(body, exchange):
        if body is None:
            return exchange.reply(*exchange.ask(vault.url))
        return exchange.reply(200, body, {"Content-Type": "text/plain"} if isinstance(body, bytes) else {})

    with Proxy(vault.url, {f"/v1/{path}": [functools.partial(answer, body) for body in bodies]}) as gateway:
        result = run.task(*task, url=gateway.url)
    assert "not Vault's" in result["msg"]
    assert (result["reason"], result["status"]) == ("unreachable", 200)
    assert is_unchanged(vault)


@pytest.mark.parametrize(
    ("task", "second_request"),
    [
        (("secret_get", {"path": "secret/parent", "version": 9, "default": True}), "/data/parent"),
        (secret("secret/no-version", state="destroyed"), "/metadata/no-version"),
    ],
    ids=["read", "destroy"],
)
def test_an_outage_between_two_requests_is_not_taken_for_absence(vault, run, task, second_request):
    def sealed(exchange):
        exchange.reply(503, {"errors": ["Vault is sealed"]})

    with Proxy(vault.url, {second_request: [sealed]}) as proxy:
        assert "is sealed" in run.task(*task, url=proxy.url)["msg"]


def test_a_mount_that_vault_names_with_its_namespace_is_found(vault, run):
    mount = {"data": {"path": "admin/secret/", "type": "kv", "options": {"version": "2"}}}
    with Proxy(vault.url, {"/mounts/secret/parent": [lambda exchange: exchange.reply(200, mount)]}) as proxy:
        assert run.task("secret_get", {"path": "secret/parent"}, url=proxy.url)["value"] == KEPT


# Generated fields

MISTAKES = {
    "both": ({"generate": {"a": {"length": 9, "policy": "p"}}}, "either {length"),
    "misspelt": ({"generate": {"a": {"lenght": 9}}}, "either {length"),
    "a value": ({"generate": {"a": "hush-hush"}}, "either {length"),
    "no length": ({"generate": {"a": {"length": 0}}}, "from 1 to 4096"),
    "endless": ({"generate": {"a": {"length": 10**9}}}, "from 1 to 4096"),
    "empty policy": ({"generate": {"a": {"policy": ""}}}, "name of a password policy"),
    "unknown policy": ({"generate": {"a": {"policy": "none"}}}, "no password policy 'none'"),
    "given too": ({"generate": {"a": {}}, "data": {"a": 1}}, "in both data and generate"),
    "nothing to rotate": ({"data": {"a": 1}, "rotate": True}, "this task has none"),
    "absent": ({"generate": {"a": {}}, "state": "absent"}, "takes none"),
}


@pytest.mark.parametrize(("options", "words"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_in_generate_is_named_and_stores_nothing(vault, run, options, words):
    message = run.task(*secret("secret/unmade", **options))["msg"]
    assert words in message
    assert "hush" not in message
    assert vault.request("GET", "secret/metadata/unmade").status_code == 404


def test_each_secret_gets_a_value_of_its_own(run):
    one, other = (run.task(*secret(path, generate={"pw": {"length": 40}})) for path in ("secret/made", "kv/made"))
    assert one["secret"]["pw"] != other["secret"]["pw"]


def test_without_generate_the_result_holds_no_secret(run):
    result = run.task(*secret("secret/plain", data={"a": 1}))
    assert result["changed"]
    assert "secret" not in result
