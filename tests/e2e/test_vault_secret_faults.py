"""What is stored is what the play said, or the task fails and nothing changes."""

import datetime
import functools

import pytest

from tests.rig.proxy import Proxy
from tests.rig.steps import call, do, evaluate, look_up, value

HUSH = "aHVzaC1odXNo"
KEPT = {"kept": 1}
MIB = 1 << 20


def nested(levels):
    return functools.reduce(lambda inner, _level: {"a": inner}, range(levels), 1)


def bulk(character, count):
    """Vault takes no single string of over a mebibyte."""
    return f"{{{{ dict(range({count}) | map('string') | product(['{character}' * 1000000])) }}}}"


def secret(path, **arguments):
    return "vault_secret", {"path": path, **arguments}


GAP = "empty segment"
REFUSED = {
    "destroy a parent": (*secret("secret/parent/", state="destroyed"), GAP),
    "delete a parent": (*secret("kv/parent/", state="absent"), GAP),
    "delete across a gap": (*secret("secret//parent", state="absent"), GAP),
    "kv2_delete of a parent": ("vault_kv2_delete", {"path": "parent/"}, GAP),
    "vault_delete of a parent": ("vault_delete", {"path": "secret/metadata/parent/"}, GAP),
    "encoded gap": ("vault_delete", {"path": "secret/metadata/parent%2F?a=b"}, GAP),
    "raw destroy of a parent": ("vault_write", {"path": "secret/destroy/parent/", "data": {"versions": [1]}}, GAP),
    "revoke every role's leases": ("vault_write", {"path": "sys/leases/revoke-prefix/database/creds/"}, GAP),
    "18 MB": (*secret("secret/parent", data=bulk("x", 18)), "16 MiB"),
    "3 MB that Vault spells as 18": (*secret("kv/parent", data=bulk("<", 3)), "16 MiB"),
    "raw and too large": ("vault_write", {"path": "kv/parent", "data": bulk("&", 3)}, "16 MiB"),
    "63 levels": (*secret("secret/parent", data=nested(63)), "62 levels"),
    "63 levels by kv2_write": ("vault_kv2_write", {"path": "parent", "data": nested(63)}, "62 levels"),
    "63 raw levels": ("vault_write", {"path": "secret/data/parent", "data": {"data": nested(63)}}, "62 levels"),
    "raw large integer": ("vault_write", {"path": "secret/data/parent", "data": {"data": {"n": [2**53 + 1]}}}, "round"),
    "boolean key": (*secret("secret/parent", data={"a": [{True: 1}]}), "Quote the key"),
    "null key": ("vault_kv2_write", {"path": "parent", "data": {None: 1}}, "Quote the key"),
    "float key": ("vault_write", {"path": "kv/parent", "data": {1.10: 1}}, "Quote the key"),
    "keys that collide": (*secret("secret/parent", data={1: "a", "1": "b"}), "same as text"),
    "base64 for data": (*secret("secret/parent", data=f"{HUSH}=="), "is text"),
    "text with a backslash": ("vault_kv2_write", {"path": "parent", "data": f"password={HUSH}\\x"}, "is text"),
    "negative version": ("vault_kv2_get", {"path": "parent", "version": -1}, "count from 1"),
}
ENVELOPE = {"request_id": "1", "lease_id": "", "warnings": None}
MERGE = {"data": {"new": 1}, "merge": True}
V1, V2 = "kv/parent", "secret/data/parent"
# The task, an API path, and a gateway's answers to the requests for it. None passes one on.
GATEWAYS = {
    "v2 write": (*secret("secret/parent", **MERGE), V2, [None, {"status": "maintenance"}]),
    "v2 write, empty": (*secret("secret/parent", **MERGE), V2, [None, {**ENVELOPE, "data": {}}]),
    "v1 write": (*secret("kv/parent", **MERGE), V1, [None, {"status": "maintenance"}]),
    "v1 read": (*secret("kv/parent", **MERGE), V1, [{"data": None}]),
    "v1 read, empty": (*secret("kv/parent", **MERGE), V1, [{**ENVELOPE, "data": None}]),
    "v2 read, no data": (
        *secret("secret/parent", **MERGE),
        V2,
        [{**ENVELOPE, "data": {"data": None, "metadata": {"version": 1}}}],
    ),
    "v2 read, no version": ("vault_kv2_get", {"path": "parent"}, V2, [{**ENVELOPE, "data": {"data": {}}}]),
    "kv2_write": ("vault_kv2_write", {"path": "parent", "data": {}}, V2, [{**ENVELOPE, "data": None}]),
    "raw write": ("vault_write", {"path": "secret/data/parent"}, V2, [{**ENVELOPE, "data": None}]),
    "raw write, text": ("vault_write", {"path": "kv/parent"}, V1, [b"maintenance"]),
    "raw read, text": ("vault_read", {"path": "kv/parent"}, V1, [b"maintenance"]),
}
DAY = datetime.date(2026, 1, 2)
ACCEPTED = {
    "keys": ({80: "a", DAY: DAY}, {"80": "a", "2026-01-02": "2026-01-02"}),
    "numbers": ({"f": 1.2345678901234567e20, "g": 0.1, "z": None}, {"f": 123456789012345670000, "g": 0.1, "z": None}),
    "words": ("user=app port=5432", {"user": "app", "port": "5432"}),
    "json": ('{"a": "b=\\\\c", "n": 1}', {"a": "b=\\c", "n": 1}),
    "deep": (nested(62), nested(62)),
}


