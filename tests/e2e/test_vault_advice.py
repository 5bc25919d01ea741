"""Each piece of advice is provoked, and then followed to success. The tasks run in this process, on a real Vault."""

import dataclasses
import json

import pytest
from ansible_collections.gatehouse.core.plugins.plugin_utils._broker.caller import NOBODY

from tests.rig.engines import CLOSED, OpenVault, Run
from tests.rig.proxy import Proxy
from tests.rig.steps import do
from tests.rig.vault import EVERYTHING

pytestmark = pytest.mark.any_core

READ = {"kv/*": ["read"]}
CONSUL = {"address": CLOSED, "scheme": "http", "token": "a"}
NO_TLS = dict.fromkeys(("ca_cert", "client_cert", "client_key"), "")
OTP_ROLE = {"key_type": "otp", "default_user": "a"}
LDIFS = dict.fromkeys(("creation_ldif", "deletion_ldif"), "dn: cn=a\nchangetype: delete\n")


def resource(path, data=None, **options):
    return "vault_resource", {"path": path, "data": data or {}, **options}


def mount(path, **options):
    return "vault_mount", {"path": path, **options}


def policy(name, rules=READ, **options):
    return "vault_policy", {"name": name, "rules": rules, **options}


def text_policy(name, path="kv/*", setting="capabilities", capability="read"):
    return policy(name, f'path "{path}" {{ {setting} = ["{capability}"] }}')


def document(**sections):
    return "vault_config", sections


def secret(path, **options):
    return "vault_secret", {"path": path, "state": "present", "rotate": False, **options}


def write(path, data=None, **options):
    return "vault_write", {"path": path, "data": data or {}, **options}


def alias(name, auth="userpass"):
    return {"auth": auth, "name": name}


@dataclasses.dataclass
class Advice:
    """After the tasks in `given`, `mistake` draws an error or a warning with these words, and `remedy` draws none."""

    words: str
    mistake: tuple
    remedy: list
    given: list = dataclasses.field(default_factory=list)


