"""Each mistake gets a message of its own, which leads to the fix and holds no secret."""

import pytest

from tests.rig.masking import UNMASKED
from tests.rig.steps import call, do, evaluate, look_up

HUSH = "hush-hush-9f2c"
LIMITED = {"token": "LIMITED"}

LOOKUPS = {
    "no mount": (("vault_read", "nowhere/app"), {}, ["No such mount", "secret (KV v2)", "kv (KV v1)"]),
    "no mount, for a secret": (("vault_secret", "nowhere/app"), {"default": 1}, ["No such mount", "secret (KV v2)"]),
    "no mount, for a narrow token": (
        ("vault_read", "nowhere/app"),
        LIMITED,
        ["check the mount's name", "secret (KV v2)"],
    ),
    "v1 on v2": (("vault_kv1_get", "e"), {"engine_mount_point": "secret"}, ["version 2 mount", "'secret/data/e'"]),
    "v2 on v1": (("vault_kv2_get", "e"), {"engine_mount_point": "kv"}, ["version 1 mount", "works is 'kv/e'"]),
    "no /data/": (("hashi_vault", "secret/e:user"), {}, ["lacks /data/", "works is 'secret/data/e'"]),
    "no /data/, for a narrow token": (("vault_read", "secret/e"), LIMITED, ["works is 'secret/data/e'"]),
    "no /metadata/": (("vault_list", "secret/data/e"), {}, ["works is 'secret/metadata/e'"]),
    "/data/ on v1": (("vault_read", "kv/data/e"), {}, ["you may mean 'kv/e'"]),
    "/data/ twice": (("vault_secret", "secret/data/e"), {}, ["adds data/ by itself"]),
    "mount twice": (("vault_kv2_get", "secret/e"), {}, ["leave out 'secret/'"]),
    "no secret": (("vault_kv2_get", "nothing"), {}, ["No such secret: 'secret/data/nothing'"]),
    "no v1 secret": (("vault_kv1_get", "nothing"), {}, ["No such secret: 'kv/nothing'"]),
    "no version": (("vault_secret", "secret/e"), {"version": 7, "default": 1}, ["No such version", "latest is 1"]),
    "version on v1": (("vault_secret", "kv/e"), {"version": 1}, ["keeps no versions"]),
    "no field": (("hashi_vault", "secret/data/e:pasword"), {}, ["No such field", "password, user"]),
    "nothing to list": (("vault_list", "kv/nothing"), {}, ["nothing to list at 'kv/nothing'"]),
    "deleted": (("vault_kv2_get", "deleted"), {}, ["Version 1 of 'secret/data/deleted' is deleted", "undelete"]),
    "destroyed": (("vault_secret", "secret/destroyed"), {"version": 1, "default": 1}, ["is destroyed"]),
    "denied": (
        ("vault_secret", "secret/other"),
        {**LIMITED, "default": 1},
        ["Permission denied on 'secret/data/other'"],
    ),
    "bad token": (("vault_secret", "secret/e"), {"token": HUSH, "default": 1}, ["Bad token", "vault login"]),
    "bad token, validated": (("vault_read", "sys/seal-status"), {"token": HUSH, "token_validate": True}, ["Bad token"]),
    "token cut short by a terminal": (
        ("vault_read", "kv/e"),
        {"token": f"{HUSH}…"},
        ["a character that no Vault token has"],
    ),
    "empty token": (("vault_read", "kv/e"), {"token": ""}, ["is empty"]),
    "no address": (("vault_read", "kv/e"), {"url": ""}, ["address is not set", "VAULT_ADDR"]),
    "no scheme": (("vault_read", "kv/e"), {"url": "localhost:8200"}, ["'localhost:8200' must look like https://"]),
    "token for an address": (("vault_read", "kv/e"), {"url": HUSH}, ["must look like https://"]),
    "no connection": (
        ("vault_secret", "secret/e"),
        {"url": f"http://ops:{HUSH}@127.0.0.1:1", "default": 1},
        ["No connection to Vault at http://********@127.0.0.1:1 (Connection refused)"],
    ),
    "slash in an address's password": (
        ("vault_read", "kv/e"),
        {"url": f"https://ops:a/{HUSH}@127.0.0.1:1"},
        ["must look like"],
    ),
    "JWT for a path": (
        ("vault_login",),
        {"auth_method": "kubernetes", "kubernetes_token_path": f"eyJhbG.{HUSH}"},
        ["cannot be read"],
    ),
    "not a KV mount": (("vault_secret", "identity/x"), {}, ["not a KV one"]),
    "only a mount": (("vault_secret", "secret"), {}, ["Add the secret's name"]),
    "empty path": (("vault_kv2_get", ""), {}, ["is empty"]),
    "path that climbs": (("vault_kv2_get", "../../kv/e"), {}, ["holds '.' or '..'"]),
    "list for a path": (("vault_kv2_get", ["a", "b"]), {}, ["is one path"]),
    "list for a term": (("hashi_vault", ["kv/e", "kv/e"]), {}, ["To pass a list"]),
    "list for a pattern": (("vault_ansible_settings", ["url"]), {}, ["To pass a list"]),
    "path that serves a binary file": (("vault_read", "errors-pki/ca"), {}, ["pkix-cert", "ansible.builtin.uri"]),
    "bad choice": (("vault_read", "kv/e"), {"auth_method": HUSH}, ["auth_method must be one of token, userpass"]),
    "bad type": (("vault_read", "kv/e"), {"timeout": HUSH}, ["timeout must be an integer"]),
    "bad retries": (("vault_read", "kv/e"), {"retries": -1}, ["retries must be a count"]),
    "bad header": (("vault_read", "kv/e"), {"headers": {"X-Key": f"{HUSH}é"}}, ["HTTP does not allow"]),
    "term with a bare word": (("hashi_vault", f"kv/e token {HUSH}"), {}, ["Word 2", "not key=value"]),
    "term with a spaced password": (
        ("hashi_vault", f"kv/no password=a {HUSH.replace('-', '_')}=b"),
        {},
        ["No such secret"],
    ),
    "term with a comma": (("hashi_vault", f"kv/e,token={HUSH}"), {}, ["'kv/e,token=********"]),
    "term with a repeat": (("hashi_vault", f"kv/e token={HUSH} token={HUSH}"), {}, ["Word 3", "repeats"]),
    "term without a path": (("hashi_vault", f"token={HUSH}"), {}, ["must begin with the secret's path"]),
    "token in a path": (("vault_read", f"kv/hvs.{HUSH}"), {}, ["'kv/********'"]),
    "value that Vault quotes": (
        ("vault_write", "auth/token/create"),
        {"data": {"ttl": HUSH}},
        ["Vault refused to write"],
    ),
    "orphan of a role": (("vault_token_create",), {"orphan": True, "role_name": "r"}, ["Set orphan on the role"]),
}
TASKS = {
    "misspelt task option": (
        "vault_secret",
        {"path": "secret/e", "data": {}, "mrege": True},
        ["Did you mean 'merge'?"],
    ),
    "no path": ("vault_read", {}, ["missing required arguments: path"]),
    "v2 write on v1": (
        "vault_kv2_write",
        {"path": "e", "data": {"a": HUSH}, "engine_mount_point": "kv"},
        ["version 1 mount"],
    ),
    "v2 delete on v1": ("vault_kv2_delete", {"path": "e", "engine_mount_point": "kv"}, ["version 1 mount"]),
    "stale cas": ("vault_kv2_write", {"path": "e", "data": {"a": HUSH}, "cas": 9}, ["check-and-set"]),
    "write without /data/": ("vault_write", {"path": "secret/e", "data": {"a": HUSH}}, ["works is 'secret/data/e'"]),
    "denied write": ("vault_secret", {"path": "secret/e", "data": {"a": HUSH}, **LIMITED}, ["create or update"]),
    "integer that v2 rounds": ("vault_secret", {"path": "secret/e", "data": {"n": 2**53 + 1}}, ["would round"]),
    "line break in a path": ("vault_kv2_get", {"path": "e\n"}, ["control character", r"'secret/data/e\n'"]),
    "line break in a secret's path": ("vault_secret", {"path": "kv/e\n", "data": {"a": 1}}, ["control character"]),
    "no data": ("vault_secret", {"path": "secret/e"}, ["needs data"]),
    "data with absent": ("vault_secret", {"path": "secret/e", "data": {"a": 1}, "state": "absent"}, ["takes none"]),
    "empty on v1": ("vault_secret", {"path": "kv/e", "data": {}}, ["cannot hold an empty secret"]),
    "not a number": ("vault_secret", {"path": "kv/e", "data": {"n": float("nan")}}, ["cannot be written as JSON"]),
    "text for data": ("vault_secret", {"path": "kv/e", "data": HUSH}, ["dict"]),
}