def answer(vault, body, exchange):
    if body is None:
        return exchange.reply(*exchange.ask(vault.url))
    return exchange.reply(200, body, {"Content-Type": "text/plain"} if isinstance(body, bytes) else {})


@pytest.fixture(scope="module")
def run(module_ansible, vault):
    for path in ("parent", "unread", "slash"):
        vault.put(path, KEPT)
    vault.write("kv/parent", **KEPT)
    vault.put("too-deep", nested(70))
    vault.put("half-full", dict.fromkeys("ab", "<" * MIB))
    vault.write("kv/too-large", **dict.fromkeys("abc", "<" * MIB))
    blind = vault.variables(policies=[vault.policy({"secret/metadata/unread": ["read", "delete"]})])
    tasks = [do(name, module, {**arguments, "mask": "none"}) for name, (module, arguments, _words) in REFUSED.items()]
    for name, (data, _stored) in ACCEPTED.items():
        tasks += [do(f"{name} {turn}", *secret(f"secret/fine-{name}", data=data)) for turn in (1, 2)]
    tasks += [
        look_up("lookup's key", "vault_write", "kv/parent", data={False: 1}),
        look_up("lookup's integer", "vault_write", "secret/data/parent", data={"data": {"n": 2**53 + 1}}),
        look_up("empty field", "vault_secret", "secret/parent", field="", default=1),
        look_up("null field", "vault_secret", "secret/parent", field=None),
        evaluate("omitted field", "lookup('gatehouse.core.vault_secret', 'secret/parent', field=omit)"),
        do("no versions", "vault_kv2_delete", {"path": "parent", "versions": []}),
        do("v1 integer", "vault_write", {"path": "kv/integer", "data": {"n": 2**53 + 1}}),
        do("grown too large", *secret("secret/half-full", data=bulk("<", 1), merge=True)),
        do("gap in a write", *secret("secret//gap", data=KEPT)),
        look_up("gap in a read", "vault_secret", "secret/gap/"),
        do("gap in a kv2_write", "vault_kv2_write", {"path": "gap/", "data": KEPT}),
        do("gap in a raw write", "vault_write", {"path": "kv/gap/", "data": KEPT}),
        do("leading slash", *secret("/secret/slash", state="destroyed")),
        do("trailing slash", "vault_list", {"path": "secret/metadata/"}),
        evaluate("deep read", call("vault_secret", "secret/fine-deep")),
        do("destroy too deep", *secret("secret/too-deep", state="destroyed")),
        do("destroy too large", *secret("kv/too-large", state="destroyed")),
        *(do(f"destroy unread {turn}", *secret("secret/unread", state="destroyed"), vars=blind) for turn in (1, 2)),
    ]
    return module_ansible.tasks(tasks, variables=vault.variables())