RESOURCES = [
    Advice("Use vault_secret for it", resource("kv/data/a", {"data": {"a": 1}}), [secret("kv/a", data={"a": 1})]),
    Advice("or vault_write in a cubbyhole", resource("cubbyhole/a", {"a": 1}), [write("cubbyhole/a", {"a": 1})]),
    Advice("Use vault_mount for it", resource("sys/mounts/a", {"type": "pki"}), [mount("a", type="pki")]),
    Advice(
        "Use vault_auth for it",
        resource("sys/auth/a", {"type": "userpass"}),
        [("vault_auth", {"path": "a", "type": "userpass"})],
    ),
    Advice(
        "Manage it with vault_mount or vault_auth, or name a path below it",
        resource("ssh"),
        [mount("ssh", description="Ours"), resource("ssh/roles/below", OTP_ROLE)],
    ),
    Advice(
        "Use vault_mount or vault_auth",
        resource("later/keys/a"),
        [mount("later", type="transit"), resource("later/keys/a")],
    ),
    Advice(
        "nothing is removed. Check the path",
        resource("shh/roles/old", state="absent"),
        [resource("ssh/roles/old", state="absent")],
        given=[resource("ssh/roles/old", OTP_ROLE)],
    ),
    Advice(
        "nothing to remove. Check the mount's name",
        ("vault_delete", {"path": "shh/roles/older"}),
        [("vault_delete", {"path": "ssh/roles/older"})],
        given=[resource("ssh/roles/older", OTP_ROLE)],
    ),
    Advice(
        "To change it, remove the path first",
        resource("identity/group/name/fixed", {"type": "external"}),
        [
            resource("identity/group/name/fixed", state="absent"),
            resource("identity/group/name/fixed", {"type": "external"}),
        ],
        given=[resource("identity/group/name/fixed")],
    ),
    Advice(
        "Set it at the key's path followed by /config",
        resource("transit/keys/a", {"exportable": True}),
        [resource("transit/keys/a/config", {"exportable": True}), resource("transit/keys/a", {"exportable": True})],
        given=[resource("transit/keys/a")],
    ),
    Advice(
        "Otherwise create another key",
        resource("transit/keys/b", {"type": "ed25519"}),
        [resource("transit/keys/c", {"type": "ed25519"})],
        given=[resource("transit/keys/b")],
    ),
    Advice(
        "takes it at another path. Leave it out",
        resource("transit/keys/d", {"type": "ed25519", "deletion_allowed": True}),
        [
            resource("transit/keys/d", {"type": "ed25519"}),
            resource("transit/keys/d/config", {"deletion_allowed": True}),
        ],
        given=[resource("transit/keys/d", {"type": "ed25519"})],
    ),
    Advice(
        "Leave out update_secrets",
        resource("ssh/config/ca", {"generate_signing_key": True}, update_secrets="always"),
        [resource("ssh/config/ca", {"generate_signing_key": True})],
        given=[resource("ssh/config/ca", {"generate_signing_key": True, "key_type": "ec"})],
    ),
    Advice(
        "without deletion_ldif. Give it in data",
        resource("ldap/role/a", {"creation_ldif": LDIFS["creation_ldif"]}),
        [resource("ldap/role/a", LDIFS)],
    ),
    Advice(
        "If it is, give it in data",
        resource("consul/config/access", CONSUL | {"address": "127.0.0.1:2"}),
        [resource("consul/config/access", CONSUL | NO_TLS, create_only=["ca_cert"])],
        given=[resource("consul/config/access", CONSUL)],
    ),
    Advice(
        "since its new name token_policies is given too",
        resource("auth/userpass/users/a", {"password": "a", "policies": ["a"], "token_policies": ["b"]}),
        [resource("auth/userpass/users/a", {"password": "a", "token_policies": ["a"]})],
    ),
    Advice(
        "Name a path that the write creates, such as sys/mounts/NAME",
        write("sys/mounts/once", {"type": "pki"}, creates="sys/mounts"),
        [write("sys/mounts/once", {"type": "pki"}, creates="sys/mounts/once")] * 2,
    ),
    Advice(
        "For settings, use vault_resource",
        write("pki/config/crl", {"expiry": "48h"}, creates="pki/config/crl"),
        [resource("pki/config/crl", {"expiry": "48h"})],
    ),
]

MOUNTS_AND_POLICIES = [
    Advice("Leave out /tune", mount("pki/tune", description="Ours"), [mount("pki", description="Ours")]),
    Advice(
        "must be a duration, such as 90m or 30d",
        mount("pki", config={"max_lease_ttl": "1 month"}),
        [mount("pki", config={"max_lease_ttl": ttl}) for ttl in ("90m", "30d")],
    ),
    Advice(
        "must be mappings",
        ("vault_auth", {"path": "userpass", "config": {"user_lockout_config": "lockout_threshold=3"}}),
        [("vault_auth", {"path": "userpass", "config": {"user_lockout_config": {"lockout_threshold": 3}}})],
    ),
    Advice(
        "Give it as it reads, or leave it out",
        mount("pki", local=True, description="Near"),
        [mount("pki", local=False, description="Near"), mount("pki", description="Far")],
    ),
    Advice(
        "cannot downgrade. Choose another path",
        mount("kv", type="kv", options={"version": 1}),
        [mount("kv1", type="kv", options={"version": 1})],
    ),
    Advice("cannot update it. Use another name", policy("root"), [policy("admin")]),
    Advice(
        "a list of rules that each have a path and capabilities",
        policy("listed", ["kv/*"]),
        [policy("listed", [{"path": "kv/*", "capabilities": ["read"]}])],
    ),
    Advice(
        "Write +/* or *",
        text_policy("globbed", path="kv/+*"),
        [text_policy("globbed", path=path) for path in ("kv/+/*", "kv/*")],
    ),
    Advice("Did you mean 'capabilities'", text_policy("spelt", setting="capabilites"), [text_policy("spelt")]),
    Advice(
        "There are: create, read, update, patch, delete, list, sudo, deny, subscribe, recover",
        text_policy("able", capability="write"),
        [policy("able", {"kv/*": "create, read, update, patch, delete, list, sudo, deny, subscribe, recover"})],
    ),
]

