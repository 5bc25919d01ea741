"""What is stored is what the play said, or the task fails and nothing changes."""

import datetime
import functools

import pytest

from tests.rig.steps import call, do, evaluate, look_up, value

HUSH = "aHVzaC1odXNo"
KEPT = {"kept": 1}
MIB = 1 << 20


def nested(levels):
    return functools.reduce(lambda inner, _level: {"a": inner}, range(levels), 1)


def secret(path, **arguments):
    return "vault_secret", {"path": path, **arguments}


REFUSED = {
    "boolean key": (*secret("secret/parent", data={"a": [{True: 1}]}), "Quote the key"),
    "null key": ("vault_kv2_write", {"path": "parent", "data": {None: 1}}, "Quote the key"),
    "float key": ("vault_write", {"path": "kv/parent", "data": {1.10: 1}}, "Quote the key"),
    "keys that collide": (*secret("secret/parent", data={1: "a", "1": "b"}), "same as text"),
    "base64 for data": (*secret("secret/parent", data=f"{HUSH}=="), "is text"),
    "text with a backslash": ("vault_kv2_write", {"path": "parent", "data": f"password={HUSH}\\x"}, "is text"),
}
DAY = datetime.date(2026, 1, 2)
ACCEPTED = {
    "keys": ({80: "a", DAY: DAY}, {"80": "a", "2026-01-02": "2026-01-02"}),
    "numbers": ({"f": 1.2345678901234567e20, "g": 0.1, "z": None}, {"f": 123456789012345670000, "g": 0.1, "z": None}),
    "words": ("user=app port=5432", {"user": "app", "port": "5432"}),
    "json": ('{"a": "b=\\\\c", "n": 1}', {"a": "b=\\c", "n": 1}),
    "deep": (nested(62), nested(62)),
}


@pytest.fixture(scope="module")
def run(module_ansible, vault):
    for path in ("parent", "unread", "slash"):
        vault.put(path, KEPT)
    vault.write("kv/parent", **KEPT)
    vault.put("too-deep", nested(70))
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
        do("v1 integer", "vault_write", {"path": "kv/integer", "data": {"n": 2**53 + 1}}),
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


def test_an_empty_field_gives_neither_the_default_nor_every_field(run):
    assert "field of vault_secret is empty" in run.failed("empty field")["msg"]


def test_a_null_field_is_not_given_like_any_other_keyword(run):
    assert isinstance(value(run, "null field"), dict)
    assert value(run, "omitted field") == KEPT


def test_a_leading_slash_and_a_lists_trailing_one_are_fine(run):
    assert run.ok("leading slash")["changed"]
    assert run.ok("leading slash")["warnings"] == run.ok("trailing slash")["warnings"] == []


def test_destroying_never_needs_the_value(run, vault):
    steps = ("too deep", "too large", "unread 1", "unread 2")
    assert [run.ok(f"destroy {step}")["changed"] for step in steps] == [True, True, True, False]
    paths = ("secret/metadata/too-deep", "kv/too-large", "secret/metadata/unread")
    assert {vault.request("GET", path).status_code for path in paths} == {404}
