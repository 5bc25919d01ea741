"""`vault_mount`, `vault_auth` and `vault_policy`."""

import pytest

from tests.rig.steps import do
from tests.rig.vault import Vault

TUNED = {
    "path": "/team/pki/",
    "type": "pki",
    "description": "Ours",
    "config": {"max_lease_ttl": "90d", "default_lease_ttl": 3600, "audit_non_hmac_request_keys": "b,a"},
}
PEOPLE = {
    "path": "people",
    "type": "userpass",
    "config": {"token_type": "batch", "user_lockout_config": {"lockout_threshold": 3, "lockout_duration": "10m"}},
}
ODD_PATH = 'kv/"}\\${"a"} é'
RULES = {
    "kv/app": ["list", "read"],
    ODD_PATH: "read, update",
    "kv/limited": {"capabilities": ["create"], "allowed_parameters": {"size": ["small"]}},
}
LISTED = [
    {"path": "kv/{{ 'team' }}/*", "capabilities": ["read"]},
    {"path": "kv/{{ 'team' }}/admin", "capabilities": ["deny"]},
]
HCL = '# Readers\npath "kv/*" { capabilities = ["read"] }\n'

STEPS = {
    "mount planned": ("mount", TUNED, True),
    "mount": ("mount", TUNED, True),
    "mount again": ("mount", TUNED, False),
    "tune planned": ("mount", {"path": "team/pki", "config": {"max_lease_ttl": "2d"}}, True),
    "tune": ("mount", {"path": "team/pki", "config": {"max_lease_ttl": "2d"}}, True),
    "kv2 by option": ("mount", {"path": "secret", "type": "kv", "options": {"version": 2}}, False),
    "kv2 by type": ("mount", {"path": "secret", "type": "kv-v2"}, False),
    "any kv": ("mount", {"path": "secret", "type": "kv", "config": {"max_lease_ttl": "system"}}, False),
    "kv1": ("mount", {"path": "kv", "type": "kv", "options": {"version": 1}}, False),
    "new kv1": ("mount", {"path": "old", "type": "kv-v1", "description": "Old"}, True),
    "new kv1 again": ("mount", {"path": "old", "type": "kv-v1", "description": "Old"}, False),
    "upgrade": ("mount", {"path": "old", "options": {"version": 2}, "description": ""}, True),
    "unmount planned": ("mount", {"path": "doomed", "state": "absent"}, True),
    "unmount": ("mount", {"path": "doomed/", "state": "absent"}, True),
    "unmount again": ("mount", {"path": "doomed", "state": "absent"}, False),
    "auth planned": ("auth", PEOPLE, True),
    "auth": ("auth", PEOPLE, True),
    "auth again": ("auth", {**PEOPLE, "path": "auth/people"}, False),
    "auth tuned": ("auth", {"path": "people", "config": {"user_lockout_config": {"lockout_disable": True}}}, True),
    "disable": ("auth", {"path": "doomed", "type": "userpass", "state": "absent"}, True),
    "disable again": ("auth", {"path": "doomed", "state": "absent"}, False),
    "policy planned": ("policy", {"name": "Mapped", "rules": RULES}, True),
    "policy": ("policy", {"name": "Mapped", "rules": RULES}, True),
    "reordered": (
        "policy",
        {"name": "mapped", "rules": dict(reversed({**RULES, "kv/app": "read,list"}.items()))},
        False,
    ),
    "text": ("policy", {"name": "text", "rules": HCL}, True),
    "text again": ("policy", {"name": "text", "rules": HCL.strip()}, False),
    "text changed": ("policy", {"name": "text", "rules": HCL.replace("kv", "KV")}, True),
    "json": ("policy", {"name": "json", "rules": "{{ {'path': {'kv/*': {'capabilities': ['read']}}} }}"}, True),
    "listed": ("policy", {"name": "listed", "rules": LISTED}, True),
    "listed in another order": ("policy", {"name": "listed", "rules": LISTED[::-1]}, False),
    "Vault's template": ("policy", {"name": "own", "rules": {"kv/{{identity.entity.name}}": ["read"]}}, True),
    "flags": ("mount", {"path": "near", "type": "kv", "local": True, "seal_wrap": True}, True),
    "flags again": ("mount", {"path": "near", "type": "kv", "local": True, "seal_wrap": True}, False),
    "auth flags": ("auth", {"path": "near", "type": "userpass", "local": True, "seal_wrap": True}, True),
    "drop planned": ("policy", {"name": "text", "state": "absent"}, True),
    "drop": ("policy", {"name": "text", "state": "absent"}, True),
    "drop again": ("policy", {"name": "text", "state": "absent"}, False),
}
REFUSALS = {
    "another type": ("mount", {"path": "kv", "type": "pki"}, "type kv-v1, not pki"),
    "another version": ("mount", {"path": "kv", "type": "kv-v2"}, "To upgrade it"),
    "removing another type": ("mount", {"path": "kv", "type": "pki", "state": "absent"}, "type kv-v1, not pki"),
    "a path in a mount": ("mount", {"path": "kv/app", "description": "Nested"}, "within another mount"),
    "an unknown path in a mount": ("mount", {"path": "team/pki/x", "state": "absent"}, "within another mount"),
    "an empty segment": ("mount", {"path": "team//pki", "state": "absent"}, "empty segment"),
    "an empty part of a name": ("policy", {"name": "mapped/", "state": "absent"}, "empty segment"),
    "an auth method": ("mount", {"path": "auth/approle", "description": "Ours"}, "Use vault_auth"),
    "a tuning": ("mount", {"path": "kv/tune", "type": "kv"}, "Leave out /tune"),
    "no type": ("mount", {"path": "untyped"}, "give its type"),
    "a misspelt setting": ("mount", {"path": "kv", "config": {"max_ttl": 1}}, "Did you mean 'max_lease_ttl'"),
    "a fixed setting": ("mount", {"path": "kv", "config": {"force_no_cache": True}}, "force_no_cache reads False"),
    "another method": ("auth", {"path": "approle", "type": "userpass"}, "type approle, not userpass"),
    "no rules": ("policy", {"name": "bad"}, "needs rules"),
    "a list of rules": ("policy", {"name": "bad", "rules": ["kv/*"]}, "needs rules"),
    "no capabilities": ("policy", {"name": "bad", "rules": {"kv/*": None}}, "needs a list of capabilities"),
    "an unknown capability": ("policy", {"name": "bad", "rules": {"kv/*": ["reed"]}}, 'invalid capability "reed"'),
    "a capability planned": ("policy", {"name": "bad", "rules": HCL.replace("read", "raed")}, 'capability "raed"'),
    "a template in a key": ("policy", {"name": "bad", "rules": {"kv/{{ item }}": ["deny"]}}, "Give rules as a list"),
    "a built-in policy planned": ("policy", {"name": "default", "state": "absent"}, "built in"),
    "a built-in mount planned": ("auth", {"path": "token", "state": "absent"}, "built in"),
    "a flag planned": ("mount", {"path": "kv", "seal_wrap": True}, "seal_wrap reads False"),
    "a downgrade planned": ("mount", {"path": "secret", "options": {"version": 1}}, "cannot downgrade"),
    "a duration planned": ("mount", {"path": "kv", "config": {"max_lease_ttl": "1 hour"}}, "must be a duration"),
    "a type planned": ("auth", {"path": "new", "type": "aprole"}, "no plugin 'aprole'"),
}


