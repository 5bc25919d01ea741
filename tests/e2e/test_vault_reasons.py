"""A play can act on a failure without reading words, and the words name the real cause."""

import re

import pytest

from tests.rig.masking import UNMASKED
from tests.rig.process import free_port
from tests.rig.proxy import Proxy
from tests.rig.steps import do

HUSH = "hush-hush-9f2c"
MISSING = ["Invalid or missing path", "doesn't seem to exist"]
# The status, the reason, and words of the message.
EXPECTED = {
    "missing": (404, "not_found", MISSING),
    "missing mount": (404, "not_found", [*MISSING, "No such mount"]),
    "missing auth mount": (404, "not_found", ["vault auth list"]),
    "denied": (403, "denied", ["Permission Denied"]),
    "denied token": (403, "denied", ["create or update on that path."]),
    "bad token": (403, "bad_token", ["Invalid Vault Token", "Permission Denied"]),
    "token with a dot": (403, "bad_token", ["Bad token"]),
    "wrong secret ID": (400, "login_failed", ["Check role_id"]),
    "500 at login": (500, "login_failed", ["storage is down", "See Vault's log"]),
    "sealed": (503, "sealed", ["is sealed"]),
    "closed": (None, "unreachable", ["No connection"]),
    "gateway": (502, "unreachable", ["not Vault's JSON"]),
    "redirect": (None, "unreachable", ["no http or https address"]),
    "stale cas": (400, "conflict", ["check-and-set"]),
    "mounted twice": (400, "conflict", ["already in use"]),
    "unknown type": (400, "rejected", ["not found in the catalog: no-such-engine"]),
    "forbidden name": (400, "rejected", ["common name db.forbidden.test not allowed"]),
    "bad duration": (400, "rejected", ['"1 hour"']),
    "quoted secrets": (400, "rejected", ["ops-role: ******** ******** ********"]),
    "/v1": (404, "rejected", ["ends in /v1"]),
    "/v1 at login": (403, "rejected", ["ends in /v1"]),
    "namespace": (None, "rejected", ["namespace", "not ASCII"]),
    "retries": (None, "rejected", ["The option retries needs a list of numbers for status_forcelist"]),
    "timeout": (None, "rejected", ["The option timeout must be", "at most"]),
    "wrap_ttl": (None, "rejected", ["wrap_ttl must be a duration"]),
    "auth path": (None, "rejected", ["approle mount, not a KV one"]),
    "maintenance": (200, "unreachable", ["not Vault's JSON", "may have been applied"]),
    "no data": (200, "unreachable", ["not Vault's JSON"]),
    "data of another shape": (200, "unreachable", ["not Vault's JSON"]),
}


