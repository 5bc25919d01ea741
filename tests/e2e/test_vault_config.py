"""The task `vault_config`: its plan, its mistakes, its references by name, and `prune`."""

import pytest

from tests.rig.proxy import Proxy
from tests.rig.steps import do
from tests.rig.vault import Vault

READ = 'path "secret/data/app" { capabilities = ["read"] }\n'
PASSWORD = "a-password-for-alice"
DOCUMENT = {
    "mounts": [{"path": "apps", "type": "kv-v2"}, {"path": "pki", "type": "pki"}],
    "auth": [
        {"path": "ci", "type": "approle"},
        {"path": "sso", "type": "oidc"},
        {"path": "people", "type": "userpass"},
    ],
    "policies": [{"name": "Deploy", "rules": READ}],
    "resources": [
        {"path": "auth/ci/role/Deploy", "data": {"token_policies": ["deploy"], "token_ttl": "1h"}},
        {"path": "auth/people/users/alice", "data": {"password": PASSWORD}},
        {"path": "apps/config", "data": {"max_versions": 3}},
        {"path": "pki/roles/Web", "data": {"allowed_domains": ["example.com"]}},
    ],
    "entities": [{"name": "ci 100%", "metadata": {"floor": 3}, "aliases": [{"auth": "sso", "name": "ci-bot"}]}],
    "groups": [
        {"name": "all", "member_groups": ["builders", "ops"]},
        {"name": "builders", "policies": ["deploy"], "members": ["CI 100%"]},
        {"name": "ops", "policies": ["deploy"], "alias": {"auth": "auth/sso/", "name": "Operators"}},
    ],
}
CREATED = [
    *("sys/mounts/apps", "sys/mounts/pki", "sys/auth/ci", "sys/auth/sso", "sys/auth/people", "sys/policies/acl/deploy"),
    *(resource["path"] for resource in DOCUMENT["resources"]),
    *("identity/entity/name/ci 100%", *(f"identity/group/name/{name}" for name in ("builders", "ops", "all"))),
]
PRUNE = ["sys/policies/acl", "auth/ci/role", "pki/roles/", "identity/entity/name", "identity/group/name"]

# Each mistake, with the list that it goes into and the words that must report it.
MISTAKES = [
    ("mounts", {"path": "kv", "type": "pki"}, "type kv-v1, not pki"),
    ("mounts", {"path": "odd", "type": "pik"}, "no plugin 'pik'"),
    ("mounts", {"path": "team", "type": "kv"}, "also a mount at 'team/kv'"),
    (
        "mounts",
        {"path": "x", "typ": "kv", "local": "maybe"},
        "Did you mean 'type'? The key local must be true or false",
    ),
    ("auth", "approle", "auth, entry 2: An entry must be a mapping"),
    ("policies", {"name": "a", "rules": READ.replace("read", "raed")}, 'invalid capability "raed"'),
    ("policies", {"name": "FINE", "rules": READ}, "Entry 1 of policies declares it too"),
    ("policies", {"name": "", "rules": READ}, "policies, entry 4: The key name must be text that is not empty"),
    ("resources", {"path": "auth/approle/role/a", "data": {"token_tll": 1}}, "Did you mean 'token_ttl'"),
    ("resources", {"path": "auth/fresh/role/a", "data": {"token_polices": []}}, "'auth/fresh/role/a' has no field"),
    ("resources", {"path": "auth/aprole/role/a"}, "No such mount"),
    ("entities", {"name": "a", "aliases": [{"auth": "soo", "name": "a"}]}, "No auth method will be at 'soo'"),
    ("entities", {"name": "b", "aliases": [{"auth": "soo", "name": "A"}]}, "also that of entities 'a'"),
    ("entities", {"name": "c", "policies": ["root"]}, "root to no entity"),
    ("entities", {"name": "d", "aliases": [{"auth": "old", "name": "mallory"}]}, "the disabled entity 'blocked'"),
    ("groups", {"name": "a", "members": ["nobody"]}, "no entity 'nobody'"),
    ("groups", {"name": "b", "member_groups": ["b"]}, "a member of itself"),
    ("groups", {"name": "c", "members": ["a"], "alias": {"auth": "old", "name": "c"}}, "only one of the two"),
    ("groups", {"name": "inner", "alias": {"auth": "old", "name": "inner"}}, "The group is internal"),
    ("groups", {"name": "d", "alias": {"auth": "old", "name": "Taken"}}, "belongs to the group 'outer'"),
    ("prune", "sys/mounts", "prune 'sys/mounts': prune takes only"),
    ("prune", "kv/users", "prune 'kv/users': prune takes only"),
    ("prune", "auth//role", "empty segment"),
    ("prune", "auth/old/users", "declares nothing in this folder"),
]


@pytest.fixture(scope="module")
def vault(tmp_path_factory):
    with Vault(tmp_path_factory.mktemp("vault")) as server:
        yield server


def changes(result):
    return [(change["action"], change["path"]) for change in result["changes"]]