@pytest.mark.parametrize("case", REFUSED)
def test_what_would_not_be_stored_as_said_is_refused(run, case):
    result = run.failed(case)
    assert REFUSED[case][2] in result["msg"]
    assert HUSH not in result["msg"]


def test_the_lookup_that_writes_keeps_the_same_rules(run):
    assert "Quote the key" in run.failed("lookup's key")["msg"]
    assert "would round" in run.failed("lookup's integer")["msg"]


def test_no_refusal_has_changed_anything(run, vault):
    assert vault.read("secret/metadata/parent")["data"]["current_version"] == 1
    assert vault.get("parent") == vault.read("kv/parent")["data"] == KEPT


@pytest.mark.parametrize("case", ACCEPTED)
def test_what_json_can_hold_is_stored_once(run, vault, case):
    assert [run.ok(f"{case} {turn}")["changed"] for turn in (1, 2)] == [True, False]
    assert vault.get(f"fine-{case}") == ACCEPTED[case][1]


def test_what_is_just_within_a_limit_can_be_read(run, vault):
    assert value(run, "deep read") == nested(62)
    assert vault.read("kv/integer")["data"] == {"n": 2**53 + 1}


def test_a_merge_may_not_grow_a_secret_past_the_limit(run):
    assert "16 MiB" in run.failed("grown too large")["msg"]


def test_an_empty_field_gives_neither_the_default_nor_every_field(run):
    assert "field of vault_secret is empty" in run.failed("empty field")["msg"]


def test_a_null_field_is_not_given_like_any_other_keyword(run):
    assert isinstance(value(run, "null field"), dict)
    assert value(run, "omitted field") == KEPT


def test_an_empty_list_of_versions_deletes_none(run):
    assert not run.ok("no versions")["changed"]
    assert "versions is empty" in run.ok("no versions")["warnings"][0]


@pytest.mark.parametrize("step", ["write", "read", "kv2_write", "raw write"])
def test_an_empty_segment_draws_a_warning_where_nothing_is_deleted(run, step):
    assert GAP in run.ok(f"gap in a {step}")["warnings"][0]


def test_a_leading_slash_and_a_lists_trailing_one_are_fine(run):
    assert run.ok("leading slash")["changed"]
    assert run.ok("leading slash")["warnings"] == run.ok("trailing slash")["warnings"] == []


def test_destroying_never_needs_the_value(run, vault):
    steps = ("too deep", "too large", "unread 1", "unread 2")
    assert [run.ok(f"destroy {step}")["changed"] for step in steps] == [True, True, True, False]
    paths = ("secret/metadata/too-deep", "kv/too-large", "secret/metadata/unread")
    assert {vault.request("GET", path).status_code for path in paths} == {404}


@pytest.fixture(scope="module")
def behind_a_gateway(run, module_ansible, vault):
    tasks = []
    with Proxy(vault.url) as proxy:
        for number, (name, (module, arguments, path, bodies)) in enumerate(GATEWAYS.items()):
            proxy.faults[f"/case{number}/v1/{path}"] = [functools.partial(answer, vault, body) for body in bodies]
            tasks.append(do(name, module, {**arguments, "url": f"{proxy.url}/case{number}"}))
        return module_ansible.tasks(tasks, variables=vault.variables())


@pytest.mark.parametrize("case", GATEWAYS)
def test_a_reply_that_lacks_what_vaults_has_is_an_error(behind_a_gateway, vault, case):
    result = behind_a_gateway.failed(case)
    assert "not Vault's" in result["msg"]
    assert (result["reason"], result["status"]) == ("unreachable", 200)
    assert vault.get("parent") == vault.read("kv/parent")["data"] == KEPT
