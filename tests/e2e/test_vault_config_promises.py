"""What the manual promises of `vault_config`, one promise at a time. The tasks run in this process."""

import json

import pytest

from tests.rig.engines import OpenVault, Run
from tests.rig.proxy import Proxy
from tests.rig.resource_kinds import KINDS, SECRET
from tests.rig.vault import EVERYTHING

pytestmark = pytest.mark.any_core

READ = 'path "secret/data/app" { capabilities = ["read"] }\n'
EXAMPLE = {
    "mounts": [{"path": "secret", "type": "kv-v2"}],
    "auth": [{"path": "approle", "type": "approle"}, {"path": "sso", "type": "oidc"}],
    "policies": [{"name": "deploy", "rules": READ}],
    "resources": [{"path": "auth/approle/role/deploy", "data": {"token_policies": ["deploy"]}}],
    "entities": [{"name": "ci", "aliases": [{"auth": "sso", "name": "ci-bot"}]}],
    "groups": [
        {"name": "builders", "policies": ["deploy"], "members": ["ci"]},
        {"name": "ops", "policies": ["deploy"], "alias": {"auth": "sso", "name": "Operators"}},
    ],
    "prune": ["sys/policies/acl", "auth/approle/role"],
}


@pytest.fixture
def vault(tmp_path):
    with OpenVault(tmp_path) as server:
        yield server
        assert server.outside == []


def apply(vault, document, token=None):
    """Plan a document, apply it, and apply it again. Return the changes, which the plan must have foretold."""
    planned, done, again = (
        Run(vault.url, token or vault.token).task("vault_config", document, check=check)
        for check in (True, False, False)
    )
    assert [result.get("msg") for result in (planned, done, again)] == [None] * 3
    assert (planned["changes"], again["changes"]) == (done["changes"], [])
    return [f"{change['action']} {change['path']}" for change in done["changes"]]


def export(vault, token=None):
    result = Run(vault.url, token or vault.token).task("config_export", {})
    return result["value"], result["warnings"]


def alias(name):
    return {"auth": "sso", "name": name}


def test_the_example_sets_up_an_empty_vault(vault):
    assert len(apply(vault, EXAMPLE)) == 8


def test_every_engine_and_auth_method_can_be_mounted_and_exports_no_default(vault):
    catalog = vault.data("sys/plugins/catalog")
    document = {
        "mounts": [{"path": name, "type": name} for name in (*catalog["secret"], "database", "kv-v2", "generic")],
        "auth": [{"path": name, "type": name} for name in catalog["auth"]],
    }
    assert len(apply(vault, document)) == len(document["mounts"]) + len(document["auth"])
    assert export(vault)[0]["resources"] == []


def test_a_change_that_an_earlier_one_has_brought_about_is_reported_as_planned(vault):
    def document(first, second, members):
        return {
            "auth": EXAMPLE["auth"],
            "entities": [
                {"name": "a", "aliases": first},
                {"name": "b", "aliases": second},
                {"name": "c", "state": "present" if "c" in members else "absent"},
            ],
            "groups": [{"name": "all", "members": members}],
        }

    apply(vault, document([], [alias("x")], ["a", "c"]))
    assert apply(vault, document([alias("x")], [], ["a"])) == [
        *("update identity/entity/name/a", "update identity/entity/name/b"),
        *("remove identity/entity/name/c", "update identity/group/name/all"),
    ]


def test_groups_can_swap_their_aliases(vault):
    for names in ("xy", "yx"):
        groups = [{"name": group, "alias": alias(name)} for group, name in zip("ab", names)]
        apply(vault, {"auth": EXAMPLE["auth"], "groups": groups})
        assert "".join(vault.data(f"identity/group/name/{group}")["alias"]["name"] for group in "ab") == names


def test_a_plan_counts_on_what_earlier_tasks_have_planned(vault):
    run = Run(vault.url, vault.token)
    first, second = ({key: EXAMPLE[key] for key in keys} for keys in (["auth", "entities"], ["groups", "resources"]))
    second["prune"] = ["auth/approle/role"]
    assert "4 mistakes" in run.task("vault_config", second, check=True)["msg"]
    run.task("vault_config", first, check=True)
    planned = run.task("vault_config", second, check=True)
    assert (planned.get("msg"), len(planned.get("changes", ()))) == (None, 3)
    assert "mistakes, so nothing was changed" in run.task("vault_config", second)["msg"]


