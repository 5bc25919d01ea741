"""`vault_secret`, check mode, and data that stays data."""

import concurrent.futures
import datetime

import pytest

from tests.rig.playbook import Ansible
from tests.rig.proxy import Proxy
from tests.rig.steps import call, do, evaluate, local_hosts, look_up, value

AWKWARD = {
    "template": "{{ lookup('pipe', 'touch templated') }} {% raw %}",
    "__ansible_unsafe": "x",
    "__ansible_vault": "x",
    "data": {"metadata": 1},
    "metadata": {"version": 1},
    "items": ["[1, 2]", "true", "007", "", None, True, 1.5, -(2**53), {}],
    "": "no name",
    "ключ: é 🔑": "a\r\nb\t\x00\\ \u2028",
}
AWKWARD_PATHS = ["with space", "a?b=c", "100%25", "a#b", "a+b&c;d", "a:b=c", "é/ü", "data/x"]


def put(name, path, data=None, keywords=None, **arguments):
    return do(name, "vault_secret", {"path": path, "data": data, **arguments}, **keywords or {})


@pytest.fixture(scope="module")
def run(module_ansible, vault):
    vault.mount_kv2("team/deep")
    vault.write("team/deep/config", cas_required=True)
    vault.put("awkward", AWKWARD)
    vault.write("kv/data/awkward", **AWKWARD)
    vault.write("secret/metadata/only-metadata", max_versions=3)
    vault.put("large", {"n": 10**18})
    narrow = vault.variables(policies=[vault.policy({"secret/data/awkward": ["read"]})], no_default_policy=True)
    tasks = []
    for mount in ("team/deep", "kv"):
        path = f"{mount}/life"
        tasks += [
            put(f"{mount} predicted", path, {"a": "first value"}, {"check_mode": True}),
            look_up(f"{mount} not yet", "vault_secret", path, default="none yet"),
            put(f"{mount} created", path, {"a": "first value", "n": 1, "gone": 1}),
            put(f"{mount} same", path, {"n": 1.0, "a": "first value", "gone": 1}),
            put(
                f"{mount} replaced",
                path,
                {"a": "first value", "n": True, "b": "second value"},
                {"diff": True},
                mask="none",
            ),
            put(f"{mount} merged", path, {"c": datetime.date(2026, 1, 2)}, merge=True),
            put(f"{mount} merged again", path, {"b": "second value"}, merge=True),
            look_up(f"{mount} whole", "vault_secret", path),
            look_up(f"{mount} field", "vault_secret", path, field="b", default="unused"),
            look_up(f"{mount} no field", "vault_secret", path, field="z", default=None),
            put(f"{mount} absent", path, state="absent"),
            put(f"{mount} absent again", path, state="absent"),
            look_up(f"{mount} deleted", "vault_secret", path, default={}),
            put(f"{mount} back", path, {"d": 1}, merge=True),
            look_up(f"{mount} after", "vault_secret", path),
        ]
    tasks += [
        look_up("old version", "vault_secret", "team/deep/life", version=1, field="gone"),
        put("soft", "team/deep/life", state="absent"),
        put("destroyed", "team/deep/life", state="destroyed"),
        put("only metadata", "secret/only-metadata", state="destroyed"),
        look_up("slip", "vault_secret", "secret/data/awkward", default="fallback"),
        put("beside a large number", "secret/large", {"a": 1}, merge=True),
        put("destroyed again", "team/deep/life", state="destroyed"),
        {**look_up("narrow", "vault_secret", "secret/awkward", field="template"), "vars": narrow},
        do("fetched", "vault_kv2_get", {"path": "awkward"}, register="fetched"),
        {"ansible.builtin.set_fact": {"kept": "{{ " + call("vault_secret", "secret/awkward") + " }}"}},
        evaluate("awkward task", "fetched.secret"),
        evaluate("awkward fact", "kept"),
        look_up("awkward v1", "hashi_vault", "kv/data/awkward"),
    ]
    for path in AWKWARD_PATHS:
        tasks += [
            put(f"write {path}", f"secret/odd/{path}", "{{ kept }}"),
            look_up(f"read {path}", "vault_secret", f"secret/odd/{path}"),
        ]
    return module_ansible.tasks(tasks, variables=vault.variables())


@pytest.mark.parametrize("mount", ["team/deep", "kv"])
class TestEitherVersion:
    def test_only_a_change_is_reported_as_one(self, run, mount):
        steps = ("predicted", "created", "same", "replaced", "merged", "merged again", "absent", "absent again", "back")
        changed = [step for step in steps if run.ok(f"{mount} {step}")["changed"]]
        assert changed == ["predicted", "created", "replaced", "merged", "absent", "back"]

    def test_merge_keeps_the_other_keys_and_replacing_does_not(self, run, mount):
        assert value(run, f"{mount} whole") == {"a": "first value", "n": True, "b": "second value", "c": "2026-01-02"}
        assert value(run, f"{mount} after") == {"d": 1}

    def test_the_default_stands_in_for_a_missing_secret_or_field(self, run, mount):
        steps = ("not yet", "no field", "deleted", "field")
        assert [value(run, f"{mount} {step}") for step in steps] == ["none yet", None, {}, "second value"]

    def test_the_diff_shows_keys_and_no_values(self, run, mount):
        diff = run.ok(f"{mount} replaced")["diff"]
        assert diff["before"] == "a: (unchanged)\ngone: (old value)\nn: (old value)\n"
        assert diff["after"] == "a: (unchanged)\nb: (new value)\nn: (new value)\n"
        assert "+b: (new value)" in run.output
        assert "diff" not in run.ok(f"{mount} merged")