SECRETS = [
    Advice(
        "Name them in generate, or leave out rotate",
        secret("kv/rotated", data={"a": 1}, rotate=True),
        [secret("kv/rotated", data={"a": 1}), secret("kv/rotated", generate={"a": None}, rotate=True)],
    ),
    Advice(
        "Give a folder in a KV version 2 mount",
        ("registry_read", {"folder": "unversioned/nodes", "ids": None, "cached": False}),
        [("registry_read", {"folder": "kv/nodes", "ids": None, "cached": False})],
        given=[mount("unversioned", type="kv-v1")],
    ),
]

DOCUMENTS = [
    Advice(
        "must be a mapping, with the key path",
        document(mounts=["entry"]),
        [document(mounts=[{"path": "entry", "type": "pki"}])],
    ),
    Advice(
        "Did you mean 'policies'?",
        document(entities=[{"name": "spelt", "polices": ["a"]}]),
        [document(entities=[{"name": "spelt", "policies": ["a"]}])],
    ),
    Advice("must be text. Quote it", document(entities=[{"name": 1.1}]), [document(entities=[{"name": "1.10"}])]),
    Advice(
        "Check the variable that it is built from",
        document(entities=[{"name": "team/"}]),
        [document(entities=[{"name": "team/a"}])],
    ),
    Advice(
        "with exactly two keys: auth, the path of an auth method, and name",
        document(entities=[{"name": "keyed", "aliases": [{"mount": "userpass", "name": "keyed"}]}]),
        [document(entities=[{"name": "keyed", "aliases": [alias("keyed")]}])],
    ),
    Advice(
        "declares it too. Keep one",
        document(policies=[{"name": name, "rules": READ} for name in ("twice", "TWICE")]),
        [document(policies=[{"name": "twice", "rules": READ}])],
    ),
    Advice(
        "is also that of entities 'one'. Keep one",
        document(entities=[{"name": name, "aliases": [alias("shared")]} for name in ("one", "two")]),
        [document(entities=[{"name": "one", "aliases": [alias("shared")]}, {"name": "two"}])],
    ),
    Advice(
        "root to no entity or group. Leave it out",
        document(groups=[{"name": "admins", "policies": ["root", "a"]}]),
        [document(groups=[{"name": "admins", "policies": ["a"]}])],
    ),
    Advice(
        "Give only one of the two",
        document(groups=[{"name": "mixed", "members": ["member"], "alias": alias("mixed")}]),
        [document(groups=[{"name": "mixed", "alias": alias("mixed")}])],
        given=[document(entities=[{"name": "member"}])],
    ),
    Advice(
        "first remove the group with state absent",
        document(groups=[{"name": "inner", "alias": alias("inner")}]),
        [
            document(groups=[{"name": "inner", "state": "absent"}]),
            document(groups=[{"name": "inner", "alias": alias("inner")}]),
        ],
        given=[document(groups=[{"name": "inner"}])],
    ),
    Advice(
        "Declare that group with another alias",
        document(groups=[{"name": "taker", "alias": alias("taken")}]),
        [document(groups=[{"name": "taker", "alias": alias("taken")}, {"name": "giver", "alias": alias("other")}])],
        given=[document(groups=[{"name": "giver", "alias": alias("taken")}])],
    ),
    Advice(
        "Declare it in auth",
        document(entities=[{"name": "early", "aliases": [alias("early", "sso")]}]),
        [
            document(
                auth=[{"path": "sso", "type": "oidc"}], entities=[{"name": "early", "aliases": [alias("early", "sso")]}]
            )
        ],
    ),
    Advice(
        "Break the cycle",
        document(groups=[{"name": "hen", "member_groups": ["egg"]}, {"name": "egg", "member_groups": ["hen"]}]),
        [document(groups=[{"name": "hen", "member_groups": ["egg"]}, {"name": "egg"}])],
    ),
    Advice(
        "cannot delete it. Leave it out",
        document(policies=[{"name": "kept", "rules": READ}, {"name": "default", "state": "absent"}]),
        [document(policies=[{"name": "kept", "rules": READ}])],
    ),
    Advice(
        "cannot remove it. Leave it out",
        document(mounts=[{"path": "kept", "type": "pki"}, {"path": "cubbyhole", "state": "absent"}]),
        [document(mounts=[{"path": "kept", "type": "pki"}])],
    ),
]