def test_a_write_that_fails_halfway_is_reported_and_the_next_run_finishes_it(vault):
    apply(vault, {"auth": EXAMPLE["auth"]})
    document = {"entities": EXAMPLE["entities"]}
    token = token_for(vault, EVERYTHING + 'path "identity/entity-alias" { capabilities = ["deny"] }')
    failed = Run(vault.url, token).task("vault_config", document)
    assert (failed["changed"], failed["reason"]) == (True, "denied")
    assert "part of the write" in failed["msg"]
    assert apply(vault, document) == ["update identity/entity/name/ci"]


def token_for(vault, rules):
    vault.write("sys/policies/acl/narrow", policy=rules)
    return vault.write("auth/token/create", policies=["narrow"])["auth"]["client_token"]


def log_in(vault, method):
    """Return a token with the policy `own`, and the path of the role or user that it comes from."""
    if method == "token":
        vault.write("auth/token/roles/runner", allowed_policies=["own"], allowed_entity_aliases=["runner"])
        return vault.write("auth/token/create/runner", entity_alias="runner")["auth"], "auth/token/roles/runner"
    if method == "userpass":
        vault.write("auth/userpass/users/runner", password="a", token_policies=["own"])
        return vault.write("auth/userpass/login/Runner", password="a")["auth"], "auth/userpass/users/runner"
    path = "auth/approle/role/runner"
    vault.write(path, token_policies=["own"], token_type="batch" if method == "batch" else "service")
    secret_id = vault.write(f"{path}/secret-id")["data"]["secret_id"]
    return vault.write("auth/approle/login", **vault.data(f"{path}/role-id"), secret_id=secret_id)["auth"], path


@pytest.mark.parametrize("method", ["token", "userpass", "approle", "batch"])
def test_prune_spares_all_that_the_login_depends_on(vault, method):
    for mount in ("auth/approle", "auth/userpass"):
        vault.mount_afresh(mount)
    for name, rules in {"own": READ, "inherited": EVERYTHING, "stray": READ}.items():
        vault.write(f"sys/policies/acl/{name}", policy=rules)
    login, role = log_in(vault, method)
    team = vault.write("identity/group/name/team", member_entity_ids=[login["entity_id"]])["data"]["id"]
    vault.write("identity/group/name/admins", member_group_ids=[team], policies=["inherited"])
    folder = role.rpartition("/")[0]
    data = {"password": "a"} if method == "userpass" else {}
    vault.write(f"{folder}/stray", **data)
    document = {
        "policies": EXAMPLE["policies"],
        "resources": [{"path": f"{folder}/kept", "data": data}],
        "entities": [{"name": "kept"}],
        "groups": [{"name": "kept"}],
        "prune": ["sys/policies/acl", folder, "identity/entity/name", "identity/group/name"],
    }
    removed = [change for change in apply(vault, document, login["client_token"]) if change.startswith("remove")]
    assert removed == ["remove sys/policies/acl/stray", f"remove {folder}/stray"]


def test_a_rate_limit_only_slows_the_task_and_the_export(vault):
    vault.write("sys/quotas/rate-limit/all", rate=15)
    document = {"policies": [{"name": f"p{number}", "rules": READ} for number in range(6)]}
    assert len(apply(vault, document)) == 6
    exported, warnings = export(vault)
    assert (exported["policies"], warnings) == (document["policies"], [])


def test_a_listing_without_end_is_refused(vault):
    def endless(exchange):
        exchange.reply(200, {"data": {"keys": ["a/"]}})

    with Proxy(vault.url, {end: [endless] * 100 for end in ("list=true", "%2F")}) as proxy:
        result = Run(proxy.url, vault.token).task("vault_config", {**EXAMPLE, "prune": ["sys/policies/acl"]})
    assert "more than 64 levels" in result["msg"]


# These need no other server. What they are created with is all that their export may hold.
CONFIGURED = {
    path: KINDS[path].data
    for path in (
        *("auth/approle/role/x", "auth/aws/config/client", "auth/aws/config/identity", "auth/cert/config"),
        *("auth/jwt/role/x", "auth/kubernetes/config", "auth/ldap/config", "auth/token/roles/x"),
        *("auth/userpass/users/x", "aws/roles/x", "azure/config", "consul/config/access", "database/roles/x"),
        *("identity/oidc/client/x", "kv/config", "nomad/config/access", "pki/config/acme", "pki/config/crl"),
        *("pki/roles/x", "ssh/roles/x", "totp/keys/x", "transit/keys/x"),
    )
} | {"pki/roles/rsa": {"allow_any_name": True}, "identity/oidc/role/x": {"key": "default", "client_id": "app"}}