@pytest.fixture(scope="module")
def run(module_ansible, vault):
    vault.put("reasons", {"user": "app"})
    vault.mount_pki("reasons-pki", allow_any_name=False, allowed_domains=["a.test"])
    narrow = {"token": vault.variables(policies=["default"])["ansible_hashi_vault_token"]}
    login = {"auth_method": "approle", "role_id": "r", "secret_id": HUSH}

    def answer(status, body=b"", **headers):
        return [lambda exchange: exchange.reply(status, body, headers)]

    faults = {
        "/login": answer(500, {"errors": ["storage is down"]}),
        "/sealed": answer(503, {"errors": ["Vault is sealed"]}),
        "/gateway": answer(502, b"Bad gateway"),
        "/redirect": answer(307, Location="http://[::1/v1"),
        "/quoting": answer(400, {"errors": [f"ops-role: a-{HUSH} b-{HUSH} c-{HUSH}"]}),
        "/maintenance": answer(200, {"status": "maintenance", "request_id": "1"}),
        "/no-data": answer(200, {"data": None}),
        "/shape": answer(200, {"data": ["a"]}),
    }
    secrets = {"role": "ops-role", "unheard_of": f"a-{HUSH}", "key": {"name": f"b-{HUSH}"}, "url": f"x://u:c-{HUSH}@h"}

    def read(name, path="secret/data/reasons", **options):
        return do(name, "vault_read", {"path": path, **options})

    def write(name, path, data, **options):
        return do(name, "vault_write", {"path": path, "data": data, **options})

    with Proxy(vault.url, faults) as proxy:
        tasks = [
            read("missing", "secret/data/nothing"),
            read("missing mount", "nowhere/app"),
            read("missing auth mount", "auth/nowhere/role/app"),
            read("denied", **narrow),
            write("denied token", "auth/token/create", {}, **narrow),
            read("bad token", token=HUSH),
            read("token with a dot", token=f"a.{HUSH}"),
            read("wrong secret ID", **login),
            read("500 at login", **login, url=proxy.url),
            *(read(name, f"kv/{name}", url=proxy.url) for name in ("sealed", "gateway", "redirect")),
            read("closed", url=f"http://127.0.0.1:{free_port()}"),
            do("stale cas", "vault_kv2_write", {"path": "reasons", "data": {"a": 1}, "cas": 9}),
            write("mounted twice", "sys/mounts/kv", {"type": "kv"}),
            write("unknown type", "sys/mounts/unknown", {"type": "no-such-engine"}),
            write("forbidden name", "reasons-pki/issue/any", {"common_name": "db.forbidden.test"}),
            write("bad duration", "auth/token/create", {"ttl": "1 hour"}),
            write("quoted secrets", "kv/quoting", secrets, url=proxy.url),
            read("/v1", url=f"{vault.url}/v1/"),
            read("/v1 at login", **login, url=f"{vault.url}/v1"),
            read("namespace", namespace="日本"),
            read("retries", retries={"status_forcelist": 503}),
            read("timeout", timeout=10**20),
            write("wrap_ttl", "sys/wrapping/wrap", {"a": 1}, wrap_ttl="5\n分"),
            do("auth path", "vault_secret", {"path": "auth/approle/role/x", "data": {"a": 1}}),
            write("maintenance", "sys/policies/acl/maintenance", {"policy": "#"}, url=proxy.url),
            read("no data", "kv/no-data", url=proxy.url),
            read("data of another shape", "kv/shape", url=proxy.url),
            read("no envelope", "sys/seal-status"),
            read("another standard", "identity/oidc/.well-known/openid-configuration"),
            read("slip", validate_certs="ture"),
        ]
        return module_ansible.tasks(tasks, variables=vault.variables(), env=UNMASKED)


@pytest.mark.parametrize("case", EXPECTED)
def test_a_failed_task_has_its_status_its_reason_and_its_cause(run, case):
    result, (status, reason, phrases) = run.failed(case), EXPECTED[case]
    assert (result["status"], result["reason"]) == (status, reason), result["msg"]
    assert [phrase for phrase in phrases if phrase not in result["msg"]] == [], result["msg"]
    assert "hush" not in result["msg"]


@pytest.mark.parametrize("case", ["500 at login", "denied token", "missing auth mount", "/v1", "/v1 at login"])
def test_no_advice_leads_astray(run, case):
    assert not re.search("role_id|KV", run.failed(case)["msg"])


def test_vaults_answers_without_an_envelope_are_its_own(run):
    assert run.ok("no envelope")["data"]["sealed"] is False
    assert "jwks_uri" in run.ok("another standard")["data"]


def test_a_slip_in_a_switch_does_not_turn_it_off(run):
    assert "validate_certs" in run.failed("slip")["msg"]


def test_a_bad_value_in_ansible_cfg_is_shown_with_its_source(ansible, vault):
    cfg = "[hashi_vault_collection]\ntimeout = soon\n"
    run = ansible.tasks([do("read", "vault_read", {"path": "kv/a"})], variables=vault.variables(), cfg=cfg)
    assert re.search(r"timeout in \S+/ansible.cfg.* must be an integer. It is 'soon'", run.failed("read")["msg"])