@pytest.fixture(scope="module")
def vault(tmp_path_factory):
    with Vault(tmp_path_factory.mktemp("vault")) as server:
        yield server


@pytest.fixture(scope="module")
def run(module_ansible, vault):
    vault.write("kv/app", a="b")
    vault.write("sys/mounts/doomed", type="kv")
    vault.write("sys/auth/doomed", type="userpass")
    tasks = [
        do(name, f"vault_{module}", arguments, check_mode=name.endswith("planned"))
        for name, (module, arguments, _) in {**STEPS, **REFUSALS}.items()
    ]
    return module_ansible.tasks(tasks, "--diff", variables=vault.variables())


@pytest.mark.parametrize("step", STEPS)
def test_only_a_change_is_reported_and_check_mode_makes_none(run, step):
    assert run.ok(step)["changed"] == STEPS[step][2]
    assert not run.ok(step)["warnings"]


@pytest.mark.parametrize("case", REFUSALS)
def test_a_mistake_is_refused(run, case):
    assert REFUSALS[case][2] in run.failed(case)["msg"]


def test_a_mount_that_was_refused_is_as_it_was(run, vault):
    assert vault.read("kv/app")["data"] == {"a": "b"}
    assert vault.read("sys/mounts/kv")["data"]["description"] == ""


def test_tuning_keeps_the_mount_and_its_other_settings(run, vault):
    entry = vault.read("sys/mounts/team/pki")["data"]
    assert (entry["accessor"], entry["description"]) == (run.ok("mount")["accessor"], "Ours")
    assert (entry["config"]["max_lease_ttl"], entry["config"]["default_lease_ttl"]) == (172800, 3600)
    diff = run.ok("tune")["diff"]
    assert (diff["before"], diff["after"]) == ({"max_lease_ttl": 90 * 86400}, {"max_lease_ttl": 172800})


def test_what_is_absent_is_gone(run, vault):
    assert "doomed/" not in {*vault.read("sys/mounts")["data"], *vault.read("sys/auth")["data"]}
    assert vault.request("GET", "sys/policies/acl/text").status_code == 404


def test_a_new_method_gets_the_settings_that_only_tuning_sets(run, vault):
    held = vault.read("sys/auth/people/tune")["data"]
    assert [held[f"user_lockout_{name}"] for name in ("threshold", "duration", "disable")] == [3, 600, True]


def test_a_mapping_grants_exactly_its_rules(run, vault):
    token = vault.variables(policies=["mapped"])["ansible_hashi_vault_token"]
    granted = vault.write("sys/capabilities", token=token, paths=["kv/app", ODD_PATH, "kv/other"])["data"]
    assert granted == {"kv/app": ["list", "read"], ODD_PATH: ["read", "update"], "kv/other": ["deny"]}
    statuses = [vault.request("POST", "kv/limited", {"size": size}, token).status_code for size in ("large", "small")]
    assert statuses == [403, 204]


def test_a_list_of_rules_has_its_paths_templated(run, vault):
    token = vault.variables(policies=["listed"])["ansible_hashi_vault_token"]
    granted = vault.write("sys/capabilities", token=token, paths=["kv/team/app", "kv/team/admin"])["data"]
    assert granted == {"kv/team/app": ["read"], "kv/team/admin": ["deny"]}


@pytest.mark.parametrize("path", ["sys/mounts/near", "sys/auth/near"])
def test_a_mount_can_be_local_and_seal_wrapped(run, vault, path):
    entry = vault.read(path)["data"]
    assert (entry["local"], entry["seal_wrap"]) == (True, True)


def test_a_policy_returns_its_text(run, vault):
    assert run.ok("policy")["rules"] == vault.read("sys/policies/acl/mapped")["data"]["policy"]


def test_a_policy_has_a_diff_of_its_text(run):
    diff = run.ok("text changed")["diff"]
    assert (diff["before"], diff["after"]) == (HCL, HCL.replace("kv", "KV"))
