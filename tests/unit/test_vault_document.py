"""The judgement behind `vault_config`: the form of entries, what `prune` takes, what is exported, and the diff."""

import importlib

import pytest
import yaml
from ansible_collections.gatehouse.core.plugins.plugin_utils._vault.document import diff, entries, prune, routes
from ansible_collections.gatehouse.core.plugins.plugin_utils._vault.document.prune import Login
from ansible_collections.gatehouse.core.plugins.plugin_utils._vault.errors import VaultError
from ansible_collections.gatehouse.core.plugins.plugin_utils._vault.resource.reconcile import Change, Desired


@pytest.mark.parametrize(
    ("section", "task"), {"mounts": "mount", "auth": "auth", "policies": "policy", "resources": "resource"}.items()
)
def test_an_entry_takes_the_options_of_its_task(section, task):
    module = importlib.import_module(f"ansible_collections.gatehouse.core.plugins.modules.vault_{task}")
    assert entries.SECTIONS[section].keys() == yaml.safe_load(module.DOCUMENTATION)["options"].keys()


def test_an_entry_has_its_values_converted_as_a_task_would():
    entry = entries.parse("entities", 1, {"name": 7, "disabled": "no", "policies": "a, b", "metadata": None})
    assert entry.options == {"name": "7", "disabled": False, "policies": ["a", "b"]}
    assert entry.path == "identity/entity/name/7"


def nested(levels):
    return {"a": nested(levels - 1)} if levels else 1


@pytest.mark.parametrize(
    ("section", "written", "words"),
    [
        ("resources", {"path": "a/b", "data": "password=hunter2"}, "data must be a mapping"),
        ("resources", {"path": "a/b", "data": nested(65)}, "64 levels"),
        ("resources", {"path": "a/../b"}, "Write the path out"),
        ("resources", {"data": {}}, "path is missing"),
        ("policies", {"name": "a", "rules": "#" * 2**24}, "16 MiB"),
        ("policies", {"name": "a", "state": "gone"}, "present or absent"),
        ("entities", {"name": "team/"}, "spare slash"),
        ("entities", {"name": "a", "aliases": [{"mount_accessor": "x", "name": "a"}]}, "exactly two keys"),
        ("groups", {"name": "a", "members": ["b", ""]}, "none is empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_entry_is_refused_and_not_quoted(section, written, words):
    with pytest.raises(VaultError, match=words) as raised:
        entries.parse(section, 1, written)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("folder", "mount_point", "engine", "expected"),
    [
        ("auth/a/b/role", "auth/a/b", "approle", True),
        ("auth/ldap/groups", "auth/ldap", "ldap", True),
        ("auth/token/roles", "auth/token", "token", True),
        ("db/static-roles", "db", "database", True),
        ("db/config", "db", "database", False),
        ("pki/certs", "pki", "pki", False),
        ("transit/keys", "transit", "transit", False),
        ("kv/roles", "kv", "kv", False),
        ("auth/approle/role/role", "auth/approle", "approle", False),
    ],
)
def test_prune_takes_only_folders_of_roles_users_and_groups(folder, mount_point, engine, expected):
    assert prune.is_prunable(folder, mount_point, engine) == expected


@pytest.mark.parametrize(
    ("folder", "listed", "declared", "removed"),
    [
        ("auth/approle/role", ["web", "old"], {"Web": True}, ["old"]),
        ("auth/approle/role", ["web", "old"], {"Web/role-id": True}, ["old"]),
        ("pki/roles", ["web", "Web"], {"Web": True}, ["web"]),
        ("pki/roles", ["web"], {"Web": False}, ["web"]),
        ("sys/policies/acl", ["team", "team/a"], {"team/a": True}, ["team"]),
        ("identity/group/name", ["Ops", "old"], {"ops": True}, ["old"]),
    ],
)
def test_prune_removes_no_other_spelling_of_a_declared_name(folder, listed, declared, removed):
    assert prune.undeclared(folder, listed, {f"{folder}/{name}": declared[name] for name in declared}) == removed


@pytest.mark.parametrize(
    ("token", "mount", "names"),
    [
        ({"path": "auth/a/b/login/Alice", "meta": {"username": "Alice"}}, "auth/a/b", {"alice"}),
        ({"path": "auth/sso/oidc/callback", "meta": {"role": "staff"}}, "auth/sso", {"staff"}),
        ({"path": "auth/token/create/ci/v1", "role": "ci", "meta": {"role": "other"}}, "auth/token", {"ci"}),
        ({"path": "auth/token/root"}, "auth/token", set()),
        ({"path": "auth/aws/login", "meta": {"role_id": "4c1"}}, "auth/aws", None),
    ],
)
def test_a_token_tells_the_role_of_its_login_or_that_it_is_unknown(token, mount, names):
    login = Login.described_by(token, [""])
    assert (login.mount, login.names) == (mount, names)


def test_only_configuration_is_exported_and_roles_come_last():
    action, whole = {"get": {}, "post": {}}, {"get": {}, "post": {}, "delete": {}}
    listing = {"get": {"parameters": [{"name": "list"}]}}
    described = {
        "/roles/": listing,
        "/roles/{name}": whole,
        "/roles/{name}/token": whole,
        "/config/root": action,
        "/creds/": listing,
        "/creds/{name}": action,
        "/sts/{name}": whole,
        "/rotate-root": action,
    }
    assert routes.routes_in("new", {"paths": described}) == [("config/root", None), ("roles", "roles")]


def test_the_diff_shows_changed_lines_and_lets_no_name_forge_one():
    before = "".join(f"line {number}\n" for number in range(9))
    changes = [
        Change(Desired("a", {}), "update", {"policy": before}, {"policy": before.replace("line 8", "last")}),
        Change(Desired("b\n+ create c\x1b[2K", None), "remove", note="It is gone."),
    ]
    assert diff.render(changes).splitlines() == [
        *("~ update a", "      policy:", "        line 6", "        line 7", "-       line 8", "+       last", ""),
        *(r"- remove b\n+ create c\x1b[2K", "#     It is gone.", ""),
        "Plan: 0 to create, 1 to update, 1 to remove.",
    ]