@pytest.fixture(scope="module")
def run(module_ansible, vault):
    for path in ("e", "deleted", "destroyed"):
        vault.put(path, {"user": "app", "password": HUSH})
    vault.write("kv/e", password=HUSH)
    vault.mount_pki("errors-pki")
    vault.request("DELETE", "secret/data/deleted")
    vault.write("secret/destroy/destroyed", versions=[1])
    limited = vault.variables(policies=[vault.policy({"secret/data/e": ["read"]})])["ansible_hashi_vault_token"]

    def complete(options):
        return {name: limited if item == "LIMITED" else item for name, item in options.items()}

    tasks = [look_up(name, *arguments, **complete(options)) for name, (arguments, options, _) in LOOKUPS.items()]
    tasks += [do(name, module, complete(arguments)) for name, (module, arguments, _) in TASKS.items()]
    tasks += [
        evaluate("no token", call("vault_read", "kv/e"), vars={"ansible_hashi_vault_token": None}),
        evaluate("filter", "{'failed': true} | gatehouse.core.vault_login_token"),
    ]
    return module_ansible.tasks(tasks, variables=vault.variables(), env=UNMASKED)


@pytest.mark.parametrize("case", [*LOOKUPS, *TASKS])
def test_an_error_names_its_cause_and_no_secret(run, case):
    result = run.failed(case)
    for words in (LOOKUPS | TASKS)[case][2]:
        assert words in result["msg"]
    assert "hush" not in str([result["msg"], result["warnings"]])


def test_without_a_token_the_error_says_where_it_looked(run, module_ansible):
    assert f"{module_ansible.home}/.vault-token does not exist" in run.failed("no token")["msg"]


def test_the_filter_says_what_it_takes(run):
    assert "has no auth.client_token" in run.failed("filter")["msg"]


def test_no_refused_write_changed_anything(run, vault):
    assert vault.read("secret/metadata/e")["data"]["current_version"] == 1
    assert vault.read("kv/e")["data"] == {"password": HUSH}
    assert vault.request("GET", "kv/data/e").status_code == 404