@pytest.fixture(scope="module")
def vault(tmp_path_factory):
    with OpenVault(tmp_path_factory.mktemp("vault")) as server:
        for path in ("kv", "pki", "ssh", "transit", "ldap", "consul", "auth/userpass"):
            server.mount_afresh(path)
        yield server
        assert server.outside == []


def messages(result):
    """Return a task's error and its warnings, as one text."""
    return "\n".join([result.get("msg", ""), *result["warnings"]]).strip()


def follow(vault, advice, token=None):
    def perform(task):
        return Run(vault.url, token or vault.token).task(*task)

    assert ["msg" in perform(task) for task in advice.given] == [False] * len(advice.given)
    assert advice.words in messages(perform(advice.mistake))
    assert [messages(perform(task)) for task in advice.remedy] == [""] * len(advice.remedy)


@pytest.mark.parametrize(
    "advice", RESOURCES + MOUNTS_AND_POLICIES + SECRETS + DOCUMENTS, ids=lambda advice: advice.words[:50]
)
def test_the_advice_works(vault, advice):
    follow(vault, advice)


def test_a_group_that_is_declared_by_its_name_can_be_pruned_around(vault):
    identifier = vault.write("identity/group/name/by-id")["data"]["id"]
    by_id = {"resources": [{"path": f"identity/group/id/{identifier}"}], "groups": [{"name": "other"}]}
    by_name = {"groups": [{"name": "other"}, {"name": "by-id"}]}
    mistake, remedy = (document(**sections, prune=["identity/group/name"]) for sections in (by_id, by_name))
    follow(vault, Advice("Declare it by its name", mistake, [remedy]))
    assert vault.data("identity/group/name/by-id")["id"] == identifier


def test_declaring_the_logins_own_role_ends_the_warning_of_prune(vault):
    vault.write("sys/policies/acl/everything", policy=EVERYTHING)
    vault.write("auth/token/roles/own", allowed_policies=["everything"])
    token = vault.write("auth/token/create/own")["auth"]["client_token"]
    mistake, remedy = (
        document(resources=[{"path": f"auth/token/roles/{name}"} for name in names], prune=["auth/token/roles"])
        for names in (["other"], ["other", "own"])
    )
    follow(vault, Advice("Declare it in the document", mistake, [remedy]), token)


def test_where_a_token_does_not_tell_its_role_prune_works_with_a_login_or_another_token(vault):
    """Some methods, such as aws, put no name into a token's metadata. The proxy makes userpass one of them."""

    def without_metadata(exchange):
        status, body = exchange.ask(vault.url)
        response = json.loads(body)
        exchange.reply(status, response | {"data": response["data"] | {"meta": None}})

    vault.write("sys/policies/acl/everything", policy=EVERYTHING)
    vault.write("auth/userpass/users/runner", password="a", token_policies=["everything"])
    token = vault.write("auth/userpass/login/runner", password="a")["auth"]["client_token"]
    task = document(
        resources=[{"path": "auth/userpass/users/kept", "data": {"password": "a"}}], prune=["auth/userpass/users"]
    )
    own_login = {"auth_method": "userpass", "username": "runner", "password": "a"}
    with Proxy(vault.url, {"lookup-self": [without_metadata] * 9}) as proxy:
        assert "Let the task log in itself" in Run(proxy.url, token).task(*task)["msg"]
        assert (
            "prune leaves 'auth/userpass/users/runner'" in Run(proxy.url, None).task(*task, **own_login)["warnings"][0]
        )
        assert vault.data("auth/userpass/users/runner")
        assert messages(Run(proxy.url, vault.token).task(*task)) == ""
    assert vault.data("auth/userpass/users?list=true")["keys"] == ["kept"]