def test_an_export_holds_what_was_set_and_no_more(vault):
    mounts = {"/".join(path.split("/")[: 2 if path.startswith("auth/") else 1]) for path in CONFIGURED}
    for mount in mounts - {"identity", "auth/token"}:
        vault.mount_afresh(mount)
    run = Run(vault.url, vault.token)
    assert [run.resource(path, data).get("msg") for path, data in CONFIGURED.items()] == [None] * len(CONFIGURED)
    document, warnings = export(vault)
    exported = {resource["path"]: resource["data"] for resource in document["resources"]}
    assert (exported.keys(), warnings) == (CONFIGURED.keys(), [])
    assert {path: extra for path in exported if (extra := exported[path].keys() - CONFIGURED[path].keys())} == {}
    assert exported["pki/config/acme"] == {"eab_policy": "always-required"}
    assert exported["identity/oidc/role/x"] == CONFIGURED["identity/oidc/role/x"]
    assert SECRET not in json.dumps(document)
    assert apply(vault, document) == []


def test_an_export_under_a_narrow_token_warns_and_is_no_change(vault):
    apply(vault, EXAMPLE)
    denied = ("sys/auth", "identity/entity/id", "identity/entity/id/", "secret/config")
    rules = "".join(f'path "{path}" {{ capabilities = ["deny"] }}\n' for path in denied)
    document, [warning] = export(vault, token_for(vault, EVERYTHING + rules))
    assert all(path in warning for path in ("sys/auth", "identity/entity/id", "secret/config"))
    assert document["groups"] == [{"name": name, "policies": ["deploy"]} for name in ("builders", "ops")]
    assert apply(vault, document) == []


# A refused document, words of its refusal, and the document after its advice has been followed.
ADVICE = [
    (
        {"prune": ["auth/approle/role"]},
        "declare what is in it with state absent",
        {"resources": [{"path": "auth/approle/role/deploy", "state": "absent"}]},
    ),
    (
        {"prune": ["identity/oidc/scope"]},
        "Remove anything else with state absent",
        {"resources": [{"path": "identity/oidc/scope/old", "state": "absent"}]},
    ),
    (
        {"groups": [{"name": "builders", "alias": alias("Builders")}]},
        "Choose another name",
        {"groups": [{"name": "sso-builders", "alias": alias("Builders")}]},
    ),
    (
        {"groups": [{"name": "new", "members": ["bob"], "member_groups": ["inner"]}]},
        "Declare it in entities. There will be no group 'inner'. Declare it in groups",
        {
            "entities": [{"name": "bob"}],
            "groups": [{"name": "new", "members": ["bob"], "member_groups": ["inner"]}, {"name": "inner"}],
        },
    ),
    (
        {"entities": [{"name": "eve", "aliases": [alias("a"), alias("b")]}]},
        "Declare a second entity",
        {"entities": [{"name": name, "aliases": [alias(name)]} for name in "ab"]},
    ),
    (
        {"mounts": [{"path": "secret", "state": "absent"}], "resources": [{"path": "secret/config"}]},
        "Leave out one of the two",
        {"mounts": [{"path": "secret", "state": "absent"}]},
    ),
]


def test_a_refusal_writes_nothing_and_its_advice_works(vault):
    apply(vault, EXAMPLE)
    vault.write("identity/oidc/scope/old", description="old")
    for refused, words, mended in ADVICE:
        run = Run(vault.url, vault.token)
        assert words in run.task("vault_config", refused)["msg"]
        assert run.writes == []
        assert apply(vault, mended)


def test_prune_removes_nothing_if_it_cannot_know_the_login(vault):
    token = token_for(vault, EVERYTHING + 'path "auth/token/lookup-self" { capabilities = ["deny"] }')
    run = Run(vault.url, token)
    result = run.task("vault_config", {"policies": EXAMPLE["policies"], "prune": ["sys/policies/acl"]})
    assert "prune must know the run's own login" in result["msg"]
    assert run.writes == []