def writes(audit):
    """Return the paths that were written. The broker of an earlier run may still be revoking its token."""
    requests = [entry["request"] for entry in audit.entries() if entry["request"]["path"] != "auth/token/revoke-self"]
    return [request["path"] for request in requests if request["operation"] not in ("read", "list", "help")]


def names(vault, folder):
    return sorted(vault.read(f"{folder}?list=true")["data"]["keys"])


@pytest.fixture(scope="module")
def first(module_ansible, vault):
    tasks = [
        do(name, "vault_config", {**DOCUMENT, "mask": "none"}, check_mode=name == "plan")
        for name in ("plan", "apply", "again")
    ]
    return module_ansible.tasks(tasks, "--diff", "-vvv", variables=vault.variables())


def test_the_plan_is_what_the_run_then_does(first):
    assert changes(first.ok("plan")) == changes(first.ok("apply")) == [("create", path) for path in CREATED]


def test_a_second_run_changes_nothing(first):
    assert (first.ok("again")["changed"], first.ok("again")["changes"], first.ok("again")["warnings"]) == (
        False,
        [],
        [],
    )


def test_mounts_that_the_document_does_not_name_are_unmanaged(first):
    assert first.ok("plan")["unmanaged"] == first.ok("again")["unmanaged"] == ["kv", "secret", "auth/approle"]


def test_the_diff_reads_as_a_plan_and_holds_no_secret(first):
    assert f"+ create sys/policies/acl/deploy\n      policy:\n+       {READ}" in first.output
    assert '+ create auth/ci/role/Deploy\n+     token_policies: ["deploy"]\n+     token_ttl: 1h\n' in first.output
    assert first.ok("plan")["diff"]["prepared"].endswith("\n\nPlan: 14 to create, 0 to update, 0 to remove.\n")
    assert PASSWORD not in first.output


def test_names_become_ids_and_accessors(first, vault):
    entity = vault.read("identity/entity/name/ci 100%25")["data"]
    group = {name: vault.read(f"identity/group/name/{name}")["data"] for name in ("all", "builders", "ops")}
    assert [(alias["mount_path"], alias["name"]) for alias in entity["aliases"]] == [("auth/sso/", "ci-bot")]
    assert group["builders"]["member_entity_ids"] == [entity["id"]]
    assert set(group["all"]["member_group_ids"]) == {group["builders"]["id"], group["ops"]["id"]}
    assert (group["ops"]["type"], group["ops"]["alias"]["name"]) == ("external", "Operators")


@pytest.fixture(scope="module")
def pruned(first, module_ansible, vault):
    """Add by hand, and prune with a login that the document does not declare. The group ops gets a new name."""
    vault.write("sys/policies/acl/stray", policy=READ)
    vault.write("sys/policies/acl/inherited", policy=READ)
    for path in ("auth/ci/role/stray", "pki/roles/web", "identity/entity/name/stray", "identity/group/name/stray"):
        vault.write(path)
    vault.write("identity/entity/name/disabled", disabled=True)
    vault.write("auth/ci/role/runner", token_policies=["everything"])
    login = {
        **vault.read("auth/ci/role/runner/role-id")["data"],
        "secret_id": vault.write("auth/ci/role/runner/secret-id")["data"]["secret_id"],
    }
    entity = vault.write("auth/ci/login", **login)["auth"]["entity_id"]
    vault.write(f"identity/entity/id/{entity}", name="runner")
    vault.write("identity/group/name/runners", member_entity_ids=[entity], policies=["inherited"])
    document = {
        **DOCUMENT,
        "entities": [{"name": "ci 100%", "aliases": [{"auth": "people", "name": "alice"}]}],
        "groups": [DOCUMENT["groups"][1], {**DOCUMENT["groups"][2], "name": "operators"}],
        "prune": PRUNE,
        "url": vault.url,
        "auth_method": "approle",
        "mount_point": "ci",
        **login,
    }
    tasks = [do(name, "vault_config", document, check_mode=name == "plan") for name in ("plan", "apply", "again")]
    return module_ansible.tasks(tasks, "--diff")


def test_prune_removes_what_else_is_listed_and_does_so_last(pruned):
    assert changes(pruned.ok("plan")) == changes(pruned.ok("apply"))
    assert changes(pruned.ok("apply")) == [
        ("update", "identity/entity/name/ci 100%"),
        ("create", "identity/group/name/operators"),
        *(("remove", path) for path in ("sys/policies/acl/stray", "auth/ci/role/stray", "pki/roles/web")),
        ("remove", "identity/entity/name/stray"),
        *(("remove", f"identity/group/name/{name}") for name in ("all", "ops", "stray")),
    ]
    assert pruned.ok("again")["changes"] == []


def test_prune_spares_what_is_built_in_disabled_or_part_of_the_login(pruned, vault):
    assert {"default", "root", "deploy", "everything", "inherited"} <= set(names(vault, "sys/policies/acl"))
    assert names(vault, "auth/ci/role") == ["deploy", "runner"]
    assert {"disabled", "runner"} <= set(names(vault, "identity/entity/name"))
    assert "runners" in names(vault, "identity/group/name")
    assert "prune leaves 'auth/ci/role/runner'" in pruned.output


