"""A run revokes only what is its alone, and says what it leaves behind."""

import contextlib
import uuid

import pytest

from tests.rig import release
from tests.rig.postgres import postgres
from tests.rig.process import wait_until
from tests.rig.steps import call, do, evaluate, local_hosts, look_up, value

SECRET = {"user": "app"}
CALLBACK = {"ANSIBLE_CALLBACKS_ENABLED": "gatehouse.core.controller"}
MIDDLEMEN = [(command, cache) for command in ("proxy", "agent") for cache in (False, True)]


def read(name, variables, **options):
    return {**look_up(name, "vault_secret", "secret/revocation", **options), "vars": variables}


def tokens_of(audit, role):
    logins = [entry for entry in audit.logins() if not entry.get("error")]
    role_id = role["ansible_hashi_vault_role_id"]
    return [entry["auth"]["client_token"] for entry in logins if entry["request"]["data"]["role_id"] == role_id]


def said(run):
    return " ".join(run.output.split())


@pytest.fixture(scope="module", autouse=True)
def secret(vault):
    vault.put("revocation", SECRET)


class TestThroughVaultProxyAndAgent:
    @pytest.fixture(scope="class", name="world")
    @classmethod
    def world(cls, module_ansible, vault):
        with contextlib.ExitStack() as stack:
            forcing = {
                (command, cache): stack.enter_context(vault.middleman(command, own_token="force", cache=cache))
                for command, cache in MIDDLEMEN
            }
            caching = {name: stack.enter_context(vault.middleman(name, cache=True))[0] for name in ("proxy", "agent")}
            roles = {name: {**vault.approle(), "ansible_hashi_vault_url": url} for name, url in caching.items()}
            child = call("vault_token_create") + ".auth.client_token"
            audit = vault.watch()
            first = module_ansible.tasks(
                [evaluate(f"child {name}", child, vars=role) for name, role in roles.items()], env=CALLBACK
            )
            tasks = [read(f"forced {case}", vault.approle(), url=url) for case, (url, _) in forcing.items()]
            tasks += [read(f"none {case}", {}, url=url, auth_method="none") for case, (url, _) in forcing.items()]
            for name, role in roles.items():
                tasks += [read(f"cached {name}", role), evaluate(f"login {name}", call("vault_login"), vars=role)]
            second = module_ansible.tasks(tasks, env=CALLBACK)
        return first, second, forcing, lambda name: tokens_of(audit, roles[name])

    @pytest.mark.parametrize("case", MIDDLEMEN, ids=str)
    def test_the_token_that_it_forces_on_requests_is_not_revoked(self, world, vault, case):
        _, run, forcing, _ = world
        assert value(run, f"forced {case}") == value(run, f"none {case}") == SECRET
        assert vault.is_valid(forcing[case][1])

    def test_the_logins_that_it_hides_are_counted(self, world):
        assert "leaves 4 Vault tokens to expire" in said(world[1])
        assert "a proxy puts its own token in place" in said(world[1])

    @pytest.mark.parametrize("name", ["proxy", "agent"])
    def test_its_cache_shares_no_login_so_only_the_runs_own_token_ends(self, world, vault, name):
        first, second, _, tokens = world
        assert vault.is_valid(value(first, f"child {name}"))
        assert vault.is_valid(value(second, f"login {name}")["auth"]["client_token"])
        assert [vault.is_valid(token) for token in tokens(name)] == [True, False, True]


class TestAtTheEnd:
    @pytest.fixture(scope="class", name="world")
    @classmethod
    def world(cls, module_ansible, vault):
        def only(*paths):
            rules = {"secret/data/revocation": ["read"], **{path: ["update"] for path in paths}}
            return vault.approle(token_policies=[vault.policy(rules)], token_no_default_policy=True)

        roles = {"no lookup": only("auth/token/revoke-self"), "no revocation": only()}
        roles |= {"batch": vault.approle(token_type="batch"), "short": vault.approle(token_ttl=300)}
        tasks = [
            *(read(name, roles[name]) for name in ("no lookup", "no revocation", "batch")),
            do("periodic", "vault_token_create", {"period": "20s"}, vars=roles["short"]),
        ]
        audit = vault.watch()
        run = module_ansible.tasks(tasks, env=CALLBACK)
        return run, lambda name: [vault.is_valid(token) for token in tokens_of(audit, roles[name])]

    def test_a_token_is_revoked_despite_a_narrow_policy(self, world):
        assert world[1]("no lookup") == [False]

    def test_only_the_token_that_could_not_be_revoked_is_counted(self, world):
        assert world[1]("no revocation") == [True]
        assert "leaves 1 Vault token to expire" in said(world[0])
        assert "policies do not allow auth/token/revoke-self" in said(world[0])

    def test_what_is_meant_to_outlast_its_login_gets_a_warning(self, world):
        assert "it was issued for 300 seconds" in said(world[0])
        assert "ends sooner" in world[0].ok("periodic")["warnings"][0]