def test_no_new_version_is_made_without_a_change(run):
    steps = ("created", "same", "replaced", "merged", "merged again", "absent", "back")
    assert [run.ok(f"team/deep {step}")["version"] for step in steps] == [1, 1, 2, 3, 3, None, 4]
    assert value(run, "old version") == 1


def test_destroyed_removes_the_history_of_a_deleted_secret(run, vault):
    assert (run.ok("destroyed")["changed"], run.ok("destroyed again")["changed"]) == (True, False)
    assert vault.request("GET", "team/deep/metadata/life").status_code == 404


def test_destroyed_removes_metadata_that_has_no_version(run, vault):
    assert run.ok("only metadata")["changed"]
    assert vault.request("GET", "secret/metadata/only-metadata").status_code == 404


def test_a_merge_keeps_a_large_number_that_is_already_there(run, vault):
    assert run.ok("beside a large number")["changed"]
    assert vault.get("large") == {"n": 10**18, "a": 1}


def test_a_default_does_not_hide_a_doubled_data(run):
    assert "adds data/ by itself" in run.ok("slip")["warnings"][0]


def test_finding_the_mount_needs_no_extra_policy(run):
    assert value(run, "narrow") == AWKWARD["template"]


@pytest.mark.parametrize("way", ["task", "fact", "v1"])
def test_a_fetched_value_stays_as_it_is(run, module_ansible, way):
    assert value(run, f"awkward {way}") == AWKWARD
    assert not (module_ansible.folder / "templated").exists()


@pytest.mark.parametrize("path", AWKWARD_PATHS)
def test_any_path_and_value_survives_a_round_trip(run, vault, path):
    assert value(run, f"read {path}") == AWKWARD
    assert path.split("/")[0] in [
        name.rstrip("/") for name in vault.read("secret/metadata/odd?list=true")["data"]["keys"]
    ]


def test_hosts_and_runs_that_merge_at_once_lose_nothing(vault, tmp_path):
    def merge(side):
        with Ansible(tmp_path / side) as ansible:
            task = put("merge", "secret/merged", "{{ {'" + side + "' ~ inventory_hostname: 1} }}", merge=True)
            ansible.tasks([task], "--forks", 10, hosts=local_hosts(10), variables=variables)

    with Proxy(vault.url, delay=0.03) as slow, concurrent.futures.ThreadPoolExecutor() as pool:
        variables = {**vault.variables(), "ansible_hashi_vault_url": slow.url}
        list(pool.map(merge, "ab"))
    assert vault.get("merged").keys() == {side + host for side in "ab" for host in local_hosts(10)}


@pytest.mark.parametrize(
    ("arguments", "keywords"), [(["--check"], {}), ([], {"check_mode": True})], ids=["option", "keyword"]
)
def test_check_mode_reads_and_logs_in_but_neither_writes_nor_creates_a_token(ansible, vault, arguments, keywords):
    vault.put("checked", {"a": 1})
    writes = [
        do("write", "vault_write", {"path": "kv/checked", "data": {"a": 1}}),
        do("kv2_write", "vault_kv2_write", {"path": "checked", "data": {"a": 2}}),
        do("kv2_delete", "vault_kv2_delete", {"path": "checked"}),
        do("login", "vault_login"),
        do("token_create", "vault_token_create"),
        do("certificate", "vault_pki_generate_certificate", {"role_name": "any", "common_name": "a.test"}),
        put("secret", "secret/checked", state="destroyed"),
    ]
    lookups = [
        look_up("write lookup", "vault_write", "kv/checked", data={"a": 1}),
        look_up("token lookup", "vault_token_create"),
        look_up("read lookup", "vault_secret", "secret/checked"),
        look_up("login lookup", "vault_login"),
        {**look_up("forced", "vault_write", "kv/forced", data={"a": 1}), "check_mode": False},
    ]
    role, audit = vault.approle(), vault.watch()
    run = ansible.tasks(writes + lookups, *arguments, variables=role, play=keywords)

    assert all(run.ok(task["name"])["changed"] for task in writes)
    assert (value(run, "write lookup"), value(run, "token lookup")) == ({}, {"auth": {"client_token": None}})
    assert value(run, "read lookup") == {"a": 1}
    assert vault.is_valid(value(run, "login lookup")["auth"]["client_token"])
    changes = [entry["request"]["path"] for entry in audit.entries() if entry["request"]["operation"] != "read"]
    assert [path for path in changes if not path.endswith(("revoke-self", "lookup"))] == ["auth/approle/login"] * 2 + [
        "kv/forced"
    ]