def test_prune_works_once_a_name_with_a_spare_slash_is_removed_by_hand(vault):
    identifier = vault.write("identity/entity", name="odd/")["data"]["id"]
    run, task = Run(vault.url, vault.token), document(entities=[{"name": "kept"}], prune=["identity/entity/name"])
    assert "Remove it by hand" in run.task(*task)["msg"]
    assert vault.request("DELETE", f"identity/entity/id/{identifier}").ok
    assert messages(run.task(*task)) == ""


def test_without_the_broker_the_run_works_if_a_task_mounts_first(vault):
    run, task = Run(vault.url, vault.token), resource("unplanned/keys/a")
    assert "unless a task mounts it first" in messages(run.task(*task, check=True, caller=NOBODY))
    assert messages(run.task(*mount("unplanned", type="transit"), caller=NOBODY)) == ""
    assert messages(run.task(*task, caller=NOBODY)) == ""


def test_a_type_from_the_list_in_the_error_can_be_mounted(vault):
    run = Run(vault.url, vault.token)
    listed = run.task(*mount("typed", type="pik"), check=True)["msg"].partition("It has: ")[2]
    assert "pki" in listed.split(", ")
    assert messages(run.task(*mount("typed", type="pki"))) == ""


def test_the_template_lookup_fills_in_what_the_file_lookup_leaves(ansible, vault):
    ansible.write("team.hcl", 'path "kv/{{ team }}" { capabilities = ["deny"] }')
    tasks = [
        do(lookup, "vault_policy", {"name": "team", "rules": f"{{{{ lookup('{lookup}', 'team.hcl') }}}}"})
        for lookup in ("file", "template")
    ]
    run = ansible.tasks(tasks, variables={"team": "web"}, env={"VAULT_ADDR": vault.url, "VAULT_TOKEN": vault.token})
    assert "read them with the template lookup" in run.failed("file")["msg"]
    assert 'path "kv/web"' in run.ok("template")["rules"]


def test_a_warning_of_vault_hides_what_it_quotes_as_an_error_does(vault):
    def quote_the_password(exchange):
        answer = exchange.ask(vault.url)
        if exchange.command == "POST":
            answer = 200, {"request_id": "1", "lease_id": "", "warnings": ["hush-hush is weak"]}
        exchange.reply(*answer)

    with Proxy(vault.url, {"users/weak": [quote_the_password] * 9}) as proxy:
        result = Run(proxy.url, vault.token).task(*resource("auth/userpass/users/weak", {"password": "hush-hush"}))
    assert messages(result) == "Vault says of 'auth/userpass/users/weak': ******** is weak"


def test_a_login_can_be_ended_at_vaults_own_address_if_a_proxy_drops_the_accessor(vault):
    vault.write("auth/userpass/users/node", password="a")
    entity = vault.write("auth/userpass/login/node", password="a")["auth"]["entity_id"]
    task = "login_end", {"auth": "userpass", "name": "node"}
    faults = {"/ui/mounts/auth/userpass": [lambda exchange: exchange.reply(200, {"data": {"type": "userpass"}})]}
    with Proxy(vault.url, faults) as proxy:
        assert "run the task against Vault's own address" in Run(proxy.url, vault.token).task(*task)["msg"]
    assert Run(vault.url, vault.token).task(*task)["changed"]
    assert vault.request("GET", f"identity/entity/id/{entity}").status_code == 404