def test_aliases_are_replaced_and_moved(pruned, vault):
    entity = vault.read("identity/entity/name/ci 100%25")["data"]
    assert ([alias["name"] for alias in entity["aliases"]], entity["metadata"]) == (["alice"], {"floor": "3"})
    assert vault.read("identity/group/name/operators")["data"]["alias"]["name"] == "Operators"
    assert "moves here from 'ops'" in pruned.ok("plan")["diff"]["prepared"]


@pytest.fixture(scope="module")
def mistaken(pruned, module_ansible, vault):
    vault.write("sys/mounts/team/kv", type="kv")
    vault.write("sys/auth/old", type="userpass")
    accessor = vault.read("sys/auth/old")["data"]["accessor"]
    blocked = vault.write("identity/entity/name/blocked", disabled=True)["data"]["id"]
    vault.write("identity/entity-alias", name="mallory", mount_accessor=accessor, canonical_id=blocked)
    vault.write("identity/group/name/inner")
    outer = vault.write("identity/group/name/outer", type="external")["data"]["id"]
    vault.write("identity/group-alias", name="Taken", mount_accessor=accessor, canonical_id=outer)
    document = {"auth": [{"path": "fresh", "type": "approle"}], "policies": [{"name": "fine", "rules": READ}]}
    for section, entry, _words in MISTAKES:
        document.setdefault(section, []).append(entry)
    variables, audit = vault.variables(), vault.watch()
    tasks = [do(name, "vault_config", document, check_mode=name == "plan") for name in ("plan", "apply")]
    return module_ansible.tasks(tasks, variables=variables), writes(audit)


@pytest.mark.parametrize("words", [words for _section, _entry, words in MISTAKES])
def test_all_mistakes_are_listed_at_once_in_check_mode_too(mistaken, words):
    run, _writes = mistaken
    assert words in run.failed("plan")["msg"]
    assert words in run.failed("apply")["msg"]


def test_a_mistake_changes_nothing(mistaken):
    run, written = mistaken
    assert (written, run.failed("apply")["changed"]) == ([], False)
    assert run.failed("apply")["msg"].startswith("The document has 25 mistakes, so nothing was changed:")


def test_the_advice_for_a_taken_alias_works(mistaken, ansible, vault):
    document = {
        "entities": [
            {"name": "d", "aliases": [{"auth": "old", "name": "mallory"}]},
            {"name": "blocked", "state": "absent"},
        ],
        "groups": [{"name": "d", "alias": {"auth": "old", "name": "Taken"}}, {"name": "outer", "state": "absent"}],
    }
    run = ansible.tasks([do("follow", "vault_config", document)], variables=vault.variables())
    assert [action for action, _path in changes(run.ok("follow"))] == ["create", "remove", "create", "remove"]


def test_after_a_failed_write_the_next_run_goes_on(first, ansible, vault):
    def document(field):
        return {
            "mounts": [{"path": "ssh", "type": "ssh"}],
            "policies": [{"name": name, "rules": READ} for name in ("one", "two", "three")],
            "resources": [{"path": "ssh/roles/otp", "data": {"key_type": "otp", field: "deploy"}}],
        }

    def refuse(exchange):
        exchange.reply(*((500, {"errors": ["disk full"]}) if exchange.command == "POST" else exchange.ask(vault.url)))

    fields = {"misspelt": "default_usr", "failing": "default_user", "next": "default_user"}
    tasks = [do(name, "vault_config", document(field)) for name, field in fields.items()]
    # The policy is read by two plans, and once more before its write.
    with Proxy(vault.url, {"acl/two": [refuse] * 4}) as proxy:
        run = ansible.tasks(tasks, variables={**vault.variables(), "ansible_hashi_vault_url": proxy.url})
    misspelt, failing = run.failed("misspelt"), run.failed("failing")
    assert (misspelt["changed"], changes(misspelt)) == (True, [("create", "sys/mounts/ssh")])
    assert "Did you mean 'default_user'" in misspelt["msg"]
    assert "disk full" in failing["msg"]
    assert "Done before that: create 'sys/policies/acl/one'." in failing["msg"]
    assert [path for _action, path in changes(run.ok("next"))] == [
        *("sys/policies/acl/two", "sys/policies/acl/three", "ssh/roles/otp")
    ]


@pytest.mark.any_core
def test_a_plan_reads_each_object_once_and_outlasts_a_rate_limit(first, ansible, vault):
    roles = [{"path": f"auth/approle/role/r{number}"} for number in range(60)]
    task = do("plan", "vault_config", {"resources": roles, "retries": 0}, check_mode=True)
    variables = vault.variables()
    vault.write("sys/quotas/rate-limit/slow", path="auth/approle", rate=20)
    audit = vault.watch()
    with Proxy(vault.url) as proxy:
        run = ansible.tasks([task], variables={**variables, "ansible_hashi_vault_url": proxy.url})
    answered = audit.paths()
    assert vault.request("DELETE", "sys/quotas/rate-limit/slow").ok
    assert (len(run.ok("plan")["changes"]), run.ok("plan")["warnings"]) == (60, [])
    assert len(answered) <= 63 < len(proxy.requests)