def test_sixty_logins_are_revoked_under_a_quota_of_twenty_a_second(ansible, vault):
    role, audit = vault.approle(), vault.watch()
    terms = [f"secret/data/revocation headers=X-Team={number}" for number in range(60)]
    vault.write("sys/quotas/rate-limit/ends", path="auth/token/", rate=20)
    try:
        run = ansible.tasks([look_up("read", "hashi_vault", *terms)], variables=role, env=CALLBACK)
    finally:
        vault.request("DELETE", "sys/quotas/rate-limit/ends")
    assert value(run, "read") == [SECRET] * 60
    assert [vault.is_valid(token) for token in audit.tokens()] == [False] * 60


def test_a_database_user_that_a_check_fetched_is_revoked_with_a_warning(ansible, vault):
    mount = uuid.uuid4().hex
    narrow = vault.policy({f"{mount}/creds/app": ["read"]})
    identities = {
        "login": vault.approle(token_policies=[narrow]),
        "own token": vault.variables(),
        "narrow token": vault.variables(policies=[narrow]),
    }
    tasks = [do(name, "vault_read", {"path": f"{mount}/creds/app"}, vars=given) for name, given in identities.items()]
    with postgres(ansible.folder / "postgres") as database:
        database.mount(vault, mount)
        vault.write(f"{mount}/roles/app", db_name="main", creation_statements=['CREATE USER "{{name}}"'])
        run = ansible.tasks(tasks, "--check", env=CALLBACK)
        users = {run.ok(name)["data"]["data"]["username"]: name for name in identities}
        wait_until(
            lambda: [users[user] for user in database.users() if user in users] == ["narrow token"],
            "the users that could be revoked to be dropped",
        )

    assert all("even in check mode" in run.ok(name)["warnings"][0] for name in identities)
    assert "leaves 1 Vault lease to expire" in said(run)


def test_a_database_user_that_a_look_at_a_path_fetched_is_revoked_with_a_warning(ansible, vault):
    mount = uuid.uuid4().hex
    path = f"{mount}/creds/app"
    tasks = [
        do("delete", "vault_delete", {"path": path}, vars=vault.approle()),
        do("creates", "vault_write", {"path": "cubbyhole/never", "creates": path}, vars=vault.variables()),
    ]
    audit = vault.watch()
    with postgres(ansible.folder / "postgres") as database:
        database.mount(vault, mount)
        vault.write(f"{mount}/roles/app", db_name="main", creation_statements=['CREATE USER "{{name}}"'])
        before = sorted(database.users())
        run = ansible.tasks(tasks, env=CALLBACK)
        wait_until(lambda: sorted(database.users()) == before, "the users that nobody asked for to be dropped")

    assert [vault.is_valid(token) for token in audit.tokens()] == [False]
    assert "refused to delete" in run.failed("delete")["msg"]
    assert not run.ok("creates")["changed"]
    assert "even to see whether it exists" in run.ok("creates")["warnings"][0]


def test_the_manuals_play_runs_under_its_least_policy_and_leaves_no_token(ansible, vault):
    [playbook] = release.playbooks("docs/vault.md")
    [rules] = [block for block in release.code_blocks("docs/vault.md", "hcl") if "capabilities" in block]
    [cfg] = release.code_blocks("docs/vault.md", "ini")
    vault.write("sys/policies/acl/manuals-login", policy=rules)
    vault.put("app", {"password": "shared"})
    vault.put("hosts/host0", {"password": "own"})
    role = vault.approle(token_policies=["manuals-login"], token_no_default_policy=True)
    env = {name.upper(): item for name, item in role.items()} | {"VAULT_ADDR": vault.url, **CALLBACK}
    playbook += "- {hosts: web, gather_facts: false, tasks: [{name: show, debug: {msg: '{{ app.password[:3] }}'}}]}"
    cfg = cfg.replace("https://vault.example.com:8200", vault.url)

    audit = vault.watch()
    run = ansible.play(playbook, inventory={"web": {"hosts": local_hosts(2)}}, env=env, cfg=cfg)
    assert [run.ok("show", host)["msg"] for host in local_hosts(2)] == ["own", "sha"]
    assert [vault.is_valid(token) for token in audit.tokens()] == [False]
    assert "WARNING]" not in run.output
